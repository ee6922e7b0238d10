#!/usr/bin/env python3
"""Compares `repin render --in` with `flux build` on each Flux Kustomization of the corpus.

Usage: flux_corpus.py REPIN SHARED

The real flux finds the Kustomizations by building each cluster from its entry down. A folder that
may refer to anything remote is never handed to it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from _common import arguments, unpack

Object = dict[str, Any]

# The file with each cluster's first Kustomization, whose path is the entry folder.
BOOTSTRAPPED = {
    "equinor+radix-flux": "c2-production c3 development monitoring playground production",
    "auspatious+de-flux": "prod staging",
    "louis-vs+lvs-cloud": "prod",
}
ENTRIES = [
    (name, f"clusters/{cluster}/flux-system/gotk-sync.yaml")
    for name, clusters in BOOTSTRAPPED.items()
    for cluster in clusters.split()
] + [("giantswarm+gitops-template", "management-clusters/MC_NAME/MC_NAME.yaml")]
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def attempt(*command: str | Path, cwd: Path, text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=cwd, input=text, capture_output=True, text=True, check=False)


def objects(yaml: str) -> list[Object]:
    lines = attempt("yq", "-o=json", "-I=0", ".", cwd=Path.cwd(), text=yaml)
    lines.check_returncode()
    return [found for found in map(json.loads, lines.stdout.splitlines()) if found]


def kustomizations(among: list[Object]) -> list[Object]:
    return [one for one in among if one["apiVersion"].startswith("kustomize.toolkit.fluxcd.io/")]


def full_name(declaration: Object) -> str:
    return "{namespace}/{name}".format(**declaration["metadata"])


def comparable(among: list[Object]) -> list[str]:
    """flux hides what SOPS encrypted, so only the rest of such an object counts."""
    kept = []
    for one in among:
        is_secret = one["kind"] == "Secret"
        hidden = ("data", "stringData", "sops") if is_secret else ()
        is_encrypted = "sops" in one or re.search(r"\*\*SOPS\*\*|KipTT1BTKio", json.dumps(one))
        shown = {key: value for key, value in one.items() if not (is_encrypted and key in hidden)}
        kept.append(json.dumps(shown, sort_keys=True))
    return sorted(kept)


@dataclass
class Repository:
    repin: Path
    root: Path
    local_builds: set[Path]
    # A value for each name that a ConfigMap outside Git could define.
    variables: dict[str, str]

    def is_local(self, folder: Path) -> bool:
        if any((folder / name).is_file() for name in KUSTOMIZATION_FILES):
            return folder in self.local_builds
        return folder.is_dir() and all(
            self.is_local(sub) for sub in folder.iterdir() if sub.is_dir()
        )

    def flux_build(self, declaration: Object, is_strict: bool) -> subprocess.CompletedProcess[str]:
        declaration = json.loads(json.dumps(declaration))
        post_build = declaration["spec"].get("postBuild") or {}
        if post_build.pop("substituteFrom", None):
            post_build["substitute"] = self.variables | (post_build.get("substitute") or {})
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            json.dump(declaration, file)
            file.flush()
            return attempt(
                *("flux", "build", "kustomization", declaration["metadata"]["name"], "--dry-run"),
                *("--namespace", declaration["metadata"]["namespace"]),
                *("--path", declaration["spec"]["path"], "--kustomization-file", file.name),
                f"--strict-substitute={str(is_strict).lower()}",
                cwd=self.root,
            )

    def compare_cluster(self, first: Object, installed: str) -> list[tuple[str, bool]]:
        version = re.search(r"kustomize-controller:v1\.(\d+)", installed)
        is_strict = version is None or int(version[1]) >= 9
        cluster = Path(first["spec"]["path"])
        results, waiting, seen = [], [first], {full_name(first)}
        while waiting:
            declaration = waiting.pop()
            name, spec = f"{cluster}:{full_name(declaration)}", declaration["spec"]
            # The controller stops `..` at the root, where the command line would not.
            spec["path"] = spec["path"].removeprefix("../")
            # lvs-cloud has a second GitRepository for itself.
            is_own = spec["sourceRef"]["name"] in (first["spec"]["sourceRef"]["name"], "monorepo")
            if not is_own or spec.get("components") or not self.is_local(self.root / spec["path"]):
                print(f"not local: {self.root.name} {name}")
                continue
            theirs = self.flux_build(declaration, is_strict)
            ours = attempt(
                self.repin, "render", "--offline", "-o", "json", "--in", name, cwd=self.root
            )
            built = objects(theirs.stdout) if theirs.returncode == 0 else []
            agrees = (ours.returncode == 0) == (theirs.returncode == 0)
            if agrees and theirs.returncode == 0:
                agrees = comparable(json.loads(ours.stdout)["objects"]) == comparable(built)
            results.append((f"{self.root.name} {name} {ours.stderr}{theirs.stderr}", agrees))
            for child in kustomizations(built):
                if full_name(child) not in seen:
                    seen.add(full_name(child))
                    waiting.append(child)
        return results


def compare(repin: Path, shared: Path, name: str, entry_file: str) -> list[tuple[str, bool]]:
    """One cluster, in a copy of its own, since flux writes into the folder that it builds."""
    with tempfile.TemporaryDirectory() as scratch:
        root = unpack(shared, name, Path(scratch))
        file = root / entry_file
        first = kustomizations(objects(file.read_text()))[0]
        entry = root / first["spec"]["path"]
        # Each run of repin would render the other clusters too.
        for other in entry.parent.iterdir():
            if other.is_dir() and other != entry:
                shutil.rmtree(other)
        texts = (path.read_text(errors="replace") for path in root.rglob("*.yaml"))
        names = {found for text in texts for found in re.findall(r"\$\{([A-Za-z_]\w*)", text)}
        variables = {found: found.lower().replace("_", "-") for found in names}
        cluster = {"path": first["spec"]["path"], "vars": variables}
        (root / "repin.yaml").write_text(json.dumps({"clusters": [cluster]}))
        builds = (shared / "corpus" / f"{name}.builds.txt").read_text().split()
        repository = Repository(repin, root, {root / build for build in builds}, variables)
        installed = "".join(one.read_text() for one in file.parent.glob("gotk-components.yaml"))
        results = repository.compare_cluster(first, installed)
        return results or [(f"{name} {entry_file} has no Kustomization to compare", False)]


def main() -> int:
    repin, shared = arguments()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        each = pool.map(lambda entry: compare(repin, shared, *entry), ENTRIES)
        results = [one for results in each for one in results]
    failed = [name for name, agrees in results if not agrees]
    for name in failed:
        print(f"FAIL {name.strip()}")
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
