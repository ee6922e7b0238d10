"""Checks on what repin prints with `-o json`."""

from collections import Counter
from collections.abc import Callable

from harness.measure import Output, expect


def findings(output: Output) -> dict[str, int]:
    return dict(Counter(finding["code"] for finding in output.json()["findings"]))


def changes(count: int, tag: str) -> Callable[[Output], None]:
    """So many changes to this tag, each of them proven, and no finding."""

    def check(output: Output) -> None:
        expect("findings", findings(output), {})
        made = Counter(
            (one["proof"], one["new"].split(":")[-1]) for one in output.json()["changes"]
        )
        expect("changes", made, Counter({("verified", tag): count}))

    return check


def pins(count: int, codes: dict[str, int] | None = None) -> Callable[[Output], None]:
    """So many pins, and these findings alone."""

    def check(output: Output) -> None:
        expect("findings", findings(output), codes or {})
        expect("pins", len(output.json()["pins"]), count)

    return check
