#!/usr/bin/env python3
"""Runs `init` and `update` on the corpus's unmarked repositories, with newer tags on offer.

Usage: corpus_rules.py REPIN SHARED
"""

import difflib
import hashlib
import json
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from _common import arguments, contents, judge, run, unpack

REPIN, SHARED = arguments()
REPOSITORIES = [
    "GoogleCloudPlatform+microservices-demo",
    "xunholy+k8s-gitops",
    "pablodelarco+kubernetes-homelab",
    "chengfang+image-updater-examples",
    "dixneuf19+brassberry-gitops",
]
REFERENCE = re.compile(r"(?P<name>[^@]+?)(?::(?P<tag>[\w.-]+))?(?:@(?P<digest>.*))?")
VERSION = re.compile(r"(v?\d+(?:\.\d+)*\.)(\d+)(-[a-z]+)?")


def split(image: str) -> tuple[str, str | None]:
    found = REFERENCE.fullmatch(image)
    assert found, image
    return found["name"], found["tag"]


def newer(tag: str | None) -> str | None:
    found = VERSION.fullmatch(tag or "")
    return found and f"{found[1]}{int(found[2]) + 100}{found[3] or ''}"


def deployed(root: Path) -> dict[tuple[str, str, str], str]:
    images = json.loads(run(REPIN, "images", "-o", "json", cwd=root, statuses=(0, 1)))["images"]
    return {(one["deployment"], one["object"], one["field"]): one["image"] for one in images}


def snapshot(images: list[str]) -> str:
    tags: dict[str, dict[str, Any]] = {}
    for name, tag in (split(image) for image in images if "$" not in image):
        for offered in filter(None, (tag, newer(tag))):
            digest = hashlib.sha256(offered.encode()).hexdigest()
            tags.setdefault(name, {})[offered] = {"digest": f"sha256:{digest}"}
    return json.dumps(tags)


def only_versions_changed(before: dict[str, bytes], after: dict[str, bytes], plan: Any) -> None:
    """Lines are added, for overrides, or differ by a change's own old and new text."""
    for file in (file for file in after if after[file] != before.get(file)):
        own = [change for change in plan["changes"] if change["file"] == file]
        assert own, f"{file} changed, and the plan does not say so"
        old, new = (side.get(file, b"").decode().splitlines(True) for side in (before, after))
        for index, line in enumerate(old):
            for change in own:
                if change["line"] == index + 1 and not change["override"]:
                    line = old[index] = line.replace(change["old"], change["new"])
        old, new = ([line.replace('"', "").rstrip("\n") for line in side] for side in (old, new))
        kinds = {step[0] for step in difflib.SequenceMatcher(None, old, new, False).get_opcodes()}
        allowed = (
            {"equal", "insert", "replace"} if any(one["override"] for one in own) else {"equal"}
        )
        assert kinds <= allowed, file


def real_output(root: Path, name: str, changed: set[str]) -> str:
    """What kustomize and helm make of the local folders and charts that hold a changed file."""
    folders = (SHARED / "corpus" / f"{name}.builds.txt").read_text().split()
    flags = ("--load-restrictor", "LoadRestrictionsNone")
    holding = [one for one in folders if any(file.startswith(f"{one}/") for file in changed)]
    built = [run("kustomize", "build", *flags, folder, cwd=root) for folder in holding]
    above = {folder for file in changed for folder in (root / file).parents}
    for chart in sorted(folder for folder in above if (folder / "Chart.yaml").exists()):
        if "dependencies:" not in (chart / "Chart.yaml").read_text():
            query = '.helm.parameters[] | "--set-string=" + .name + "=" + .value'
            sets = [run("yq", query, file, cwd=root) for file in chart.glob(".argocd-source*")]
            built.append(run("helm", "template", chart, *"".join(sets).split(), cwd=root))
    return "\n".join(built)


def check(name: str, scratch: Path) -> None:
    root = unpack(SHARED, name, scratch)
    images = deployed(root)
    (scratch / "tags.json").write_text(snapshot(list(images.values())))
    run(REPIN, "init", cwd=root)
    before = contents(root)
    command = ["update", "--tags", "../tags.json", "-o", "json"]
    plan = json.loads(run(REPIN, *command, cwd=root, statuses=(0, 1)))
    assert plan["changes"], plan
    only_versions_changed(before, contents(root), plan)

    # Every image with a newer tag has moved, or a finding names it.
    now, told = deployed(root), json.dumps(plan["findings"])
    left = {image for key, image in images.items() if newer(split(image)[1]) and now[key] == image}
    silent = {image for image in left if split(image)[0] not in told and "fluxcd/" not in image}
    assert not silent, silent

    files = {change["file"] for change in plan["changes"]}
    real_after = real_output(root, name, files)
    assert json.loads(run(REPIN, *command, cwd=root, statuses=(0, 1)))["changes"] == []
    run("git", "checkout", "--", ".", cwd=root)
    real_before = real_output(root, name, files)
    seen = [
        one for one in plan["changes"] if one["old"] in real_before and one["proof"] == "verified"
    ]
    unconfirmed = [one for one in seen if one["new"] not in real_after]
    print(
        f"{name}: {len(plan['changes'])} changes, {len(seen)} seen by the real tools, {len(left)} left"
    )
    assert not unconfirmed, unconfirmed


if __name__ == "__main__":
    sys.exit(judge({name: partial(check, name) for name in REPOSITORIES}))
