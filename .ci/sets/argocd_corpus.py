#!/usr/bin/env python3
"""Checks `images`, `check` and `update` on the corpus's Argo CD repositories, with the real tools.

Usage: argocd_corpus.py REPIN SHARED

Each Application's sources are rendered here with Argo CD's own commands, before and after an
update in which every version has a successor. A folder that may refer to anything remote is never
handed to kustomize, and Helm is only given charts with no dependencies.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from _common import arguments, judge, run, unpack

REPIN, SHARED = arguments()
Object = dict[str, Any]

# Each repository, the least number of its Applications that the real tools can render whole, and
# the tags that its policies ask for besides the successors.
REPOSITORIES: dict[str, tuple[int, dict[str, list[str]]]] = {
    "pablodelarco+kubernetes-homelab": (18, {}),
    "chengfang+image-updater-examples": (8, {"nginx": ["1.11.9", "1.12.9"]}),
    "dixneuf19+brassberry-gitops": (8, {}),
}


def objects(*files: Path) -> list[Object]:
    printed = run("yq", "-o=json", "-I=0", ".", *files, cwd=files[0].parent) if files else ""
    return [one for one in map(json.loads, printed.splitlines()) if isinstance(one, dict)]


def printed_by(*command: str | Path, cwd: Path) -> list[Object]:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(run(*command, cwd=cwd))
        file.flush()
        return objects(Path(file.name))


def applications(root: Path) -> list[Object]:
    found = []
    for file in sorted(root.rglob("*.yaml")):
        if re.search("^kind: Application$", file.read_text(), re.MULTILINE):
            chart = file.parent.parent if file.parent.name == "templates" else None
            found += printed_by("helm", "template", ".", cwd=chart) if chart else objects(file)
    return [one for one in found if one["kind"] == "Application"]


def rendered(root: Path, name: str, source: Object) -> list[Object] | None:
    """What Argo CD makes of one source, where all of that is at hand."""
    folder = root / source.get("path", "")
    if "path" not in source or not folder.is_dir():
        return None
    for file in folder.glob(f".argocd-source-{name}.yaml"):
        for tool, settings in objects(file)[0].items():
            source[tool] = source.get(tool, {}) | settings
    if (folder / "kustomization.yaml").exists():
        assert not re.search(r"://|github\.com", (folder / "kustomization.yaml").read_text())
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(
                root, Path(scratch, "all"), ignore=shutil.ignore_patterns(".git")
            )
            if images := source.get("kustomize", {}).get("images"):
                run("kustomize", "edit", "set", "image", *images, cwd=copy / source["path"])
            return printed_by("kustomize", "build", cwd=copy / source["path"])
    if (folder / "Chart.yaml").exists():
        if objects(folder / "Chart.yaml")[0].get("dependencies"):
            return None
        parameters = source.get("helm", {}).get("parameters", [])
        flags = [f"--set-string={one['name']}={one['value']}" for one in parameters]
        return printed_by("helm", "template", name, ".", *flags, cwd=folder)
    is_deep = source.get("directory", {}).get("recurse")
    return objects(*sorted(folder.glob("**/*.y*ml" if is_deep else "*.y*ml")))


def images_in(node: object) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from images_in(item)
    elif isinstance(node, dict) and node.get("kind") not in ("Application", "ImageUpdater"):
        for key, value in node.items():
            yield from [value] if key == "image" and isinstance(value, str) else images_in(value)


def answer(root: Path, *words: str) -> Any:
    return json.loads(run(REPIN, *words, "-o", "json", cwd=root))


def confirmed_images(root: Path, least: int) -> list[Object]:
    """What `images` lists, after the real tools have agreed with it wherever they can."""
    listed = answer(root, "images")
    gaps = json.dumps(listed["gaps"])
    compared = 0
    for application in applications(root):
        name, spec = application["metadata"]["name"], application["spec"]
        sources = [one for one in spec.get("sources", [spec.get("source")]) if "ref" not in one]
        parts = [rendered(root, name, source) for source in sources]
        if None in parts:
            assert f'/{name}"' in gaps, f"{name} has no gap"
            continue
        # A generated Application of the same name has a cluster of its own.
        own = [
            one
            for one in listed["images"]
            if re.fullmatch(f"(?!appset:).*/{name}", one["deployment"])
        ]
        assert sorted(one["image"] for one in own) == sorted(images_in(parts)), name
        compared += 1
    assert compared >= least, compared
    assert answer(root, "check")["findings"] == []
    return list(listed["images"])


def split(image: str) -> tuple[str, str]:
    name, _, tag = re.sub("^docker.io/(library/)?|@.*", "", image).partition(":")
    return name, tag


def successor(tag: str) -> str:
    """The next version of the same shape; a tag that is no version stays."""
    pattern = r"^(\D*(?:\d+\.)+)(\d+)"
    return re.sub(pattern, lambda found: f"{found[1]}{int(found[2]) + 1}", tag)


def check(name: str, scratch: Path) -> None:
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    root, (least, more) = unpack(SHARED, name, scratch), REPOSITORIES[name]
    before = confirmed_images(root, least)
    tags: dict[str, dict[str, Object]] = {}
    for image, tag in (split(one["image"]) for one in before):
        for one in filter(None, [tag, successor(tag), *more.get(image, [])]):
            digest = hashlib.sha256(f"{image}:{one}".encode()).hexdigest()
            tags.setdefault(image, {})[one] = {"digest": f"sha256:{digest}"}
    (scratch / "tags.json").write_text(json.dumps(tags))

    run(REPIN, "init", cwd=root)
    findings = answer(root, "update", "--tags", str(scratch / "tags.json"))["findings"]
    explained = {(one["file"], one["line"]) for one in findings}
    for old, new in zip(before, confirmed_images(root, least), strict=True):
        if old["image"] == new["image"]:
            tag = split(old["image"])[1]
            assert successor(tag) == tag, f"{old} did not move"
            assert (new["origin"]["file"], new["origin"]["line"]) in explained, (
                f"{old} has no reason"
            )
    removed = re.findall("^-(?!--).*", run("git", "diff", "-U0", cwd=root), re.MULTILINE)
    assert all(re.search("(image|imageName|tag|value): ", line) for line in removed), removed


if __name__ == "__main__":
    sys.exit(judge({name: partial(check, name) for name in REPOSITORIES}))
