#!/usr/bin/env python3
"""Updates the marked repositories of the corpus from a real registry on loopback.

Usage: corpus_markers.py REPIN SHARED
"""

import json
import socket
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from _common import arguments, contents, judge, run, unpack

REPIN, SHARED = arguments()
LVS, ORG = "registry.lvs.me.uk", "ghcr.io/example/org"
TAGS = {
    f"{LVS}/ruby-demo-app": ["1.0.107", "1.0.110", "latest"],
    f"{LVS}/tiny-screen-api": ["1.0.47", "1.0.9"],
    f"{LVS}/vsmp-royalties": ["1.0.52", "1.1.0", "2.0.0-rc.1"],
    f"{ORG}-maps": ["0.2.3", "0.3.0"],
    f"{ORG}-tileserver": ["0.1.6", "0.1.7", "0.2.0", "0.1.2-1-g7476459", "0.1.7-4-gabcdef1"],
    f"{ORG}-analytics-lab-image": ["2025.03.28", "2026.01.01"],
}
# For each repository: the text that must change in each file, and the findings about markers.
EXPECTED: dict[str, tuple[dict[str, tuple[str, str]], set[tuple[str, str]]]] = {
    "louis-vs+lvs-cloud": (
        {
            "applications/ruby-demo-app/k8s/deployment.yaml": (":1.0.107 #", ":1.0.110 #"),
            "applications/vsmp-royalties/k8s/deployment.yaml": (":1.0.52 #", ":1.1.0 #"),
            "applications/vsmp-royalties/k8s/worker-deployment.yaml": (":1.0.52 #", ":1.1.0 #"),
        },
        set(),
    ),
    "auspatious+de-flux": (
        {
            "apps/prod/terria/kustomization.yaml": ('"0.2.3" #', '"0.3.0" #'),
            "apps/prod/tileserver/kustomization.yaml": ("0.1.6 #", "0.1.7 #"),
            "apps/staging/terria/kustomization.yaml": ('"0.2.2" #', '"0.3.0" #'),
            "apps/staging/tileserver/kustomization.yaml": ("2-1-g7476459", "7-4-gabcdef1"),
        },
        {
            ("unknown-policy", "apps/staging/jupyterhub/kustomization.yaml"),
            ("uncovered-pin", "apps/base/jupyterhub/jupyterhub-release.yaml"),
            ("uncovered-pin", "apps/base/terria/deployment.yaml"),
            ("uncovered-pin", "apps/base/tileserver/deployment.yaml"),
        },
    ),
}


@contextmanager
def registry(scratch: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    storage = {"filesystem": {"rootdirectory": str(scratch / "registry")}}
    config = {"version": "0.1", "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}
    (scratch / "registry.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", "registry.yml"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=scratch, stdout=quiet, stderr=quiet) as server:
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def updates(name: str, scratch: Path) -> None:
    root, (changes, findings) = unpack(SHARED, name, scratch), EXPECTED[name]
    wanted = contents(root)
    for file, (old, new) in changes.items():
        assert wanted[file].count(old.encode()) == 1, file
        wanted[file] = wanted[file].replace(old.encode(), new.encode())

    with registry(scratch) as host:
        tarfile.open(scratch / "layer.tar", "w").close()
        for image, tags in TAGS.items():
            for tag in tags:
                run(
                    "crane", "append", "-f", "layer.tar", "-t", f"{host}/{image}:{tag}", cwd=scratch
                )
        command = f"update --commit --mirror http://{host} -o json".split()
        first, second = (json.loads(run(REPIN, *command, cwd=root, statuses=(0, 1))) for _ in "12")

    assert contents(root) == wanted, run("git", "show", cwd=root)
    assert run("git", "status", "--porcelain", cwd=root) == ""
    assert run("git", "rev-list", "--count", "HEAD", cwd=root) == "2\n"
    assert second["changes"] == []
    of_rendering = ("render-failed", "dead-override")
    found = {(one["code"], one["file"]) for one in first["findings"]}
    assert {one for one in found if one[0] not in of_rendering} == findings, found


def each_cluster_by_its_own_policies(scratch: Path) -> None:
    """Only the development cluster widens its policies to pre-releases."""
    root = unpack(SHARED, "equinor+radix-flux", scratch)
    pins = json.loads(run(REPIN, "check", "-o", "json", cwd=root, statuses=(1,)))["pins"]
    assert len(pins) == 45 and all(pin["image"] for pin in pins)
    offer: dict[str, object] = {"99.0.0": {}, "99.1.0-dev.1": {}}
    tags = {pin["image"]: offer for pin in pins}
    (scratch / "tags.json").write_text(json.dumps(tags))
    command = ["update", "--tags", "../tags.json", "-o", "json"]
    assert json.loads(run(REPIN, *command, cwd=root))["changes"] == []

    folders = sorted(path.parent.name for path in root.glob("clusters/*/flux-system"))
    clusters = [{"path": f"clusters/{name}", "vars": {"zone": name}} for name in folders]
    (root / "repin.yaml").write_text(json.dumps({"clusters": clusters}))
    changes = json.loads(run(REPIN, *command, cwd=root))["changes"]
    assert len(changes) == 45
    for change in changes:
        cluster = change["file"].split("/")[1]
        assert cluster == "development" or change["new"] == "99.0.0", change
        assert change["proof"] == "verified", change
        assert all(f"clusters/{cluster}:" in one["deployment"] for one in change["effects"]), change
    assert any(change["new"] == "99.1.0-dev.1" for change in changes)


def templates_are_left_alone(scratch: Path) -> None:
    """Each of this repository's markers has a variable in its name or marks a bare version."""
    root = unpack(SHARED, "giantswarm+gitops-template", scratch)
    (scratch / "tags.json").write_text("{}")
    command = ["update", "--tags", "../tags.json", "-o", "json"]
    plan = json.loads(run(REPIN, *command, cwd=root, statuses=(1,)))
    codes = [one["code"] for one in plan["findings"]]
    assert (codes.count("bad-marker"), codes.count("unknown-policy")) == (8, 2), codes
    assert run("git", "status", "--porcelain", cwd=root) == ""


if __name__ == "__main__":
    others = (each_cluster_by_its_own_policies, templates_are_left_alone)
    cases = {name: partial(updates, name) for name in EXPECTED}
    sys.exit(judge({**cases, **{case.__name__: case for case in others}}))
