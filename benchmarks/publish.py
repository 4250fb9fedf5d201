"""Take the figures of docs/performance.md: `python benchmarks/publish.py RECORDINGS`.

Rewrites that page's tables, docs/bench.json and docs/bench.svg, in about half an hour. Progress
goes to standard error. It needs Linux, nginx, and the extras [real] and [load].
"""

import argparse
import json
import re
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from time import monotonic

import chart
import live_libraries

from sse_events.bench import SUITES, _captures, _live, _sockets
from sse_events.bench._race import MIN_ROUNDS, Result
from sse_events.bench._report import report
from sse_events.cli._bench import capture_suites, find_captures

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"
SCRIPTS = ["gateway_load"]
# The README quotes these. A machine's speed drifts, so each is run several times, minutes apart.
HEADLINES, RUNS = ["live-full", "parsers"], 3

CALLS = {
    "async openai create()": "Async openai, `create(stream=True)`",
    "async openai stream()": "Async openai, `chat.completions.stream()`",
    "async anthropic stream()": "Async anthropic, `messages.stream()`",
    "sync openai create()": "Sync openai, `create(stream=True)`",
    "sync anthropic stream()": "Sync anthropic, `messages.stream()`",
    "async Responses create()": "Async openai, `responses.create(stream=True)`",
    "async Responses stream()": "Async openai, `responses.stream()`",
}

# A row for each recording would be most of bench.json.
ONLY_SUMMARY = ["long-captures", "relay-captures", "answer-captures"]
# On the page, each table follows a comment that names its method of `Tables`.
TABLE = re.compile(r"(<!-- table: (\w+) -->\n)(?:\|.*\n)*")


def show(line):
    print(line, file=sys.stderr, flush=True)


def live(suite):
    """Each figure is the median of several turns. But only the headline has time for that, live."""

    def sized(race):
        is_headline = race.workload.rpartition(", ")[0] in _live.HEADLINE_CALLS
        repeated = {_live.PLAIN, _live.INSTALL} if is_headline else set()
        once = race.contenders.keys() - repeated if race.gap else ()
        return replace(race, rounds=MIN_ROUNDS, once=once)

    return replace(suite, seconds=2, races=lambda: map(sized, suite.races()))


def suites(recordings):
    """The suites that the page needs, by their names, sized so that the whole run is short."""
    with chdir(recordings):
        every = dict(find_captures("."))
    long = {name: frames for name, frames in every.items() if len(frames) >= _captures.LONG}
    [on_long] = capture_suites(long, ["captures"])
    on_every = capture_suites(every, ["relay-captures", "answer-captures"])
    seconds = {"parsers": 1.5, "sockets": 0.5, "streams": 1}
    found = [
        *map(live, (_live.FULL_SUITE, live_libraries.SUITE)),
        *(replace(each, seconds=seconds[each.name]) for each in SUITES if each.name in seconds),
        replace(on_long, name="long-captures", seconds=0.2),
        *(replace(each, seconds=0.05) for each in on_every),
    ]
    return {suite.name: suite for suite in found}


def median_of(suite, runs):
    """Each workload's results, from the run in which our first contender has its median ratio."""

    def ratio(results):
        return next(result.ratio or 0 for result in results if not result.peer)

    results = []
    for workload in dict.fromkeys(row["workload"] for row in runs[0]["results"]):
        races = [[Result(**r) for r in run["results"] if r["workload"] == workload] for run in runs]
        middle = median_low(map(ratio, races))
        results += next(race for race in races if ratio(race) == middle)
    rows = [result._asdict() for result in results]
    return runs[0] | {"results": rows, "summary": suite.summarize(results)}


def run_script(name):
    """The lines that it prints. It may exit with 1 for a missed target, which they then say."""
    done = subprocess.run([sys.executable, HERE / f"{name}.py"], stdout=subprocess.PIPE, text=True)
    show(f"\n[{name}], exit status {done.returncode}\n{done.stdout}")
    return done.stdout.splitlines()


def table(head, rows):
    rule = "|" + "---|" * len(head)
    head, *rows = (f"| {' | '.join(row)} |" for row in (head, *rows))
    return "\n".join([head, rule, *rows, ""])


class Tables:
    """The page's tables, from a report. A figure that it lacks is a dash."""

    def __init__(self, run):
        self.run = run

    def rows(self, suite, part, **labels):
        rows = self.run["suites"].get(suite, {}).get(part, [])
        return [row for row in rows if row.items() >= labels.items()]

    def ratio(self, suite, key, part="summary", **labels):
        rows = self.rows(suite, part, **labels)
        return f"{rows[0][key]:.1f}x" if rows and rows[0][key] else "-"

    def speed(self, suite, workload, contender):
        return self.ratio(suite, "ratio", "results", workload=workload, contender=contender)

    def cpu(self, suite, workload, contender):
        match self.rows(suite, "results", workload=workload, contender=contender):
            case [{"ns_per_event": float(ns), "ratio": float(ratio), "peer": is_peer}]:
                time = f"{ns / 1000:,.{0 if ns >= 10_000 else 1}f}"
                return time if is_peer else f"{time} ({ratio:.1f}x)"
        return "-"

    def machine(self):
        machine, versions = self.run["machine"], self.run["versions"]
        sdks = ", ".join(f"{name} {versions.get(name)}" for name in ("openai", "anthropic"))
        cores = "{processor}, {cpus} cores, {system}".format_map(machine)
        return table(["Machine", "Python", "SDKs"], [[cores, machine["python"], sdks]])

    def calls(self, pace):
        contenders = _live.PLAIN, _live.INSTALL, _live.ON_AIOHTTP, _live.ON_PYQWEST
        rows = [
            [label, *(self.cpu("live-full", f"{call}, {pace}", each) for each in contenders)]
            for call, label in CALLS.items()
        ]
        return table(["Call", "Plain SDK", "`install()`", "On aiohttp", "On pyqwest"], rows)

    def live(self):
        return self.calls(_live.LIVE)

    def at_once(self):
        return self.calls(_live.AT_ONCE)

    def without_an_sdk(self):
        rows = [
            [label, *(self.cpu("live-full", f"{call}, {p}", contender) for p in _live.paces())]
            for label, call, contender in (
                ("`AsyncAnswerStream`", "async openai create()", _live.ANSWER),
                ("A bare asyncio read", "async openai create()", _live.BARE),
                ("`AnswerStream`", "sync openai create()", _live.ANSWER),
                ("A bare blocking read", "sync openai create()", _live.BARE),
            )
        ]
        return table(["Reader", "Live", "At once"], rows)

    def libraries(self):
        columns = [(pace, each) for pace in _live.paces() for each in (_live.PLAIN, _live.INSTALL)]
        rows = [
            [name, *(self.cpu("live-libraries", f"{name}, {p}", each) for p, each in columns)]
            for name in ("LangChain", "google-genai", "MCP client")
        ]
        return table(["Library", "Live", "with `install()`", "At once", "with `install()`"], rows)

    def sockets(self):
        def cell(client):
            return self.ratio("sockets", "speed_vs_library", client=client)

        rows = [
            [client, library, cell(f"{client}, chunked"), cell(f"{client}, unchunked")]
            for client, (library, _) in _sockets.CLIENTS.items()
        ]
        return table(["Client", "Its usual library", "Chunked", "Not chunked"], rows)

    def parsers(self):
        keys = "geometric_mean", "worst", "large_frames"
        rows = [
            [
                label,
                *(self.ratio("parsers", key, contender=name) for key in keys),
                self.ratio("long-captures", "geometric_mean", contender=name),
            ]
            for label, name in (
                ("`Stream.events()`", "Stream.events (native)"),
                ("`AsyncStream.events()`", "AsyncStream.events (native)"),
                ("`feed`", "feed (native)"),
                ("`Stream.events()`, pure", "Stream.events (pure)"),
            )
        ]
        return table(["Call", "Mean", "Worst", "4 MiB frames", "Long recordings"], rows)

    def drop_ins(self):
        rows = [
            [f"{host}, `{call}`", self.speed("streams", f"{host}, a frame a read", contender)]
            for host, call, contender in (
                ("httpx-sse", "install", "install (native)"),
                ("httpx2", "install", "install (native)"),
                ("openai SDK, Chat", "accelerate", "accelerated (native)"),
                ("openai SDK, Responses", "accelerate", "accelerated (native)"),
                ("anthropic SDK, Messages", "accelerate", "accelerated (native)"),
            )
        ]
        return table(["Library", "Speed"], rows)

    def on_recordings(self, suite, **labels):
        """By total time: on the long recordings, and on all."""
        lengths = "150+ events", "all"
        return [self.ratio(suite, "total_time", captures=each, **labels) for each in lengths]

    def answers(self):
        peers = "openai stream=True", "openai .stream()", "anthropic stream=True"
        rows = [
            [
                "{} `{}`".format(*peer.split()),
                *self.on_recordings("answer-captures", group="in memory", against=peer),
            ]
            for peer in peers
        ]
        return table(["Against", "Long recordings", "All"], rows)

    def relays(self):
        rows = [
            [f"`{name}`", *self.on_recordings("relay-captures", contender=name)]
            for name in ("ChatToResponses", "ResponsesToChat", "Passthrough")
        ]
        return table(["Relay", "Long recordings", "All"], rows)

    def gateway(self):
        output = "\n".join(self.run["scripts"].get("gateway_load", []))
        proxies = ["converted", "transparent", "codex-relay", "nginx"]
        rows = []
        for load, lines in re.findall(r"CPU for (.*) \(target.*((?:\n  .*)+)", output):
            costs = {name: float(cost) for name, cost, *_ in map(str.split, lines.splitlines()[1:])}
            cells = (f"{costs[name]:,.{0 if costs[name] >= 10 else 1}f}" for name in proxies)
            rows.append([load[0].upper() + load[1:], *cells])
        return table(["For", "Converted", "Transparent", *proxies[2:]], rows)

    def gateway_memory(self):
        output = "\n".join(self.run["scripts"].get("gateway_load", []))
        rows = re.findall(r"(?m)^  (\w+) +([\d.]+) KiB", output)
        return table(["Route", "KiB"], [[name.title(), size] for name, size in rows])

    def fill(self, page):
        return TABLE.sub(lambda match: match[1] + getattr(self, match[2])(), page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", help="a folder of *.sse files")
    parser.add_argument(
        "--only",
        nargs="*",
        metavar="NAME",
        help="run only these suites or scripts, and keep the other figures in bench.json",
    )
    args = parser.parse_args()
    known = suites(args.recordings)
    names = [*known, *SCRIPTS]
    chosen = names if args.only is None else args.only
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no {min(unknown)!r}: choose from {', '.join(names)}")

    path = DOCS / "bench.json"
    run = {"machine": {}, "versions": {}, "suites": {}, "scripts": {}}
    if args.only is not None:
        run |= json.loads(path.read_bytes())
    earlier = {name: [] for name in HEADLINES if name in chosen}
    for name in [*chosen, *[*earlier] * (RUNS - 1)]:
        started = monotonic()
        if name in SCRIPTS:
            run["scripts"][name] = run_script(name)
        else:
            part = report([known[name]], None, show)
            if name in earlier:
                earlier[name].append(part["suites"][name])
                part["suites"][name] = median_of(known[name], earlier[name])
            if name in ONLY_SUMMARY:
                part["suites"][name]["results"] = []
            for key, values in part.items():
                run[key] |= values
        path.write_text(json.dumps(run, indent=2) + "\n", "utf-8")  # A later failure loses nothing.
        show(f"{name} took {monotonic() - started:.0f} s")
    (DOCS / "bench.svg").write_text(chart.draw(run), "utf-8")
    page = DOCS / "performance.md"
    page.write_text(Tables(run).fill(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
