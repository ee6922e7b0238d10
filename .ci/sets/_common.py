"""What the checks on the public test sets share."""

import os
import subprocess
import sys
import tarfile
import tempfile
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path


def arguments() -> tuple[Path, Path]:
    """The repin program and the shared folder."""
    repin, shared = (Path(argument).resolve() for argument in sys.argv[1:])
    return repin, shared


def run(*command: str | Path, cwd: Path, statuses: tuple[int, ...] = (0,)) -> str:
    """Runs a program away from the user's own Git settings, and returns what it printed."""
    sealed = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        sealed |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.test"}
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | sealed, capture_output=True, text=True, check=False
    )
    assert done.returncode in statuses, f"{command}: {done.returncode}\n{done.stderr}{done.stdout}"
    return done.stdout


def unpack(shared: Path, name: str, scratch: Path) -> Path:
    """A repository of the corpus, as a Git repository with one commit on main."""
    with tarfile.open(shared / "corpus" / f"{name}.tar.gz") as archive:
        archive.extractall(scratch)
    for command in ("init -qb main", "add -A", "commit -qm Unpacked"):
        run("git", *command.split(), cwd=scratch / name)
    return scratch / name


def contents(root: Path) -> dict[str, bytes]:
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def judge(cases: Mapping[str, Callable[[Path], None]]) -> int:
    """Runs each case in a scratch folder, prints the tally, and returns the exit status."""
    failed = 0
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            try:
                case(Path(scratch))
            except AssertionError:
                failed += 1
                print(f"FAIL {name}\n{traceback.format_exc()[-3000:]}")
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed or not cases else 0
