#!/usr/bin/env python3
"""Proves the origins of each image in the corpus builds.

Usage: kustomize_origins.py REPIN SHARED

For an image's name, tag and digest, a sentinel is written at the reported bytes. The real kustomize
must then show it in that field. The origins come from the library, through the `image_origins`
example, so REPIN is not run.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kustomize_corpus import kustomize, repositories

PROJECT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Claim:
    """These bytes of a file hold a piece of one part of an image."""

    folder: str
    object: int
    field: tuple[str | int, ...]
    part: str
    file: str | None
    start: int
    end: int

    @property
    def sentinel(self) -> str:
        place = f"{self.file}x{self.start}x"
        return "sentinel" + "".join(letter for letter in place.lower() if letter.isalnum())


def built_example() -> str:
    """Builds as the tests do. For one package alone, Cargo would compile its dependencies again."""
    build = ["cargo", "build", "-q", "--workspace", "--example", "image_origins"]
    printed = subprocess.check_output([*build, "--message-format", "json"], cwd=PROJECT)
    paths = (json.loads(line).get("executable") for line in printed.splitlines())
    return str(next(filter(None, paths)))


def claims(example: str, root: Path, folders: list[str]) -> list[Claim]:
    printed = subprocess.check_output([example, str(root), *folders], text=True)
    rows = map(json.loads, printed.splitlines())
    return [Claim(**{**row, "field": tuple(row["field"])}) for row in rows]


def unproven(root: Path, together: list[Claim]) -> list[Claim]:
    """Writes the sentinels of one build's claims, and gives those that do not arrive."""
    saved = {root / one.file: (root / one.file).read_bytes() for one in together if one.file}
    places = {(one.file, one.start, one.end, one.sentinel) for one in together if one.file}
    try:
        for file, start, end, sentinel in sorted(places, reverse=True):
            old = (root / file).read_bytes()
            (root / file).write_bytes(old[:start] + sentinel.encode() + old[end:])
        built = kustomize(root, together[0].folder)
    finally:
        for path, content in saved.items():
            path.write_bytes(content)
    # Most of the bytes are in CRDs, which yq is slow to read.
    documents = built.stdout.split(b"\n---\n")
    wanted = {index: text for index, text in enumerate(documents) if b"sentinel" in text}
    stream = b"\n---\n".join(wanted.values())
    lines = subprocess.check_output(["yq", "-o=json", "-I=0", "."], input=stream).splitlines()
    objects = dict(zip(wanted, map(json.loads, lines), strict=False))

    def arrives(claim: Claim) -> bool:
        found: Any = objects
        try:
            for step in (claim.object, *claim.field):
                found = found[step]
        except (LookupError, TypeError):
            return False
        return claim.sentinel in str(found)

    return [claim for claim in together if not arrives(claim)]


def disproven(root: Path, of_one_build: list[Claim]) -> list[Claim]:
    """A sentinel can keep an `images` entry from matching, and so hide another. So those that do
    not arrive are tried again with their like, and then alone."""
    left = unproven(root, of_one_build)
    alike = ([one for one in left if one.part == part] for part in {one.part for one in left})
    left = [one for together in alike for one in unproven(root, together)]
    return [one for one in left if unproven(root, [one])]


def main() -> int:
    images: dict[tuple[str, str, int, tuple[str | int, ...]], bool] = {}
    example = built_example()
    for root, folders in repositories(Path(sys.argv[2]).resolve()):
        builds: dict[str, list[Claim]] = {}
        for claim in claims(example, root, folders):
            builds.setdefault(claim.folder, []).append(claim)
            images[root.name, claim.folder, claim.object, claim.field] = True
        for together in builds.values():
            for claim in disproven(root, together):
                images[root.name, claim.folder, claim.object, claim.field] = False
                print(f"FAIL {root.name}: {claim}")
    passed = sum(images.values())
    print(f"{passed} passed, {len(images) - passed} failed")
    return 0 if 0 < passed == len(images) else 1


if __name__ == "__main__":
    sys.exit(main())
