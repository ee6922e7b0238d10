"""The command line: sets up the tools, runs the groups and hands their figures to the report."""

import argparse
import importlib
import os
import pkgutil
import subprocess
import tempfile
import time
from pathlib import Path

import groups

from harness import report
from harness.bench import Bench, say
from harness.measure import Meter, WrongResult, children_cpu

ROOT = Path(__file__).resolve().parents[2]


def arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures repin beside its peers, and rewrites docs/performance.md.",
        epilog="With --quick, --without-peers or --cpu the figures are only printed.",
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(names)}")
    parser.add_argument("--repin", type=Path, metavar="PATH", help="default: a release build")
    parser.add_argument("--quick", action="store_true", help="use a tenth of each size")
    parser.add_argument("--without-peers", action="store_true", help="time repin alone")
    parser.add_argument("--cpu", action="store_true", help="take CPU time, for a busy machine")
    chosen = parser.parse_args()
    for unknown in set(chosen.groups) - set(names):
        parser.error(f"there is no group `{unknown}`; choose from {', '.join(names)}")
    return chosen


def release_build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", "repin"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/repin"


def sealed(programs: Path, home: Path) -> dict[str, str]:
    """An environment without the user's settings, proxies, logins or caches."""
    environment = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(home)}
    environment["GIT_CONFIG_NOSYSTEM"] = "1"
    (home / ".gitconfig").write_text(
        "[user]\nname = Bench\nemail = bench@example.test\n"
        # Git would pack a large new repository in the background, while others are timed.
        "[gc]\nauto = 0\n"
    )
    return environment


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(groups.__path__)]
    options = arguments(names)
    install = [str(ROOT / "scripts/install-tools"), *([] if options.without_peers else ["--bench"])]
    programs = Path(subprocess.check_output(install, text=True).strip())
    repin = options.repin.resolve() if options.repin else release_build()
    is_published = not (options.quick or options.without_peers or options.cpu)

    failed = []
    for name in options.groups or names:
        module, start = importlib.import_module(f"groups.{name}"), time.monotonic()
        with tempfile.TemporaryDirectory(prefix="repin-bench-") as scratch:
            clock = children_cpu if options.cpu else time.perf_counter
            bench = Bench(
                repin=repin,
                tools=programs.parent,
                corpus=ROOT.parent / "shared/corpus",
                scratch=Path(scratch),
                meter=Meter(sealed(programs, Path(scratch)), clock),
                is_quick=options.quick,
                with_peers=not options.without_peers,
            )
            title = (module.__doc__ or name).splitlines()[0].removesuffix(".")
            group = report.Group(title, report.machine(), [])
            try:
                group.figures.extend(module.figures(bench))
            except WrongResult as error:
                failed.append(name)
                say(f"{name}: {error}")
        print(f"\n{title} (`{name}`, {time.monotonic() - start:.0f} s)\n")
        print(report.table(group.figures), flush=True)
        if is_published and name not in failed:
            report.publish(ROOT, name, group)
    if failed:
        say(f"\nA wrong result ended these groups early: {', '.join(failed)}")
    return 1 if failed else 0
