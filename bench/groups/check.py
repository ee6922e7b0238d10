"""Checking real repositories."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.bench import Bench
from harness.figure import Figure, better
from harness.measure import Job, Output, expect

# The corpus's repositories that Flux applies from Git, and those that are plain Kustomize.
FLUX = ("auspatious+de-flux", "equinor+radix-flux", "louis-vs+lvs-cloud")
PLAIN = ("GoogleCloudPlatform+microservices-demo", "kubeflow+manifests")


def has_objects(output: Output) -> None:
    expect("whether objects were printed", output.count("kind: ") > 0, True)


def flux_builds(bench: Bench, root: Path, local: list[str], deployments: list[str]) -> list[Job]:
    """One for each Flux Kustomization of each cluster whose folder refers to nothing remote."""

    def is_local(folder: Path) -> bool:
        if any(folder.glob("[kK]ustomization*")):
            return str(folder.relative_to(root)) in local
        return folder.is_dir() and all(is_local(sub) for sub in folder.iterdir() if sub.is_dir())

    applied: list[dict[str, Any]] = []

    def gather(output: Output) -> None:
        applied.extend(output.json().get("objects", []))

    # One that cannot be rendered without the network prints only an error.
    for name in deployments:
        command = [str(bench.repin), "render", "--offline", "--in", name, "-o", "json"]
        bench.meter.seconds(Job(command, root, gather, statuses=(0, 2)))
    jobs = []
    for one in applied:
        is_flux = one["apiVersion"].startswith("kustomize.toolkit.fluxcd.io/")
        spec = one.get("spec", {})
        if is_flux and is_local(root / spec.get("path", "")):
            file = bench.folder({"declared.yaml": json.dumps(one)}) / "declared.yaml"
            build = ["flux", "build", "kustomization", one["metadata"]["name"], "--dry-run"]
            build += ["--namespace", one["metadata"]["namespace"], "--path", spec["path"]]
            jobs.append(Job([*build, "--kustomization-file", file], root, has_objects))
    return jobs


def kustomize_builds(bench: Bench, root: Path, deployments: list[str]) -> list[Job]:
    """One for each deployment that repin renders with nothing fetched, and so is all local."""
    unrestricted = ["--load-restrictor", "LoadRestrictionsNone"]
    jobs = []
    for one in deployments:
        printed: list[Output] = []
        render = [str(bench.repin), "render", "--offline", *unrestricted, one]
        bench.meter.seconds(Job(render, root, printed.append, statuses=(0, 2)))
        if printed[0].data:
            jobs.append(Job(["kustomize", "build", *unrestricted, one], root, has_objects))
    return jobs


def figures(bench: Bench) -> Iterator[Figure]:
    for root, local in bench.real_repositories().items():
        if root.name not in FLUX + PLAIN:
            continue
        listing = bench.call(bench.repin, "images", "--exit-zero", "-o", "json", cwd=root)
        deployments = json.loads(listing)["deployments"]
        command = [str(bench.repin), "check", "--exit-zero", "-o", "json"]
        report = json.loads(bench.call(*command, cwd=root))

        def check(output: Output, report: object = report) -> None:
            expect("the report", output.json(), report)

        ours = bench.time(Job(command, root, check, runs=9))
        if root.name in FLUX:
            tool, builds = "flux build", flux_builds(bench, root, local, deployments)
        else:
            tool, builds = "kustomize build", kustomize_builds(bench, root, deployments)
        expect(f"whether {root.name} has anything for the peer to build", bool(builds), True)
        yield Figure(
            f"`check`, {root.name.split('+')[1]}",
            "s",
            ours.seconds,
            f"`{tool}` on {len(builds)} of {len(deployments)}",
            bench.total(builds, lambda job: job, sample=100),
            better(30),
        )
