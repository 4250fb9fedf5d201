"""The one screen that ends a run: how fast each of our calls is, and against whom."""

import re
from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from textwrap import wrap
from typing import Any

from .._backend import BACKEND

_WIDTH, _LEFT = 80, 50  # Of a line, and of the part before its peers.

# A line has a title, which may quote a group of its pattern. It sums up each result whose
# "contender: workload" the pattern matches.
_LIVE = [(r"install(), \1", r"install\(\): (.*), live")]
_PARSERS = [
    ("Stream.events, 4 MiB events", rf"Stream.events \({BACKEND}\): 4 MiB .*"),
    ("Stream.events, in memory", rf"Stream.events \({BACKEND}\): .*"),
]
_STREAMS = [("Drop-ins, in memory", r"(drop-in|install|accelerated) .*")]
_RELAYS = [("Converters", r"(ChatToResponses|ResponsesToChat): .*"), ("Passthrough", "Pass.*")]
_ANSWERS = [("AnswerStream", "AnswerStream: .*")]
_HEADLINES = {
    "live": _LIVE,
    "parsers": _PARSERS,
    "captures": _PARSERS,
    "sockets": [("open_stream, over a socket", "open_stream: .*")],
    "streams": _STREAMS,
    "sdk-captures": _STREAMS,
    "relays": _RELAYS,
    "relay-captures": _RELAYS,
    "answers": _ANSWERS,
    "answer-captures": _ANSWERS,
    "encode": [("encode", "encode: .*")],
    "live-captures": [(r"install(), \1", r"install\(\): .*, (live|at once)")],
}


def has_headlines(suite: str) -> bool:
    return suite in _HEADLINES


def summary(suites: Mapping[str, Any], missing: list[str]) -> Iterator[str]:
    """`suites` is that part of the JSON report, and `missing` what is not installed."""
    lines = [line for name, suite in suites.items() for line in _lines(name, suite["results"])]
    if lines:
        yield ""
        yield f"{f'Times as fast ({BACKEND} backend)':<36}  mean worst  against the fastest peer"
        yield from lines
    failed = dict.fromkeys(
        f"{row['contender']} ({row['failure'].partition(':')[0]})"
        for suite in suites.values()
        for row in suite["results"]
        if row["failure"]
    )
    skipped = [f"{name} {suite['skipped']}" for name, suite in suites.items() if suite["skipped"]]
    notes = {"Out of some races": [*failed], "Skipped": skipped, "Not installed": missing}
    yield ""
    for title, names in notes.items():
        if names:
            yield from wrap(f"{title}: {', '.join(names)}.", _WIDTH, break_on_hyphens=False)
    yield "To race them all: pip install 'sse-events[bench]'" if missing else "No peer was missing."


def _lines(suite: str, results: list[dict[str, Any]]) -> Iterator[str]:
    fastest = {row["workload"]: row for row in results if row["peer"] and row["ratio"] == 1}
    titles: dict[str, list[dict[str, Any]]] = {}
    for row in results:
        for title, pattern in _HEADLINES.get(suite, ()):
            if match := re.fullmatch(pattern, "{contender}: {workload}".format_map(row)):
                titles.setdefault(match.expand(title), []).append(row)
                break
    for title, rows in titles.items():
        if any(row["failure"] for row in rows):  # A mean of the rest would flatter us.
            yield f"{title:<{_LEFT}}failed"
        elif timed := [row for row in rows if row["ratio"]]:
            ratios = [row["ratio"] for row in timed]
            figures = f"{title:<36}{geometric_mean(ratios):5.1f}x{min(ratios):5.1f}x  "
            names = ", ".join(sorted({fastest[row["workload"]]["contender"] for row in timed}))
            first, *rest = wrap(names, _WIDTH - _LEFT, break_on_hyphens=False)
            yield from (figures + first, *(" " * _LEFT + line for line in rest))
        else:
            yield f"{title:<{_LEFT}}no peer to race"
