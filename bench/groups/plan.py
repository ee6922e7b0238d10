"""Planning from a registry."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from harness import renovate, results, servers
from harness.bench import Bench, megabytes, seconds
from harness.figure import Figure, at_most, better, within
from harness.measure import Job, Output, expect, prints
from inputs import images, repositories
from inputs.images import NEW

LOOP = """ls apps | xargs -P8 -I{} sh -c 'image=$0/bench/{}; cd apps/{} &&
  kustomize edit set image $image:$(crane ls $image | sort -V | tail -1)' "$0" """


def plan(bench: Bench, root: Path, count: int, tag: str = NEW) -> Job:
    return Job([bench.repin, "plan", "-o", "json"], root, results.changes(count, tag))


def curl(bench: Bench, host: str, count: int, *options: str) -> Job:
    lists = f"http://{host}/v2/bench/app[0-{count - 1}]/tags/list"
    command = ["curl", "--silent", "--fail", "--parallel", *options, lists]
    return Job(command, bench.scratch, prints('"tags"', count), is_peer=True)


def crane_loop(bench: Bench, host: str, count: int) -> Job:
    root = bench.repository(repositories.apps(count, host))

    def check(_: Output) -> None:
        texts = (file.read_text() for file in root.glob("apps/*/kustomization.yaml"))
        expect("files that the loop edited", sum(NEW in text for text in texts), count)

    def undo() -> None:
        bench.call("git", "checkout", "-q", ".", cwd=root)

    return Job(["sh", "-c", LOOP, host], root, check, runs=3, prepare=undo, is_peer=True)


def renovate_lookup(bench: Bench, root: Path, count: int) -> Job:
    report = bench.folder() / "report.json"

    def check(_: Output) -> None:
        found = json.dumps(json.loads(report.read_text())).count(f'"newValue": "{NEW}"')
        expect("updates that Renovate found", found, count)

    settings = {"platform": "local", "reportType": "file", "reportPath": str(report)}
    return renovate.job(bench, root, {**settings}, check)


def beside_peers(bench: Bench, host: str, count: int) -> Iterator[Figure]:
    root = bench.repository(repositories.apps(count, host))
    ours, (fetch, loop, lookup) = bench.race(
        dataclasses.replace(plan(bench, root, count), runs=9),
        dataclasses.replace(curl(bench, host, count), runs=9),
        crane_loop(bench, host, count),
        renovate_lookup(bench, root, count),
    )
    name = f"`plan`, {count} images of {images.TAGS} tags"
    yield Figure(name, "s", ours.seconds, "Renovate", seconds(lookup), better(50))
    yield Figure(name, "MB", ours.megabytes, "Renovate", megabytes(lookup), better(20))
    yield Figure(name, "s", ours.seconds, "a `crane` loop", seconds(loop), better(3))
    yield Figure(name, "s", ours.seconds, "`curl --parallel`", seconds(fetch), within(1.3))


def requests(bench: Bench, registry: servers.Registry, count: int) -> Iterator[Figure]:
    files = repositories.apps(count, registry.host, with_markers=False)
    for name, guards in {
        "no guards": "",
        "`minAge` and `platforms`": ", minAge: 3d, platforms: [linux/amd64]",
    }.items():
        rules = f"images:\n  - {{image: '*', semver: 1.x{guards}}}\n"
        job = plan(bench, bench.repository(files | {"repin.yaml": rules}), count)
        before = registry.requests()
        bench.meter.seconds(job)
        yield Figure(f"Requests for {count} images, {name}", "count", registry.requests() - before)


def figures(bench: Bench) -> Iterator[Figure]:
    count, many, tags = bench.size(200), bench.size(2000), bench.size(1_000_000)
    with servers.registry(bench, many) as registry:
        yield from beside_peers(bench, registry.host, count)
        yield from requests(bench, registry, count)
        root = bench.repository(repositories.apps(many, registry.host))
        jobs = plan(bench, root, many), curl(bench, registry.host, many)
        ours, (fetch,) = bench.race(*(dataclasses.replace(job, runs=3) for job in jobs))
        name = f"`plan`, {many:,} images"
        yield Figure(name, "s", ours.seconds, "`curl --parallel`", seconds(fetch))
        yield Figure(name, "MB", ours.megabytes)

    with servers.tag_lists(bench, tags) as host:
        root = bench.repository(repositories.apps(1, host))
        ours = bench.time(plan(bench, root, 1, images.tags(tags)[-1]))
        name = f"`plan`, one image of {tags:,} tags"
        yield Figure(name, "s", ours.seconds)
        yield Figure(name, "MB", ours.megabytes, target=at_most(150))

    with servers.tag_lists(bench, images.TAGS, delay=0.1) as host:
        root = bench.repository(repositories.apps(count, host))
        jobs = plan(bench, root, count), curl(bench, host, count, "--parallel-immediate")
        ours, (fetch,) = bench.race(*(dataclasses.replace(job, runs=3) for job in jobs))
        name = f"`plan`, {count} images 100 ms away"
        yield Figure(name, "s", ours.seconds, "`curl --parallel`", seconds(fetch))
