#!/usr/bin/env python3
"""Compares `repin render` with `kustomize build`, byte for byte, on each listed folder of the corpus.

Usage: kustomize_corpus.py REPIN SHARED
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
    # Collecting garbage less often saves it about a third of its time.
    environment = os.environ | {"GOGC": "400"}
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, check=False)


def agrees(repin: Path, root: Path, folder: str) -> bool:
    command = [str(repin), "render", "--offline", *UNRESTRICTED, folder]
    ours = subprocess.run(command, cwd=root, capture_output=True, check=False)
    real = kustomize(root, folder)
    if (ours.returncode, real.returncode) == (0, 0) and ours.stdout == real.stdout:
        return True
    print(f"FAIL {root.name}/{folder}\n{ours.stderr.decode(errors='replace')}")
    return False


def main() -> int:
    repin, shared = (Path(argument).resolve() for argument in sys.argv[1:])
    results: list[bool] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for root, folders in repositories(shared):
            results += pool.map(partial(agrees, repin, root), folders)
    passed, failed = results.count(True), results.count(False)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
