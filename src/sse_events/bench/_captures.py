"""Suites that race on a user's LLM captures, and sum them up by length."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, product
from statistics import geometric_mean

from ._race import Race, Result, Row, Suite

LONG = 150  # From this many events on, a stream's deltas outweigh its start and its end.


def suite(
    name: str,
    races: Callable[[], Iterable[Race]],
    packages: Sequence[str],
    group: Callable[[str], str] | None = None,
) -> Suite:
    """`group` names the group of a workload, if there are several to sum up apart."""
    events: dict[str, int] = {}

    def counted() -> Iterator[Race]:
        for race in races():
            events[race.workload] = race.events
            yield race

    def summarize_groups(results: list[Result]) -> list[Row]:
        if group is None:
            return summarize(results, events)
        groups = groupby(results, lambda result: group(result.workload))
        return [{"group": key, **row} for key, each in groups for row in summarize([*each], events)]

    return Suite(name, counted, 0.2, packages, summarize_groups)


def summarize(results: list[Result], events: Mapping[str, int]) -> list[Row]:
    """Each of ours against each peer: on the long captures, and on all."""
    matches: defaultdict[tuple[str, str], list[tuple[Result, Result]]] = defaultdict(list)
    for _, race in groupby(results, lambda result: result.workload):
        for ours, peer in product(list(race), repeat=2):
            if peer.peer and not ours.peer:
                matches[ours.contender, peer.contender].append((ours, peer))
    rows: list[Row] = []
    for (name, against), pairs in matches.items():
        for label, least in (f"{LONG}+ events", LONG), ("all", 0):
            chosen = [pair for pair in pairs if events[pair[0].workload] >= least]
            times = [
                (ours.ns_per_event * count, peer.ns_per_event * count)
                for ours, peer in chosen
                if ours.ns_per_event and peer.ns_per_event and (count := events[ours.workload])
            ]
            if times:
                ratios = [theirs / own for own, theirs in times]
                own, theirs = map(sum, zip(*times, strict=True))
                row: Row = {"contender": name, "against": against, "captures": label}
                row |= {"timed": f"{len(times)} of {len(chosen)}", "total_time": theirs / own}
                rows.append(row | {"geometric_mean": geometric_mean(ratios), "worst": min(ratios)})
    return rows
