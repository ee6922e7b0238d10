"""Reading history."""

from collections.abc import Iterator
from pathlib import Path

from harness import results
from harness.bench import Bench, seconds
from harness.figure import Figure, at_most, within
from harness.measure import Job, prints
from inputs import images, repositories
from inputs.images import NEW, OLD

PINS = 200


def long_history(bench: Bench, commits: int) -> Path:
    """No commit moves a pin, so the walk cannot end early. One in 25 edits a file that holds one."""
    names = [images.name(index) for index in range(PINS)]
    files = repositories.apps(PINS)
    files |= {"new.json": images.snapshot(names), "same.json": images.snapshot(names, (OLD,))}
    root, stream = bench.repository(files), []
    for number in range(1, commits):
        path, text = f"notes/{number % 30}/{number % 29}.md", f"# Revision {number}\n"
        if number % 25 == 0:
            path = f"apps/app{number // 25 * 2 % PINS}/deployment.yaml"
            text = files[path] + text
        parent = "from refs/heads/main^0\n" if number == 1 else ""
        stream.append(
            f"commit refs/heads/main\ncommitter Bench <bench@example.test> now\n"
            f"data <<END\nRevise {path}\nEND\n{parent}"
            f"M 644 inline {path}\ndata {len(text)}\n{text}\n"
        )
    bench.call("git", "fast-import", "--date-format=now", cwd=root, text="".join(stream))
    bench.call("git", "reset", "-q", "--hard", cwd=root)
    return root


def figures(bench: Bench) -> Iterator[Figure]:
    commits = bench.size(50_000)
    root = long_history(bench, commits)

    def plan(snapshot: str, changes: int) -> Job:
        command = [str(bench.repin), "plan", "--tags", snapshot, "-o", "json"]
        return Job(command, root, results.changes(changes, NEW), runs=3)

    log = Job(["git", "log", "--raw"], root, prints("\nAuthor: ", commits), runs=3, is_peer=True)
    ours, (theirs,) = bench.race(plan("new.json", PINS), log)
    name = f"`plan`, {PINS} pins and {commits:,} commits"
    yield Figure(name, "s", ours.seconds, "`git log --raw`", seconds(theirs), within(1.5))
    for name, job, walks in (
        ("Walks for all the pins", plan("new.json", PINS), 1),
        ("Walks when nothing would change", plan("same.json", 0), 0),
    ):
        yield Figure(name, "count", bench.git_commands(job).count("log"), target=at_most(walks))
