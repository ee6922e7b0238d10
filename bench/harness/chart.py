"""A bar chart of how many times faster repin is than each peer."""

import math
from html import escape

from harness.figure import Figure

WIDTH, LEFT, RIGHT, TOP, ROW = 900, 470, 60, 50, 22
FONT = 'font-family="sans-serif" font-size="12" fill="#222"'
MET, MISSED = "#2f7d4f", "#c2410c"


def chart(figures: list[Figure]) -> str:
    bars = [
        (figure, figure.theirs / figure.ours, figure.target.bound)
        for figure in figures
        if figure.unit == "s" and figure.theirs and figure.target and figure.target.kind == "better"
    ]
    decades = math.ceil(math.log10(max([10, *(max(lead, bound) for _, lead, bound in bars)])))
    height = TOP + ROW * len(bars) + 10

    def x(times: float) -> int:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * math.log10(max(times, 1)) / decades)

    def text(at: int, y: int, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def line(at: int, top: int, bottom: int, colour: str) -> str:
        return f'<path d="M{at} {top}V{bottom}" stroke="{colour}" stroke-width="1.5"/>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" {FONT}>',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        text(LEFT, 18, "start", "Times faster than the peer. The black mark is the target."),
    ]
    for times in (10**decade for decade in range(decades + 1)):
        parts += [line(x(times), TOP, height, "#ddd"), text(x(times), 42, "middle", f"{times:,}x")]
    for row, (figure, lead, bound) in enumerate(bars):
        y, colour = TOP + ROW * row, MET if lead >= bound else MISSED
        parts += [
            text(LEFT - 8, y + 15, "end", f"{figure.name}, beside {figure.peer}".replace("`", "")),
            f'<rect x="{LEFT}" y="{y + 4}" width="{x(lead) - LEFT}" height="14" fill="{colour}"/>',
            line(x(bound), y + 1, y + 21, "#000"),
            text(x(max(lead, bound)) + 6, y + 15, "start", f"{lead:,.{int(lead < 10)}f}x"),
        ]
    return "\n".join([*parts, "</svg>\n"])
