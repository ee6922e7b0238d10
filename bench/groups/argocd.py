"""Argo CD and Helm."""

import dataclasses
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import results
from harness.bench import Bench, seconds
from harness.figure import Figure, better, within
from harness.measure import Job, Output, expect, prints
from inputs import argocd, images
from inputs.images import NEW

HELM = """ls charts | xargs -P "$0" -I{} \
  helm template {} charts/{} --namespace {} --values charts/{}/production.yaml --include-crds"""


def edit_and_build(root: Path, index: int) -> Job:
    script = f"kustomize edit set image {images.name(index)}:{NEW} && exec kustomize build ."
    return Job(["sh", "-c", script], root / f"apps/app{index}", prints(NEW, 1))


def with_kustomize(bench: Bench) -> Iterator[Figure]:
    count = bench.size(1000)
    root = bench.repository(argocd.with_kustomize(count))
    ours = bench.time(Job([bench.repin, "check", "-o", "json"], root, results.pins(count)))
    listing = bench.call(bench.repin, "images", "-o", "json", cwd=root)
    expect("overrides that take effect", listing.count(NEW), count)
    theirs = bench.total(range(count), lambda index: edit_and_build(root, index), sample=100)
    name = f"`check`, {count:,} Applications"
    yield Figure(name, "s", ours.seconds, "`kustomize edit` and `build`", theirs, better(30))


def with_charts(bench: Bench) -> Iterator[Figure]:
    count, cache = bench.size(100), bench.folder()
    root = bench.repository(argocd.with_charts(count))

    def check(output: Output) -> None:
        results.pins(count)(output)
        entries = sum(path.is_file() for path in cache.rglob("*"))
        expect("whether each chart was rendered", entries >= count, True)

    warm = Job(
        [bench.repin, "check", "-o", "json"],
        root,
        check,
        environment={"XDG_CACHE_HOME": str(cache)},
    )
    cores = str(len(os.sched_getaffinity(0)))
    cold, (helm, cached) = bench.race(
        dataclasses.replace(warm, runs=3, prepare=lambda: shutil.rmtree(cache)),
        Job(["sh", "-c", HELM, cores], root, prints(NEW, count), runs=3, is_peer=True),
        warm,
    )
    assert cached is not None
    name, peer = f"`check`, {count} charts", "`helm template`"
    yield Figure(f"{name}, cold", "s", cold.seconds, peer, seconds(helm), within(1.2))
    yield Figure(f"{name}, warm", "s", cached.seconds, peer, seconds(helm), better(30))


def figures(bench: Bench) -> Iterator[Figure]:
    yield from with_kustomize(bench)
    yield from with_charts(bench)
