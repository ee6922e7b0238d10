"""A measured figure, and the target that judges it."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["s", "MB", "count"]


@dataclass(frozen=True)
class Target:
    kind: Literal["better", "within", "at most"]
    bound: float


def better(times: float) -> Target:
    """The peer needs at least this many times what repin needs."""
    return Target("better", times)


def within(times: float) -> Target:
    """repin needs at most this many times what the peer needs."""
    return Target("within", times)


def at_most(amount: float) -> Target:
    """repin needs no more than this, in the figure's unit."""
    return Target("at most", amount)


@dataclass(frozen=True)
class Figure:
    """Less is always better. `theirs` is None where the peer was not run."""

    name: str
    unit: Unit
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: Target | None = None

    def margin(self) -> float | None:
        """How many times the target is met: 1 is just so, and less is a miss."""
        if self.target is None:
            return None
        if self.target.kind == "at most":
            return self.target.bound / self.ours if self.ours else float("inf")
        if self.theirs is None:
            return None
        lead = self.theirs / self.ours
        return (
            lead / self.target.bound if self.target.kind == "better" else lead * self.target.bound
        )
