"""Growth at ten times the size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness import results
from harness.bench import Bench
from harness.figure import Figure, within
from harness.measure import Job, Output, prints
from inputs import images, repositories, trees
from inputs.images import NEW, OLD
from inputs.manifests import (
    Files,
    deployment,
    documents,
    flux_entry,
    items,
    kustomization,
    marked,
    policy,
)

PLAN = "plan --tags tags.json -o json"


def one_file(count: int) -> Files:
    names = {f"app{index}": images.name(index) for index in range(count)}
    workloads = (deployment(app, marked(f"{image}:{OLD}", app)) for app, image in names.items())
    return {
        "top/all.yaml": documents(workloads),
        "top/kustomization.yaml": kustomization(["all.yaml"]),
        "policies.yaml": documents(policy(app, image) for app, image in names.items()),
        "tags.json": images.snapshot(names.values()),
    }


def shadowed(count: int) -> Files:
    entries = items("images", (f"{{name: {images.name(i)}, newTag: {NEW}}}" for i in range(count)))
    return one_file(count) | {"top/kustomization.yaml": kustomization(["all.yaml"], entries)}


def small_files(count: int) -> Files:
    image = marked(f"{images.name(0)}:{OLD}", "app")
    files = {f"cluster/{i // 100}/{i}.yaml": deployment(f"app{i}", image) for i in range(count)}
    flux = documents([flux_entry("cluster"), policy("app", images.name(0))])
    return files | {"cluster/flux-system.yaml": flux}


def with_rules(files: Files, count: int, more: str = "") -> Files:
    names = [images.name(index) for index in range(count)]
    rules = items("images", (f"{{image: {name}, semver: 1.x{more}}}" for name in names))
    return files | {"repin.yaml": rules, "tags.json": images.snapshot(names)}


def ruled_apps(count: int) -> Files:
    return with_rules(repositories.apps(count, with_markers=False), count)


def ruled_production(count: int) -> Files:
    return with_rules(repositories.environments(count), count, ", in: [production]")


def all_changed(count: int) -> Callable[[Output], None]:
    return results.changes(count, NEW)


def all_new(count: int) -> Callable[[Output], None]:
    return prints(NEW, count)


@dataclass(frozen=True)
class Shape:
    name: str
    size: int
    files: Callable[[int], Files]
    words: str
    check: Callable[[int], Callable[[Output], None]]
    # Whether the command line also names each image.
    names_images: bool = False

    def job(self, bench: Bench, size: int) -> Job:
        named = [f"{images.name(index)}:{NEW}" for index in range(size) if self.names_images]
        command = [str(bench.repin), *self.words.split(), *named]
        return Job(command, bench.folder(self.files(size)), self.check(size), runs=3)


EDIT = "--dry-run --tags tags.json -o json"
SHAPES = [
    Shape("`plan`, {} pins in one file", 500, one_file, PLAN, all_changed),
    Shape("`plan`, {} rules", 200, ruled_apps, PLAN, all_changed),
    Shape("`plan`, {} new overrides", 200, ruled_production, PLAN, all_changed),
    Shape(
        "`set`, {} images",
        200,
        repositories.environments,
        f"set --in production {EDIT}",
        all_changed,
        names_images=True,
    ),
    Shape(
        "`promote`, {} images",
        200,
        repositories.environments,
        f"promote --from staging --to production {EDIT}",
        all_changed,
    ),
    Shape("`check`, {} small files", 5000, small_files, "check -o json", results.pins),
    Shape(
        "`check`, {} findings in one file",
        500,
        shadowed,
        "check --exit-zero",
        lambda count: prints("[shadowed-pin]", count),
    ),
    Shape(
        "`images`, {} images in two deployments", 500, repositories.environments, "images", all_new
    ),
    Shape(
        "`init`, {} images",
        500,
        repositories.environments,
        "init --dry-run",
        lambda _: prints("\nimages:", 1),
    ),
    Shape("`render`, {} overlays deep", 9, trees.chain, "render top", lambda _: all_new(200)),
    Shape(
        "`render`, {} components",
        200,
        trees.components,
        "render top",
        lambda count: prints("replicas: 3", count),
    ),
    Shape(
        "`render`, {} patches with selectors",
        300,
        trees.selected_patches,
        "render top",
        lambda count: prints("replicas: 3", count),
    ),
    Shape(
        "`render`, a CRD of {} fields",
        5000,
        trees.large_crd,
        "render top",
        lambda count: prints("type: string", count),
    ),
]


def figures(bench: Bench) -> Iterator[Figure]:
    for shape in SHAPES:
        size = bench.size(shape.size)
        large, small = bench.meter.race([shape.job(bench, 10 * size), shape.job(bench, size)])
        name = shape.name.format(f"{10 * size:,}")
        yield Figure(name, "s", large.seconds, f"repin on {size:,}", small.seconds, within(12))
