"""Times whole processes, and checks what each run produced."""

import json
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# GNU time adds about a millisecond, which is lost in a run that takes this many seconds.
LONG_RUN = 0.25


class WrongResult(Exception):
    """A program did not do the job, so its time means nothing."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongResult(f"{what}: expected {str(wanted)[:200]}, found {str(found)[:200]}")


@dataclass(frozen=True)
class Output:
    data: bytes

    def json(self) -> Any:
        return json.loads(self.data)

    def count(self, text: str) -> int:
        return self.data.count(text.encode())


@dataclass(frozen=True)
class Job:
    command: Sequence[str | Path]
    cwd: Path
    # Raises WrongResult unless the run did its job.
    check: Callable[[Output], None]
    runs: int = 5
    # Untimed, before each run.
    prepare: Callable[[], object] = lambda: None
    environment: Mapping[str, str] = field(default_factory=dict)
    statuses: tuple[int, ...] = (0,)
    is_peer: bool = False


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def prints(text: str, times: int) -> Callable[[Output], None]:
    return lambda output: expect(f"times that `{text}` is printed", output.count(text), times)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass(frozen=True)
class Meter:
    environment: Mapping[str, str]
    clock: Callable[[], float] = time.perf_counter

    def seconds(self, job: Job, wrapper: Sequence[str] = ()) -> float:
        """Runs the job once."""
        job.prepare()
        command, environment = [*wrapper, *job.command], {**self.environment, **job.environment}
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            start = self.clock()
            status = subprocess.call(
                command,
                cwd=job.cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
            )
            seconds = self.clock() - start
            out.seek(0)
            errors.seek(0)
            output = out.read()
            if status not in job.statuses:
                said = (output[-1500:] + errors.read()[-1500:]).decode(errors="replace")
                raise WrongResult(f"{job.command[:6]} ended with status {status}:\n{said}")
        job.check(Output(output))
        return seconds

    def weigh(self, job: Job) -> Cost:
        """Runs the job once under GNU time. A child of Python would count Python's memory too."""
        with tempfile.NamedTemporaryFile("r") as usage:
            seconds = self.seconds(job, ["/usr/bin/time", "-q", "-f", "%M", "-o", usage.name])
            return Cost(seconds, int(usage.read()) * 1024 / 1e6)

    def race(self, jobs: Sequence[Job]) -> list[Cost]:
        """Runs the jobs in turns, so that a busy moment slows them alike, and gives the medians."""
        firsts = [self.weigh(job) for job in jobs]
        samples = [[first.seconds] if first.seconds > LONG_RUN else [] for first in firsts]
        for _ in range(max((job.runs for job in jobs), default=0)):
            for job, taken in zip(jobs, samples, strict=True):
                if len(taken) < job.runs:
                    taken.append(self.seconds(job))
        return [
            Cost(statistics.median(taken), first.megabytes)
            for first, taken in zip(firsts, samples, strict=True)
        ]
