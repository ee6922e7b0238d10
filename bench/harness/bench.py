"""What a group works with: the program, a scratch folder, and ways to run and time things."""

import random
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.measure import Cost, Job, Meter, WrongResult

T = TypeVar("T")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def seconds(cost: Cost | None) -> float | None:
    return cost.seconds if cost else None


def megabytes(cost: Cost | None) -> float | None:
    return cost.megabytes if cost else None


@dataclass(frozen=True)
class Bench:
    repin: Path
    tools: Path
    corpus: Path
    # Removed when the group ends.
    scratch: Path
    meter: Meter
    is_quick: bool
    with_peers: bool

    def size(self, full: int) -> int:
        """A tenth of it under --quick."""
        return max(2, full // 10) if self.is_quick else full

    def folder(self, files: Mapping[str, str] | None = None) -> Path:
        """A new folder that holds these files."""
        root = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, text in (files or {}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return root

    def repository(self, files: Mapping[str, str]) -> Path:
        """A new Git repository with these files in one commit on main."""
        root = self.folder(files)
        self.commit(root)
        return root

    def commit(self, root: Path) -> None:
        for command in ("init -qb main", "add -A", "commit -qm Start"):
            self.call("git", *command.split(), cwd=root)

    def call(self, *command: str | Path, cwd: Path | None = None, text: str = "") -> str:
        """Runs a program untimed, and returns what it printed."""
        done = subprocess.run(
            command,
            cwd=cwd or self.scratch,
            env=self.meter.environment,
            input=text,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise WrongResult(f"{command[:6]} ended with status {done.returncode}:\n{done.stderr}")
        return done.stdout

    def time(self, job: Job) -> Cost:
        return self.meter.race([job])[0]

    def race(self, ours: Job, *others: Job) -> tuple[Cost, list[Cost | None]]:
        """Times the jobs in turns. Under --without-peers, a peer's cost is None."""
        is_run = [self.with_peers or not job.is_peer for job in others]
        taken = [job for job, wanted in zip(others, is_run, strict=True) if wanted]
        costs = iter(self.meter.race([ours, *taken]))
        return next(costs), [next(costs) if wanted else None for wanted in is_run]

    def total(self, items: Sequence[T], job: Callable[[T], Job], sample: int) -> float | None:
        """A peer's seconds for all the items one after another, scaled from a random sample."""
        if not self.with_peers:
            return None
        chosen = random.Random(1).sample(items, min(self.size(sample), len(items)))
        jobs = [job(item) for item in chosen]
        self.meter.seconds(jobs[0])  # Loads the program from disk.
        return sum(map(self.meter.seconds, jobs)) * len(items) / len(jobs)

    def git_commands(self, job: Job) -> list[str]:
        """Runs the job once, and returns the Git commands that it started, such as `fetch`."""
        trace = self.folder() / "trace"
        trace.touch()
        self.meter.seconds(job, ["env", f"GIT_TRACE={trace}"])
        lines = trace.read_text().splitlines()
        return [
            line.split("built-in: git ")[1].split()[0] for line in lines if "built-in: " in line
        ]

    def real_repositories(self) -> dict[Path, list[str]]:
        """Each repository of the corpus, with the folders in it that refer to nothing remote."""
        if not self.corpus.is_dir():
            say(f"There is no {self.corpus}, so the figures on real repositories are not measured.")
        found = {}
        for archive in sorted(self.corpus.glob("*.tar.gz")):
            name, into = archive.name.removesuffix(".tar.gz"), self.folder()
            with tarfile.open(archive) as files:
                files.extractall(into)
            self.commit(into / name)
            found[into / name] = (self.corpus / f"{name}.builds.txt").read_text().split()
        return found
