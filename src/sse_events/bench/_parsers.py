"""Our ways to read events, on both backends, against the other Python parsers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import geometric_mean

from . import _readers
from ._race import Race, Result, Row, Suite
from ._workloads import LARGE, Workload, built_in


def races(workloads: Iterable[Workload]) -> Iterator[Race]:
    ours, peers = _readers.ours(*_readers.CALLS), _readers.peers()
    for name, chunks, events in workloads:
        contenders = {**ours, **peers, "floor": _readers.floor(events)}
        yield Race(name, chunks, len(events), contenders, events.__eq__, peers)


def summarize(results: list[Result]) -> list[Row]:
    """Our ratios: the mean and the worst over the small events, and that on the large ones."""
    rows: list[Row] = []
    for name in dict.fromkeys(result.contender for result in results if not result.peer):
        ratios = {r.workload: r.ratio for r in results if r.contender == name}
        large = {"large_frames": ratios.pop(LARGE)} if LARGE in ratios else {}
        small = [ratio for ratio in ratios.values() if ratio]
        if small and len(small) == len(ratios):  # Leaving a workload out would flatter the mean.
            mean = geometric_mean(small)
            rows.append({"contender": name, "geometric_mean": mean, "worst": min(small), **large})
    return rows


SUITE = Suite("parsers", lambda: races(built_in()), 2.0, list(_readers.PEERS), summarize)


def on_captures(workloads: Iterable[Workload]) -> Suite:
    return replace(SUITE, name="captures", races=lambda: races(workloads))
