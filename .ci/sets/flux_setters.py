#!/usr/bin/env python3
"""Runs `repin update` on the cases with which Flux tests its own editor.

Usage: flux_setters.py REPIN SHARED
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

from _common import arguments, contents, judge, run

REPIN, SHARED = arguments()
CASES = SHARED / "conformance/flux-setters"


def files_of(case: dict[str, Any], side: str) -> dict[str, bytes]:
    files = contents(CASES / case["dir"] / side)
    for old, new in case["replace"].items():
        files = {name: text.replace(old.encode(), new.encode()) for name, text in files.items()}
    return files


def setup(case: dict[str, Any]) -> tuple[str, str]:
    """The Flux objects and the snapshot that give the case's policies their latest images."""
    objects = []
    tags: dict[str, dict[str, dict[str, str]]] = {}

    def add(kind: str, policy: dict[str, Any], spec: dict[str, Any]) -> None:
        metadata = {"name": policy["name"], "namespace": policy["namespace"]}
        group = "image.toolkit.fluxcd.io/v1"
        objects.append({"apiVersion": group, "kind": kind, "metadata": metadata, "spec": spec})

    for policy in case["policies"]:
        latest = policy["latestRef"]
        known = tags.setdefault(latest["name"], {}).setdefault(latest["tag"], {})
        known |= {"digest": latest["digest"]} if "digest" in latest else {}
        add("ImageRepository", policy, {"image": latest["name"]})
        choice = {
            "imageRepositoryRef": {"name": policy["name"]},
            "policy": {"semver": {"range": latest["tag"]}},
            "digestReflectionPolicy": "IfNotPresent" if "digest" in latest else "Never",
        }
        add("ImagePolicy", policy, choice)
    automation = {"sourceRef": {"name": "source"}, "update": {"path": case["updatePath"]}}
    add("ImageUpdateAutomation", case["policies"][0], automation)
    return "\n---\n".join(map(json.dumps, objects)), json.dumps(tags)


def check(case: dict[str, Any], scratch: Path) -> None:
    root, original = scratch / "repository", files_of(case, "original")
    objects, tags = setup(case)
    original["flux-objects.yaml"] = objects.encode()
    for name, text in original.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text)
    (root / "test.yaml").symlink_to("nothing.yaml")
    (scratch / "tags.json").write_text(tags)

    command = ["update", "-C", ".", "--tags", "../tags.json", "-o", "json"]
    plan = json.loads(run(REPIN, *command, cwd=root, statuses=(0, 1)))
    assert contents(root) == original | files_of(case, "expected"), plan
    assert all(finding["file"] != "test.yaml" for finding in plan["findings"]), plan
    if "changes" in case:
        wanted = [(one["file"], one["oldValue"], one["newValue"]) for one in case["changes"]]
        assert [(one["file"], one["old"], one["new"]) for one in plan["changes"]] == wanted, plan


if __name__ == "__main__":
    listed = json.loads((CASES / "policies.json").read_text())["cases"]
    sys.exit(judge({case["name"]: partial(check, case) for case in listed}))
