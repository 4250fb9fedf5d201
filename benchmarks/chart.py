"""Draw the README's chart: `python benchmarks/chart.py < docs/bench.json > docs/bench.svg`.

The input is the output of `sse-events bench --json`.
"""

import json
import sys
from html import escape
from itertools import groupby
from operator import itemgetter

WIDTH, LEFT, LONGEST_BAR, TOP, BAR = 760, 200, 330, 64, 15
COLOURS = {"Stream.events (native)": "#0b62d6", "AsyncStream.events (native)": "#8fb8ee"}
PEER_COLOUR = "#9aa0a6"


def text(x, y, content, attributes=""):
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(content)}</text>'


def draw(report):
    results = [result for result in report["suites"]["parsers"]["results"] if result["ratio"]]
    scale = LONGEST_BAR / max(r["ratio"] for r in results if r["contender"] in COLOURS)
    shapes = [
        text(16, 26, "Speed against the fastest other Python parser", 'font-weight="bold"'),
        text(16, 44, "{python}, {system}, {processor}".format_map(report["machine"])),
    ]
    y = TOP
    for workload, group in groupby(results, itemgetter("workload")):
        race = list(group)
        peer = max((result for result in race if result["peer"]), key=itemgetter("ratio"))
        shapes.append(text(LEFT - 10, y + 12, workload, 'text-anchor="end"'))
        for result in [*(each for each in race if each["contender"] in COLOURS), peer]:
            name, width = result["contender"], result["ratio"] * scale
            fill = COLOURS.get(name, PEER_COLOUR)
            shapes += [
                f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="{BAR - 2}" fill="{fill}"/>',
                text(LEFT + width + 6, y + 11, f"{result['ratio']:.1f}x {name.split()[0]}"),
            ]
            y += BAR
        y += BAR
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}"'
            ' font-family="sans-serif" font-size="12" fill="#202124">',
            f'<rect width="{WIDTH}" height="{y}" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    sys.stdout.write(draw(json.load(sys.stdin)))
