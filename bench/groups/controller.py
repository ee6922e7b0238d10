"""The controller."""

import itertools
import json
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from harness import git_http, servers
from harness.bench import Bench
from harness.cluster import IMAGES, Cluster, cluster
from harness.figure import Figure, at_most, within
from harness.measure import WrongResult, expect
from inputs import images, objects, repositories

from groups.serve import SECRET, VERSIONS, expect_pushed

SCANNED, PUSHED = "successful scan", "pushed commit"


@dataclass(frozen=True)
class Controller:
    process: subprocess.Popen[bytes]
    log: BinaryIO
    address: str
    # When it logged each scan and each push.
    times: dict[str, list[float]] = field(default_factory=lambda: {SCANNED: [], PUSHED: []})

    def count(self, what: str) -> int:
        for line in self.log:
            if not line.endswith(b"\n"):
                self.log.seek(-len(line), 1)
                break
            if not line.startswith(b"{"):
                raise WrongResult(f"`repin controller` has ended: {line.decode()}")
            entry = json.loads(line)
            for start, times in self.times.items():
                if entry["msg"].startswith(start):
                    times.append(datetime.fromisoformat(entry["ts"]).timestamp())
        return len(self.times[what])

    def reached(self, what: str, count: int) -> float:
        """Waits until it has logged that so many times, and says when that was."""
        servers.wait_until(f"`{what}` {count} times", lambda: self.count(what) >= count, 600)
        return self.times[what][count - 1]

    def rest(self) -> None:
        """Waits until it has used no CPU time for a moment."""
        stat, before = Path(f"/proc/{self.process.pid}/stat"), None
        while before != (before := stat.read_text().split()[13:17]):
            time.sleep(0.4)

    def hook(self, image: str) -> None:
        url, proof = f"http://{self.address}/hooks/generic", {"Authorization": f"Bearer {SECRET}"}
        body = json.dumps({"image": image}).encode()
        servers.DIRECT.open(urllib.request.Request(url, body, proof)).close()

    def megabytes(self, measure: str = "VmRSS") -> float:
        time.sleep(2)
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{measure}:")[1].split()[0]) * 1024 / 1e6


@contextmanager
def controlling(bench: Bench, api: Cluster) -> Iterator[Controller]:
    address, log = servers.free_address(), bench.folder({"log": ""}) / "log"
    flags = f"--metrics-addr=0 --health-addr=0 --page-addr=0 --webhook-addr={address}"
    command = [str(bench.repin), "controller", *flags.split(), f"--storage-path={log.parent}"]
    own = {"KUBECONFIG": str(api.kubeconfig), "REPIN_WEBHOOK_SECRET": SECRET}
    with (
        log.open("ab") as written,
        log.open("rb") as read,
        subprocess.Popen(
            command, env={**bench.meter.environment, **own}, stderr=written
        ) as process,
    ):
        try:
            yield Controller(process, read, address)
        finally:
            process.kill()


def bare_requests(bench: Bench, api: Cluster, host: str, count: int, tags: int) -> float:
    """The seconds that curl takes to fetch every list and, meanwhile, to write every status."""
    listed, path = images.tags(tags), f"{IMAGES}/namespaces/many/imagerepositories"
    statuses = (
        (f"{path}/app{index}/status", {"status": objects.scanned(index, host, listed)})
        for index in range(count)
    )
    write = api.requests("PATCH", statuses)
    lists = f"http://{host}/v2/bench/app[0-{count - 1}]/tags/list"
    script = 'curl -sf --parallel "$0" >lists & "$@"; wait'
    start = time.time()
    written = bench.call("sh", "-c", script, lists, *write)
    taken = time.time() - start
    expect("statuses that curl wrote", written.count("200"), count)
    expect("lists that curl got", (bench.scratch / "lists").read_text().count('"tags"'), count)
    return taken


def scale(bench: Bench) -> Iterator[Figure]:
    count, tags = bench.size(5000), 400
    with cluster(bench) as api, servers.tag_lists(bench, tags) as host:
        api.create("many", [objects.repository(index, host) for index in range(count)])
        theirs = bare_requests(bench, api, host, count, tags) if bench.with_peers else None
        start = time.time()
        with controlling(bench, api) as controller:
            ours = controller.reached(SCANNED, count) - start
            peak = controller.megabytes("VmHWM")
        found = [one["status"] for one in api.items(f"{IMAGES}/imagerepositories")]
    ready = [one for one in found if one["conditions"][0]["status"] == "True"]
    expect("tags", sum(one["lastScanResult"]["tagCount"] for one in ready), count * tags)
    name = f"{count:,} ImageRepositories with {count * tags:,} tags become Ready"
    yield Figure(name, "s", ours, "curl's lists and statuses", theirs, within(2))
    yield Figure(name, "MB", peak, target=at_most(150))


def slowest(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=20, method="inclusive")[-1]


def latency(bench: Bench, registry: servers.Registry, count: int) -> Iterator[Figure]:
    root, checkout = bench.repository(repositories.apps(count, registry.host)), bench.folder()
    with cluster(bench) as api, servers.gitea(bench) as gitea:
        for name in ("ours", "theirs"):
            gitea.create(name, root)
        bench.call("git", "clone", "-q", gitea.url("theirs"), checkout)
        scanned = [objects.repository(index, registry.host) for index in range(count)]
        policies = map(objects.policy, range(count))
        api.create("flux-system", [*scanned, *policies, *objects.automation(gitea.url("ours"))])

        def request(app: int) -> None:
            asked = {"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": version}}}
            path = f"{IMAGES}/namespaces/flux-system/imagerepositories/app{app}"
            bench.call(*api.requests("PATCH", [(path, asked)]))

        with controlling(bench, api) as controller:
            triggers: dict[str, Callable[[int], None]] = {
                "webhook": lambda app: controller.hook(images.name(app, registry.host)),
                "reconcile request": request,
            }
            ours: dict[str, list[float]] = {name: [] for name in triggers}
            theirs = []
            controller.reached(PUSHED, 1)
            for app, trigger in zip(range(bench.size(40)), itertools.cycle(triggers)):
                controller.rest()
                version, pushes = next(VERSIONS), controller.count(PUSHED) + 1
                images.replace_newest(registry.storage, version)
                start = time.time()
                triggers[trigger](app)
                ours[trigger].append(controller.reached(PUSHED, pushes) - start)
                controller.rest()
                file, start = f"apps/app{app}/kustomization.yaml", time.time()
                script = (
                    'echo "# $0" >>"$1"; git fetch -q && git commit -qm "$0" "$1" && git push -q'
                )
                bench.call("sh", "-c", script, version, file, cwd=checkout)
                theirs.append(time.time() - start)
        expect_pushed(bench, gitea.url("ours"), pushes - 1, version)
    for trigger, taken in ours.items():
        name = f"From {trigger} to pushed commit, {count:,} apps on Gitea, 95th percentile"
        peer = "git fetch, commit, push"
        yield Figure(name, "s", slowest(taken), peer, slowest(theirs), within(2))


def memory(bench: Bench, registry: servers.Registry) -> Iterator[Figure]:
    """Ten namespaces, each with an image and a Git repository of its own."""
    teams, rounds = range(10), bench.size(100)
    remotes, host = bench.folder(), servers.free_address()
    git = [sys.executable, git_http.__file__, host, str(remotes)]
    with cluster(bench) as api, servers.serving(bench, git, f"http://{host}/"):
        for team in teams:
            files = repositories.apps(1, registry.host).items()
            own = {name: text.replace("flux-system", f"team{team}") for name, text in files}
            bench.call("git", "clone", "-q", "--bare", bench.repository(own), remotes / str(team))
            chosen = [objects.repository(0, registry.host), objects.policy(0)]
            api.create(f"team{team}", chosen + objects.automation(f"http://{host}/{team}"))
        with controlling(bench, api) as controller:
            controller.reached(PUSHED, len(teams))
            idle = controller.megabytes()
            for done in range(1, rounds + 1):
                version = next(VERSIONS)
                images.replace_newest(registry.storage, version)
                controller.hook(images.name(0, registry.host))
                controller.reached(PUSHED, (done + 1) * len(teams))
                if done == rounds // 5:
                    early = controller.megabytes()
            late = controller.megabytes()
    for team in teams:
        expect_pushed(bench, str(remotes / str(team)), rounds, version)
    yield Figure("Idle, ten images in ten Git repositories", "MB", idle, target=at_most(30))
    name = f"After {rounds * len(teams):,} scans and commits"
    yield Figure(name, "MB", late, f"after {rounds // 5 * len(teams)}", early, within(1.1))


def figures(bench: Bench) -> Iterator[Figure]:
    yield from scale(bench)
    count = bench.size(1000)
    with servers.registry(bench, count) as registry:
        yield from memory(bench, registry)
        yield from latency(bench, registry, count)
