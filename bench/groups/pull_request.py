"""From a clone to a pull request."""

import itertools
from collections.abc import Iterator

from harness import renovate, servers
from harness.bench import Bench, seconds
from harness.figure import Figure, at_most, better
from harness.measure import Job, expect
from inputs import repositories
from inputs.images import NEW


def expect_one_pull_request(gitea: servers.Gitea, name: str, count: int) -> None:
    expect("pull requests", len(gitea.api(f"repos/ci/{name}/pulls")), 1)
    lines = gitea.fetch(f"repos/ci/{name}/pulls/1.diff").decode().splitlines()
    expect("updated lines", sum(line.startswith("+") and NEW in line for line in lines), count)


def figures(bench: Bench) -> Iterator[Figure]:
    count = bench.size(200)
    with servers.registry(bench, count) as registry, servers.gitea(bench) as gitea:
        root = bench.repository(repositories.apps(count, registry.host))
        work, names, created = bench.folder(), (f"r{n}" for n in itertools.count()), []

        def create() -> None:
            created.append(next(names))
            gitea.create(created[-1], root)
            (work / "name").write_text(created[-1])

        script = 'read -r name <name; git clone -q "$1/$name.git" && "$0" -C "$name" update --pr'
        job = Job(
            ["sh", "-c", script, bench.repin, gitea.url("").removesuffix("/.git")],
            work,
            lambda _: expect_one_pull_request(gitea, created[-1], count),
            runs=3,
            prepare=create,
        )
        gitea.create("peer", root)
        settings = {"platform": "gitea", "endpoint": f"http://{gitea.host}/", "token": gitea.token}
        peer = renovate.job(
            bench,
            bench.folder(),
            {**settings, "repositories": ["ci/peer"]},
            lambda _: expect_one_pull_request(gitea, "peer", count),
        )
        ours, (theirs,) = bench.race(job, peer)
        name = f"{count} updates as one pull request"
        yield Figure(name, "s", ours.seconds, "Renovate", seconds(theirs), better(20))

        before = registry.requests()
        commands = bench.git_commands(job)
        for verb in ("fetch", "push"):
            expect(f"whether Git's trace shows a {verb}", verb in commands, True)
            yield Figure(f"Runs of `git {verb}`", "count", commands.count(verb), target=at_most(1))
        yield Figure("Registry requests, with the links", "count", registry.requests() - before)
