"""Draw the README's chart: `python benchmarks/chart.py < docs/bench.json > docs/bench.svg`.

The input is the output of `sse-events bench --json`.
"""

import json
import sys
from html import escape
from itertools import groupby
from operator import itemgetter

WIDTH, LEFT, LONGEST_BAR, BAR = 760, 200, 330, 15
BLUE, PALE_BLUE, GREY = "#0b62d6", "#8fb8ee", "#9aa0a6"
PARSER_COLOURS = {"Stream.events (native)": BLUE, "AsyncStream.events (native)": PALE_BLUE}


def text(x, y, content, attributes=""):
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(content)}</text>'


def races(report, suite):
    """Each workload's results that have a ratio."""
    results = report["suites"].get(suite, {}).get("results", [])
    timed = (result for result in results if result["ratio"])
    return [(name, list(race)) for name, race in groupby(timed, itemgetter("workload"))]


# These two yield each workload with its bars: a label, a ratio and a colour.


def live_bars(report):
    for workload, race in races(report, "live-full") or races(report, "live"):
        if workload.endswith(", live"):
            shown = (r for r in race if r["contender"] != "bare read")
            pairs = map(itemgetter("contender", "ratio"), shown)
            bars = [(name, ratio, BLUE if "install()" in name else GREY) for name, ratio in pairs]
            yield workload.removesuffix(", live"), bars


def parser_bars(report):
    for workload, race in races(report, "parsers"):
        peer = max((result for result in race if result["peer"]), key=itemgetter("ratio"))
        shown = [*(result for result in race if result["contender"] in PARSER_COLOURS), peer]
        pairs = map(itemgetter("contender", "ratio"), shown)
        yield workload, [(n.split()[0], ratio, PARSER_COLOURS.get(n, GREY)) for n, ratio in pairs]


def draw(report):
    panels = {
        "Events for a second of CPU, on 40 live streams over TLS": dict(live_bars(report)),
        "Speed against the fastest other Python parser": dict(parser_bars(report)),
    }
    shapes, y = [], 0
    for title, workloads in filter(itemgetter(1), panels.items()):
        scale = LONGEST_BAR / max(ratio for bars in workloads.values() for _, ratio, _ in bars)
        shapes += [
            text(16, y + 26, title, 'font-weight="bold"'),
            text(16, y + 44, "{python}, {system}, {processor}".format_map(report["machine"])),
        ]
        y += 64
        for workload, bars in workloads.items():
            shapes.append(text(LEFT - 10, y + 12, workload, 'text-anchor="end"'))
            for label, ratio, fill in bars:
                size = f'width="{ratio * scale:.0f}" height="{BAR - 2}"'
                shapes += [
                    f'<rect x="{LEFT}" y="{y}" {size} fill="{fill}"/>',
                    text(LEFT + ratio * scale + 6, y + 11, f"{ratio:.1f}x {label}"),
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
