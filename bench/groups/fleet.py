"""A fleet of Flux clusters."""

from collections.abc import Callable, Iterator
from pathlib import Path

from harness import results
from harness.bench import Bench
from harness.figure import Figure, at_most, better, within
from harness.measure import Job, Output, expect, prints
from inputs import images, repositories
from inputs.images import NEW, OLD

# Fails as soon as the first image has another tag.
INSIST = f"""\
patches:
  - target:
      kind: Deployment
    patch: |
      - op: test
        path: /spec/template/spec/containers/0/image
        value: {images.name(0)}:{OLD}
"""


def flux_build(root: Path, cluster: int, app: int) -> Job:
    command = f"flux build kustomization app{app} --dry-run --path overlays/c{cluster}/app{app}"
    file = f"clusters/c{cluster}/app{app}.yaml"
    return Job([*command.split(), "--kustomization-file", file], root, prints(f":{OLD}\n", 2))


def figures(bench: Bench) -> Iterator[Figure]:
    clusters, apps = 20, bench.size(250)
    root = bench.repository(repositories.fleet(clusters, apps))
    pins = 2 * apps

    def repin(words: str, check: Callable[[Output], None]) -> Job:
        def undo() -> None:
            bench.call("git", "checkout", "-q", ".", cwd=root)
            (root / "repin.yaml").unlink(missing_ok=True)

        return Job([bench.repin, *words.split()], root, check, runs=3, prepare=undo)

    def has_config(_: Output) -> None:
        expect("whether init wrote its file", (root / "repin.yaml").is_file(), True)

    # The second cluster is ahead on one image, so that there is something to promote.
    ahead = f"set {images.name(2)}:{NEW} --tags tags.json -o json --in clusters/c{{}}:app1"
    promote = "promote --from clusters/c1 --to clusters/c2 --tags tags.json -o json"
    check, plan, set_one, init = bench.meter.race(
        [
            repin("check -o json", results.pins(pins)),
            repin("plan --tags tags.json -o json", results.changes(pins, NEW)),
            repin(ahead.format(2), results.changes(1, NEW)),
            repin("init", has_config),
        ]
    )
    (root / "repin.yaml").unlink()
    deployments = [(cluster, app) for cluster in range(clusters) for app in range(apps)]
    builds = bench.total(deployments, lambda one: flux_build(root, *one), sample=40)
    name = f"`check`, {clusters} clusters by {apps} apps"
    yield Figure(name, "s", check.seconds, "`flux build`", builds, better(30))
    name = f"`plan`, {pins} proven changes"
    yield Figure(name, "s", plan.seconds, "`check`", check.seconds, within(3))
    yield Figure(name, "MB", plan.megabytes, target=at_most(1000))
    yield Figure("`set`, one image", "s", set_one.seconds, "`check`", check.seconds, within(3))
    yield Figure("`init`", "s", init.seconds, "`check`", check.seconds, within(3))

    with (root / "overlays/c7/app0/kustomization.yaml").open("a") as overlay:
        overlay.write(INSIST)
    bench.call("git", "commit", "-qam", "Insist on one tag", cwd=root)

    def wrote_the_others(output: Output) -> None:
        expect("findings", results.findings(output), {"breaks-render": 1})
        texts = (file.read_text() for file in root.glob("base/*/deployment.yaml"))
        expect("pins written", sum(text.count(NEW) for text in texts), pins - 1)

    broken = bench.time(repin("update --exit-zero --tags tags.json -o json", wrote_the_others))
    name = f"`update`, one change breaks a render and {pins - 1} are written"
    yield Figure(name, "s", broken.seconds, "`check`", check.seconds)

    bench.call("git", "checkout", "-q", ".", cwd=root)
    bench.call(bench.repin, *ahead.format(1).split(), "--commit", cwd=root)
    promoted = bench.time(repin(promote, results.changes(1, NEW)))
    name = "`promote`, one cluster to another"
    yield Figure(name, "s", promoted.seconds, "`check`", check.seconds, within(3))
