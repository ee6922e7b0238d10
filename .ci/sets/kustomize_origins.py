#!/usr/bin/env python3
"""Proves the origins of each image in the corpus builds.

Usage: kustomize_origins.py REPIN SHARED

For an image's name, tag and digest in turn, a sentinel is written at the reported bytes. The real
kustomize must then show it in that field. The origins come from the library, through the
`image_origins` example, so REPIN is not run.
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


def claims(root: Path, folders: list[str]) -> list[Claim]:
    example = ["cargo", "run", "-q", "-p", "repin-kustomize", "--example", "image_origins", "--"]
    printed = subprocess.check_output([*example, str(root), *folders], cwd=PROJECT, text=True)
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
    lines = subprocess.check_output(["yq", "-o=json", "-I=0", "."], input=built.stdout)
    objects = [json.loads(line) for line in lines.splitlines()]

    def arrives(claim: Claim) -> bool:
        found: Any = objects
        try:
            for step in (claim.object, *claim.field):
                found = found[step]
        except (LookupError, TypeError):
            return False
        return claim.sentinel in str(found)

    return [claim for claim in together if not arrives(claim)]


def main() -> int:
    images: dict[tuple[str, str, int, tuple[str | int, ...]], bool] = {}
    for root, folders in repositories(Path(sys.argv[2]).resolve()):
        rounds: dict[tuple[str, str], list[Claim]] = {}
        for claim in claims(root, folders):
            rounds.setdefault((claim.folder, claim.part), []).append(claim)
            images[root.name, claim.folder, claim.object, claim.field] = True
        for together in rounds.values():
            # One sentinel can keep an `images` entry from matching, and so hide another.
            for claim in (one for one in unproven(root, together) if unproven(root, [one])):
                images[root.name, claim.folder, claim.object, claim.field] = False
                print(f"FAIL {root.name}: {claim}")
    passed = sum(images.values())
    print(f"{passed} passed, {len(images) - passed} failed")
    return 0 if 0 < passed == len(images) else 1


if __name__ == "__main__":
    sys.exit(main())
