"""Servers on loopback, each stopped when its `with` block ends."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inputs import images

from harness.bench import Bench
from harness.measure import WrongResult

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def wait_until(what: str, is_so: Callable[[], bool], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        if time.monotonic() > deadline:
            raise WrongResult(f"waited {seconds} s in vain for {what}")
        time.sleep(0.02)


def answers(url: str) -> bool:
    try:
        with DIRECT.open(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def serving(bench: Bench, command: Sequence[str | Path], ready_url: str) -> Iterator[Path]:
    """Runs a server, and gives the file that holds its output."""
    log = bench.folder() / "log"
    with log.open("wb") as file:
        server = subprocess.Popen(
            command, cwd=log.parent, env=bench.meter.environment, stdout=file, stderr=file
        )
    try:
        wait_until(ready_url, lambda: server.poll() is not None or answers(ready_url))
        if server.poll() is not None:
            raise WrongResult(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
        yield log
    finally:
        server.kill()
        server.wait()


@dataclass(frozen=True)
class Registry:
    host: str
    log: Path
    storage: Path

    def requests(self) -> int:
        """How many it has answered so far."""
        return self.log.read_text().count(" /v2/")


@contextmanager
def registry(bench: Bench, count: int) -> Iterator[Registry]:
    """docker-registry, holding `count` repositories as `inputs.images` describes them."""
    host, folder = free_address(), bench.folder()
    images.seed(folder, count)
    storage = {
        "filesystem": {"rootdirectory": str(folder)},
        "maintenance": {"uploadpurging": {"enabled": False}},
    }
    http = {"addr": host, "secret": "bench"}
    config = {"version": "0.1", "log": {"level": "error"}, "storage": storage, "http": http}
    (folder / "config.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", str(folder / "config.yml")]
    with serving(bench, command, f"http://{host}/v2/") as log:
        yield Registry(host, log, folder)


@contextmanager
def tag_lists(bench: Bench, tags: int, delay: float = 0) -> Iterator[str]:
    """The host of a server that answers every tag list with `tags` tags, after `delay` seconds."""
    host, program = free_address(), Path(__file__).with_name("tag_lists.py")
    listing = bench.folder({"list": json.dumps({"tags": images.tags(tags)})}) / "list"
    with serving(bench, [sys.executable, program, host, listing, str(delay)], f"http://{host}/v2/"):
        yield host


@dataclass(frozen=True)
class Gitea:
    bench: Bench
    host: str
    token: str

    def api(self, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(path, body))

    def fetch(self, path: str, body: object = None) -> bytes:
        request = urllib.request.Request(
            f"http://{self.host}/api/v1/{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"token {self.token}", "Content-Type": "application/json"},
        )
        with DIRECT.open(request) as reply:
            return bytes(reply.read())

    def url(self, name: str) -> str:
        return f"http://ci:{self.token}@{self.host}/ci/{name}.git"

    def create(self, name: str, checkout: Path) -> None:
        """Makes the repository `ci/NAME` from a checkout's main branch."""
        self.api("user/repos", {"name": name, "private": True, "default_branch": "main"})
        self.bench.call("git", "push", "-q", self.url(name), "main", cwd=checkout)
        wait_until("Gitea to take in a push", lambda: not self.api(f"repos/ci/{name}")["empty"])


@contextmanager
def gitea(bench: Bench) -> Iterator[Gitea]:
    host = free_address()
    with tempfile.TemporaryDirectory(prefix="repin-bench-") as home:
        settings = Path(home, "custom/conf/app.ini")
        settings.parent.mkdir(parents=True)
        settings.write_text(
            f"[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={host.split(':')[1]}\n"
            f"ROOT_URL=http://{host}/\nOFFLINE_MODE=true\nDISABLE_SSH=true\n"
            "[database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n"
            f"[git]\nPATH={shutil.which('git')}\n[cron.update_checker]\nENABLED=false\n"
        )
        program = [
            "env",
            "-C",
            home,
            f"HOME={home}",
            f"GITEA_WORK_DIR={home}",
            "USER=bench",
            "./gitea",
        ]
        # Its user may not be able to reach the installed program, as in root's home.
        bench.call("sh", "-c", 'cp "$(command -v gitea)" "$0"', home)
        if os.geteuid() == 0:  # Gitea refuses to run as root.
            bench.call("chown", "-R", "nobody", home)
            program = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *program]

        def administer(words: str) -> str:
            return bench.call(*program, *words.split())

        administer("migrate")
        administer(
            "admin user create --username ci --random-password --email ci@example.test"
            " --must-change-password=false"
        )
        token = administer("admin user generate-access-token --username ci --scopes all --raw")
        with serving(bench, [*program, "web"], f"http://{host}/api/healthz"):
            yield Gitea(bench, host, token.split()[-1])
