"""Draws the README's chart, as SVG, from the figures that `compare.py --json` wrote."""

import argparse
import json
from html import escape
from pathlib import Path

from figures import Figures

HEADLINES = {
    "engram_gate/1x4096x4x5120/f16": ("Engram gate", "4096 x 4 x 5120"),
    "softmax/16384x4096/f16": ("softmax", "16384 x 4096"),
    "layer_norm/16384x4096/f16": ("layer norm", "16384 x 4096"),
    "matmul/4096x4096x4096/f16/kn": ("matmul", "4096³, row-major"),
    "attention/4x16x2048x64/f16": ("attention", "4 x 16 x 2048 x 64"),
}

# The bars are labelled, so colour only sets Lanefold apart.
OURS, THEIRS, INK, FAINT = "#0b6bcb", "#a9b1bb", "#1f2328", "#59636e"

WIDTH, TOP, PITCH, GAP = 760, 64, 20, 16
BARS_START, LONGEST_BAR = 310, 370


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style and " " + style}>{escape(words)}</text>'


def times(figures: Figures, name: str) -> dict[str, float]:
    """The µs of Lanefold and of each peer that ran the row."""
    ours = {row["name"]: row.get("us") for row in figures.native["results"]}
    if ours.get(name) is None:
        raise SystemExit(f"error: the figures have no time for {name}")
    contenders = {"Lanefold": ours, **figures.peers}
    return {title: us for title, rows in contenders.items() if (us := rows.get(name))}


def bars(top: int, contenders: dict[str, float]) -> list[str]:
    shapes, fastest = [], min(contenders.values())
    for index, (title, us) in enumerate(contenders.items()):
        y, length = top + index * PITCH, LONGEST_BAR * fastest / us
        fill, weight = (OURS, "600") if index == 0 else (THEIRS, "400")
        shapes += [
            text(BARS_START - 8, y + 12, title, f'text-anchor="end" font-weight="{weight}"'),
            f'<rect x="{BARS_START}" y="{y}" width="{length:.0f}" height="15" fill="{fill}"/>',
            text(BARS_START + length + 6, y + 12, f"{us:,.0f} µs", f'font-weight="{weight}"'),
        ]
    return shapes


def chart(figures: Figures) -> str:
    shapes = [
        text(16, 26, "Speed in f16, as a share of the fastest", 'font-size="16" font-weight="600"'),
        text(16, 45, f"Longer is faster. {figures.native['device']}.", f'fill="{FAINT}"'),
    ]
    top = TOP
    for name, (title, sizes) in HEADLINES.items():
        contenders = times(figures, name)
        shapes += [
            text(16, top + 12, title, 'font-weight="600"'),
            text(16, top + 12 + PITCH, sizes, f'fill="{FAINT}"'),
            *bars(top, contenders),
        ]
        top += max(2, len(contenders)) * PITCH + GAP
    size, font = f'width="{WIDTH}" height="{top}"', 'font-family="sans-serif" font-size="13"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font} fill="{INK}">'
    return "\n".join([start, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--check", action="store_true", help="fail if the chart is out of date")
    args = parser.parse_args()
    svg = chart(Figures(**json.loads(args.figures.read_bytes()))).encode()
    if not args.check:
        args.svg.write_bytes(svg)
    elif args.svg.read_bytes() != svg:
        raise SystemExit(f"error: {args.svg} is not the chart of {args.figures}")


if __name__ == "__main__":
    main()
