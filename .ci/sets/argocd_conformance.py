#!/usr/bin/env python3
"""Runs repin on the examples and fixtures of Argo CD and of its Image Updater.

Usage: argocd_conformance.py REPIN SHARED

The examples name folders that were not copied with them, so each check makes those up.
"""

import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

from _common import arguments, judge, run

REPIN, SHARED = arguments()
ARGO = SHARED / "conformance/argocd/argo-cd"
UPDATER = SHARED / "conformance/argocd/image-updater"

# Folder, Application, and the tag that it renders; None where it must fail.
OVERRIDE_FILES = [
    ("single-global", "any", "0.2"),
    ("single-global-helm", "any", "0.2"),
    ("single-app-only", "testapp", "0.3"),
    ("single-app-only", "other", "0.1"),
    ("multi", "testapp", "0.3"),
    ("multi", "unmergeable", "0.3"),
    ("multi", "broken", None),
    ("multi", "other", "0.2"),
]

CLUSTERS = ("engineering-dev", "engineering-prod")
GUESTBOOKS = [f"{cluster}-guestbook" for cluster in CLUSTERS]

# Each example's Applications; None where its template asks for a parameter that it lacks.
SETS: dict[str, list[str] | None] = {
    "list-example": GUESTBOOKS,
    "list-example-fasttemplate": GUESTBOOKS,
    "git-generator-files": GUESTBOOKS,
    "git-generator-files-fasttemplate": GUESTBOOKS,
    "git-directories-example": ["one", "two"],
    "git-directories-example-fasttemplate": ["one", "two"],
    "list-and-git": [f"{addon}-{cluster}" for addon in ("one", "two") for cluster in CLUSTERS],
    "list-and-list": None,
    "list-and-list-fasttemplate": [
        f"{cluster}-{suffix}" for cluster in CLUSTERS for suffix in "12"
    ],
    "matrix-and-union-in-matrix": [
        f"{prefix}-{cluster}-{suffix}"
        for prefix in ("first", "second")
        for cluster in CLUSTERS
        for suffix in "12"
    ],
}

# This example holds only parameters, for a set of this shape.
FROM_ELEMENTS_YAML = """
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: guestbook}
spec:
  goTemplate: true
  generators:
    - matrix:
        generators:
          - git: {repoURL: https://git.example.com/repo, files: [{path: data/list.yaml}]}
          - list: {elements: [], elementsYaml: "{{ .key.components | toJson }}"}
  template:
    metadata: {name: "{{ .name }}"}
    spec:
      source: {repoURL: "{{ .repoUrl }}", chart: "{{ .chart }}", targetRevision: "{{ .version }}"}
"""

# Sample, Application, the files that an update of its nginx writes, and the errors on the way.
UPDATERS: list[tuple[str, str, list[str], list[str]]] = [
    ("imageupdater-short", "app-001", ["argocd/app.yaml"], []),
    ("imageupdater-short", "unclaimed", [], []),
    # Its target is a values file, which a kustomization never reads.
    ("imageupdater-pull-request", "app-001", ["argocd/app.yaml"], []),
    ("imageupdater-plugin", "my-plugin-app", [], []),
    # One image must be signed with a key that is only in the cluster.
    ("imageupdater-verification", "my-app", [], ["bad-policy"]),
    # Its pull secret is a placeholder.
    ("imageupdater", "app-003", [], ["bad-policy"]),
]


def pod(image: str) -> str:
    spec = {"containers": [{"name": "main", "image": image}]}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec})


def application(name: str) -> str:
    return (
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\n"
        f"metadata: {{name: {name}, namespace: argocd}}\n"
        "spec:\n  source:\n    repoURL: https://github.com/example/example.git\n    path: app\n"
    )


def write(root: Path, files: dict[str, str]) -> None:
    os.environ["XDG_CACHE_HOME"] = str(root / ".cache")
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def answer(root: Path, *words: str) -> Any:
    return json.loads(run(REPIN, *words, "-o", "json", cwd=root, statuses=(0, 1)))


def failures(root: Path) -> list[str]:
    findings = answer(root, "check")["findings"]
    return [one["file"] for one in findings if one["code"] == "render-failed"]


def generated(root: Path) -> list[str]:
    name = re.findall(r"name: ([\w-]+)", (root / "argocd/set.yaml").read_text())[0]
    printed = run(REPIN, "render", "--in", name, cwd=root)
    return sorted(re.findall(r"^  name: (\S+)", printed, re.MULTILINE))


def override_files(folder: str, name: str, tag: str | None, root: Path) -> None:
    write(root, {"argocd/app.yaml": application(name)})
    shutil.copytree(ARGO / "app-parameters" / folder, root / "app")
    tags = [one["image"].rsplit(":", 1)[1] for one in answer(root, "images")["images"]]
    assert tags == ([tag] if tag else []), tags
    assert failures(root) == ([] if tag else ["app/.argocd-source-broken.yaml"])


def application_set(name: str, applications: list[str] | None, root: Path) -> None:
    files = {"argocd/set.yaml": (ARGO / f"applicationsets/{name}.yaml").read_text()}
    for addon in ("one", "two"):
        for example in ("git-generator-directory", "matrix"):
            files[f"applicationset/examples/{example}/cluster-addons/{addon}/a.yaml"] = pod("app:1")
    configs = "applicationset/examples/git-generator-files-discovery/cluster-config/all"
    for cluster in CLUSTERS:
        files[f"{configs}/{cluster}/config.json"] = json.dumps({"cluster": {"name": cluster}})
    write(root, files)
    assert failures(root) == ([] if applications else ["argocd/set.yaml"])
    assert applications is None or generated(root) == sorted(applications), generated(root)


def elements_yaml(root: Path) -> None:
    elements = (ARGO / "applicationsets/list-elementsYaml-example.yaml").read_text()
    write(root, {"data/list.yaml": elements, "argocd/set.yaml": FROM_ELEMENTS_YAML})
    assert generated(root) == ["component1", "component2"]


def needs_more_than_git(example: Path, gap: str, root: Path) -> None:
    write(root, {"argocd/all.yaml": example.read_text()})
    found = answer(root, "images")
    assert found["images"] == []
    assert gap in json.dumps(found["gaps"]), found


def updater(sample: str, name: str, written: list[str], errors: list[str], root: Path) -> None:
    files = {
        "argocd/app.yaml": application(name),
        "argocd/updater.yaml": (UPDATER / f"samples/{sample}.yaml").read_text(),
        "app/kustomization.yaml": "resources: [pod.yaml]\n",
        "app/pod.yaml": pod("nginx:1.17.0"),
        "tags.json": json.dumps({"nginx": {"1.17.0": {}, "1.17.10": {}, "1.18.0": {}}}),
    }
    write(root, files)
    plan = answer(root, "plan", "--tags", "tags.json")
    changes = [(one["file"], one["new"], one["proof"]) for one in plan["changes"]]
    assert changes == [(file, "1.17.10", "verified") for file in written], plan
    assert [one["code"] for one in plan["findings"] if one["severity"] == "error"] == errors, plan


if __name__ == "__main__":
    # The last two hold every field at once.
    incomplete = {
        "applicationsets/merge-two-matrixes.yaml": "`clusters` generator",
        "examples/applicationset.yaml": "`clusters` generator",
        "examples/application.yaml": "is not at hand",
    }
    cases = {
        **{f"{one[0]} as {one[1]}": partial(override_files, *one) for one in OVERRIDE_FILES},
        **{name: partial(application_set, name, found) for name, found in SETS.items()},
        **{
            name: partial(needs_more_than_git, ARGO / name, gap) for name, gap in incomplete.items()
        },
        **{f"{one[0]} for {one[1]}": partial(updater, *one) for one in UPDATERS},
    }
    sys.exit(judge({**cases, "list-elementsYaml-example": elements_yaml}))
