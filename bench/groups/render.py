"""Rendering Kustomize."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from harness.bench import Bench, megabytes, seconds
from harness.figure import Figure, better, within
from harness.measure import Cost, Job, Output, expect, prints
from inputs import trees
from inputs.images import NEW

PEER = "`kustomize build`"


def side_by_side(
    bench: Bench, root: Path, *arguments: str, images: int | None = None
) -> tuple[Cost, Cost | None]:
    """Every run of either program must print the same bytes."""
    printed: set[bytes] = set()

    def check(output: Output) -> None:
        printed.add(output.data)
        expect(f"different outputs for {root.name} {arguments[-1]}", len(printed), 1)
        if images is not None:
            prints(f":{NEW}\n", images)(output)

    ours, (theirs,) = bench.race(
        Job([bench.repin, "render", "--offline", *arguments], root, check, runs=3),
        Job(["kustomize", "build", *arguments], root, check, runs=1, is_peer=True),
    )
    return ours, theirs


def real_folders(bench: Bench) -> Iterator[Figure]:
    folders = [(root, one) for root, local in bench.real_repositories().items() for one in local]
    costs = [
        side_by_side(bench, root, "--load-restrictor", "LoadRestrictionsNone", folder)
        for root, folder in folders[:: 10 if bench.is_quick else 1]
    ]
    pairs = [(ours, theirs) for ours, theirs in costs if theirs]
    if costs and not pairs:
        mean = geometric_mean(ours.seconds for ours, _ in costs)
        yield Figure(f"{len(costs)} real folders, geometric mean", "s", mean)
    if not pairs:
        return
    slow = [(ours, theirs) for ours, theirs in pairs if theirs.seconds > 0.05]
    for name, among, times in (
        (f"{len(pairs)} real folders, geometric mean", pairs, 5),
        (f"The {len(slow)} that take the peer over 50 ms", slow, 15),
    ):
        means = [geometric_mean(cost.seconds for cost in side) for side in zip(*among, strict=True)]
        yield Figure(name, "s", means[0], PEER, means[1], better(times))
    ours, peer = min(pairs, key=lambda pair: pair[1].seconds / pair[0].seconds)
    yield Figure("The folder with the least lead", "s", ours.seconds, PEER, peer.seconds, better(1))
    ours, peer = min(pairs, key=lambda pair: pair[1].megabytes / pair[0].megabytes)
    name = "The folder with the least lead in memory"
    yield Figure(name, "MB", ours.megabytes, PEER, peer.megabytes, better(1))


def figures(bench: Bench) -> Iterator[Figure]:
    yield from real_folders(bench)
    count, entries = bench.size(3000), bench.size(1000)
    for name, size, image_count, times in (
        (f"{count:,} Deployments with an overlay", count, 10, 50),
        (f"{entries:,} with an `images` entry each", entries, entries, 600),
    ):
        root = bench.folder(trees.overlay(size, image_count))
        ours, theirs = side_by_side(bench, root, "top", images=size)
        yield Figure(name, "s", ours.seconds, PEER, seconds(theirs), better(times))
        yield Figure(name, "MB", ours.megabytes, PEER, megabytes(theirs), better(1))

    large, small = bench.meter.race(
        [
            Job(
                [bench.repin, "render", "top"],
                bench.folder(trees.overlay(size, 10)),
                prints(NEW, size),
            )
            for size in (10 * count, count)
        ]
    )
    name = f"{10 * count:,} Deployments with an overlay"
    yield Figure(name, "s", large.seconds, f"repin on {count:,}", small.seconds, within(12))
