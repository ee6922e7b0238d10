"""The daemon and its page."""

import itertools
import json
import os
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import servers
from harness.bench import Bench, seconds
from harness.figure import Figure, at_most, within
from harness.measure import Job, Output, WrongResult, expect, prints
from inputs import images, repositories

SECRET = "bench"
# One version after another, each above all that the registry starts with.
VERSIONS = (f"1.{minor}.0" for minor in itertools.count(100))


@dataclass(frozen=True)
class Daemon:
    process: subprocess.Popen[str]
    url: str

    def logged(self, start: str) -> None:
        """Waits for the next line of the log, which must be this one."""
        expect("the log", next_message(self.process)[: len(start)], start)

    def passes(self) -> int:
        with servers.DIRECT.open(f"{self.url}/metrics") as reply:
            lines = reply.read().decode().splitlines()
        return sum(int(line.split()[-1]) for line in lines if 'result="passed"' in line)

    def rest(self, passes: int) -> None:
        servers.wait_until("the pass to end", lambda: self.passes() >= passes)

    def update(self, registry: servers.Registry, app: int) -> tuple[str, float]:
        """Offers a new version and sends a webhook. Gives it, and the seconds until the push."""
        version, passes = next(VERSIONS), self.passes()
        images.replace_newest(registry.storage, version)
        body = json.dumps({"image": images.name(app, registry.host)}).encode()
        proof = {"Authorization": f"Bearer {SECRET}"}
        start = time.perf_counter()
        servers.DIRECT.open(
            urllib.request.Request(f"{self.url}/hooks/generic", body, proof)
        ).close()
        self.logged("Pushed")
        taken = time.perf_counter() - start
        self.rest(passes + 1)
        return version, taken

    def megabytes(self) -> float:
        """The resident size at rest."""
        time.sleep(2)
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def next_message(process: subprocess.Popen[str]) -> str:
    line = process.stderr.readline() if process.stderr else ""
    if not line.startswith("{"):
        raise WrongResult(f"`repin serve` has ended: {line}")
    return str(json.loads(line)["msg"])


@contextmanager
def serving(bench: Bench, remote: str) -> Iterator[Daemon]:
    """`repin serve` at rest, after its first pass has brought every image up to date."""
    options = "--listen 127.0.0.1:0 --interval 1h -o json"
    command = [str(bench.repin), "serve", remote, *options.split()]
    environment = {**bench.meter.environment, "REPIN_WEBHOOK_SECRET": SECRET}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            daemon = Daemon(process, next_message(process).split()[-1])
            daemon.logged("Pushed")
            daemon.rest(1)
            yield daemon
        finally:
            process.kill()


def folder_remote(bench: Bench, checkout: Path) -> str:
    remote = bench.folder()
    bench.call("git", "clone", "-q", "--bare", "--no-local", checkout, remote)
    return str(remote)


def latency(
    bench: Bench, registry: servers.Registry, remotes: list[str], count: int, what: str
) -> Iterator[Figure]:
    """The first remote is repin's, and the second is Git's. They take turns."""
    checkout, ours, theirs = bench.folder(), [], []
    bench.call("git", "clone", "-q", remotes[1], checkout)
    with serving(bench, remotes[0]) as daemon:
        # The even apps hold their image in deployment.yaml.
        apps = itertools.cycle(range(0, count, 2))
        for app in itertools.islice(apps, bench.size(40)):
            version, taken = daemon.update(registry, app)
            ours.append(taken)
            file = f"apps/app{app}/deployment.yaml"
            with (checkout / file).open("a") as text:
                text.write(f"# {version}\n")
            start = time.perf_counter()
            script = 'git fetch -q && git commit -qm "$0" "$1" && git push -q'
            bench.call("sh", "-c", script, version, file, cwd=checkout)
            theirs.append(time.perf_counter() - start)
    expect_pushed(bench, remotes[0], len(ours), version)
    ours95, theirs95 = (
        statistics.quantiles(all_taken, n=20, method="inclusive")[-1]
        for all_taken in (ours, theirs)
    )
    name = f"From webhook to pushed commit, {count:,} apps {what}, 95th percentile"
    yield Figure(name, "s", ours95, "git fetch, commit, push", theirs95, within(2))


def expect_pushed(bench: Bench, remote: str, updates: int, last: str) -> None:
    clone = bench.folder()
    bench.call("git", "clone", "-q", "--bare", remote, clone)
    expect("commits", int(bench.call("git", "rev-list", "--count", "main", cwd=clone)), updates + 2)
    expect("new pins", bench.call("git", "show", "--format=", "main", cwd=clone).count(last), 1)


def memory(bench: Bench, registry: servers.Registry) -> Iterator[Figure]:
    remote = folder_remote(bench, bench.repository(repositories.apps(10, registry.host)))
    cycles = bench.size(1000)
    with serving(bench, remote) as daemon:
        yield Figure("Idle, ten image repositories", "MB", daemon.megabytes(), target=at_most(30))
        for cycle in range(cycles):
            if cycle == cycles // 10:
                early = daemon.megabytes()
            version, _ = daemon.update(registry, cycle % 10)
        name, peer = f"After {cycles:,} webhooks and commits", f"after {cycles // 10}"
        yield Figure(name, "MB", daemon.megabytes(), peer, early, within(1.1))
    expect_pushed(bench, remote, cycles, version)


def drawing(bench: Bench, html: str, is_peer: bool = False) -> Job:
    folder = bench.folder({"page.html": html})
    picture = folder / "screenshot.png"

    def check(_: Output) -> None:
        expect("whether Chromium drew the page", picture.exists(), True)
        picture.unlink()

    flags = "--headless --disable-gpu --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), "--window-size=1400,900", "--screenshot", "page.html"]
    return Job(command, folder, check, runs=3, is_peer=is_peer)


def page(bench: Bench, clusters: int) -> Iterator[Figure]:
    apps = bench.size(2500)
    root, rows = bench.folder(repositories.overlays(clusters, apps)), 2 * apps * clusters
    command = [str(bench.repin), "images", "--outdated", "-o", "html", "--tags", "tags.json"]
    written = bench.time(Job(command, root, prints("<li>overlay", rows), runs=3))
    yield Figure(f"Writing the page of {rows:,} rows", "s", written.seconds)
    full, empty = drawing(bench, bench.call(*command, cwd=root)), drawing(bench, "", is_peer=True)
    ours, (theirs,) = bench.race(full, empty)
    yield Figure(
        "Chromium starts and draws it", "s", ours.seconds, "an empty page", seconds(theirs)
    )


def figures(bench: Bench) -> Iterator[Figure]:
    count = bench.size(1000)
    with servers.registry(bench, count) as registry:
        root = bench.repository(repositories.apps(count, registry.host))
        with servers.gitea(bench) as gitea:
            for name in ("ours", "theirs"):
                gitea.create(name, root)
            remotes = [gitea.url("ours"), gitea.url("theirs")]
            yield from latency(bench, registry, remotes, count, "on Gitea")
        remotes = [folder_remote(bench, root), folder_remote(bench, root)]
        yield from latency(bench, registry, remotes, count, "in a local folder")
        yield from memory(bench, registry)
    for clusters in (1, 10):
        yield from page(bench, clusters)
