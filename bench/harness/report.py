"""Figures as tables, and the page that holds the latest of each."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.chart import chart
from harness.figure import Figure, Target, Unit

HEADINGS = ["Figure", "repin", "Beside", "Which needs", "Ratio", "Target", "Result"]
GENERATED = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


@dataclass
class Group:
    title: str
    machine: str
    figures: list[Figure]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def amount(value: float, unit: Unit) -> str:
    if unit == "s" and value < 1:
        return f"{number(value * 1000)} ms"
    return number(value) if unit == "count" else f"{number(value)} {unit}"


def cells(figure: Figure) -> list[str]:
    target, theirs, margin = figure.target, figure.theirs, figure.margin()
    ratio = wanted = ""
    if theirs is not None:
        is_lead = target.kind == "better" if target else theirs > figure.ours
        ratio = f"{number(figure.ours / theirs)}x as much"
        if is_lead:
            ratio = f"{number(theirs / figure.ours)}x {'faster' if figure.unit == 's' else 'less'}"
    if target and target.kind == "at most":
        wanted = f"at most {amount(target.bound, figure.unit)}"
    elif target:
        wanted = f"{'at least' if target.kind == 'better' else 'at most'} {number(target.bound)}x"
    return [
        figure.name,
        amount(figure.ours, figure.unit),
        figure.peer,
        "" if theirs is None else amount(theirs, figure.unit),
        ratio,
        wanted,
        "" if margin is None else "met" if margin >= 1 else "**missed**",
    ]


def table(figures: list[Figure]) -> str:
    """Markdown, padded so that it also reads well in a terminal."""
    rows = [HEADINGS, *map(cells, figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def load(store: Path) -> dict[str, Group]:
    groups = {}
    for name, group in (json.loads(store.read_text()) if store.exists() else {}).items():
        figures = [
            Figure(**one | {"target": one["target"] and Target(**one["target"])})
            for one in group["figures"]
        ]
        groups[name] = Group(group["title"], group["machine"], figures)
    return groups


def publish(root: Path, name: str, group: Group) -> None:
    """Replaces one group's figures, and writes the page and the chart anew from all of them."""
    store, page = root / "bench/figures.json", root / "docs/performance.md"
    groups = load(store) | {name: group}
    store.write_text(json.dumps({key: asdict(one) for key, one in groups.items()}, indent=1) + "\n")
    figures = [figure for one in groups.values() for figure in one.figures]
    (root / "docs/performance.svg").write_text(chart(figures))
    sections = "\n![How many times faster repin is than each peer](performance.svg)\n\n" + "".join(
        f"### {one.title}\n\n`bench/run {key}`, on {one.machine}.\n\n{table(one.figures)}\n\n"
        for key, one in groups.items()
    )
    page.write_text(GENERATED.sub(lambda _: sections, page.read_text()))
