#!/usr/bin/env python3
"""Compares `repin render` with `kustomize build`, byte for byte, on each listed folder of the corpus.

Usage: kustomize_corpus.py REPIN SHARED
"""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

UNRESTRICTED = ("--load-restrictor", "LoadRestrictionsNone")


def repositories(shared: Path) -> Iterator[tuple[Path, list[str]]]:
    """Unpacks each repository in turn, and gives its folders whose references are all local."""
    for listing in sorted((shared / "corpus").glob("*.builds.txt")):
        name = listing.name.removesuffix(".builds.txt")
        with tempfile.TemporaryDirectory() as folder:
            with tarfile.open(listing.with_name(f"{name}.tar.gz")) as archive:
                archive.extractall(folder)
            yield Path(folder, name), [line for line in listing.read_text().splitlines() if line]


def kustomize(root: Path, folder: str) -> subprocess.CompletedProcess[bytes]:
    command = ["kustomize", "build", *UNRESTRICTED, folder]
    return subprocess.run(command, cwd=root, capture_output=True, check=False)


def main() -> int:
    repin, shared = (Path(argument).resolve() for argument in sys.argv[1:])
    passed = failed = 0
    for root, folders in repositories(shared):
        for folder in folders:
            command = [str(repin), "render", "--offline", *UNRESTRICTED, folder]
            ours = subprocess.run(command, cwd=root, capture_output=True, check=False)
            real = kustomize(root, folder)
            if (ours.returncode, real.returncode) == (0, 0) and ours.stdout == real.stdout:
                passed += 1
            else:
                failed += 1
                print(f"FAIL {root.name}/{folder}\n{ours.stderr.decode(errors='replace')}")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
