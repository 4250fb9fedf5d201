from types import SimpleNamespace

import pytest

from sse_events import bench
from sse_events.bench._race import results_of
from sse_events.bench._summary import has_headlines, summary


def rows(race, seconds, failures=()):
    return [result._asdict() for result in results_of(race, seconds, dict(failures))]


def encode_summary(*races, missing=()):
    """Each race is the seconds of each contender, or why it has none."""
    results = []
    for number, times in enumerate(races):
        peers = times.keys() - {"encode"}
        race = SimpleNamespace(
            workload=str(number), chunks=[b"x"], events=1, contenders=times, peers=peers
        )
        failures = {name: time for name, time in times.items() if isinstance(time, str)}
        results += rows(race, {n: t for n, t in times.items() if n not in failures}, failures)
    lines = summary({"encode": {"results": results, "skipped": None}}, list(missing))
    return [" ".join(line.split()) for line in lines]


def test_a_line_has_the_mean_the_worst_and_each_peer_that_was_the_fastest():
    lines = encode_summary({"encode": 1, "a": 2, "b": 5, "c": 9}, {"encode": 1, "b": 8, "c": 9})
    assert "encode 4.0x 2.0x a, b" in lines
    assert lines[-1] == "No peer was missing."


def test_a_failure_of_ours_is_not_averaged_away():
    lines = encode_summary({"encode": 1, "a": 2}, {"encode": "misread the stream", "a": 2})
    assert "encode failed" in lines
    assert "Out of some races: encode (misread the stream)." in lines


def test_a_missing_peer_is_named_and_gives_no_ratio():
    lines = encode_summary({"encode": 1}, missing=["fastapi"])
    assert "encode no peer to race" in lines
    assert "Not installed: fastapi." in lines


@pytest.mark.slow
def test_every_default_suite_has_a_line_and_all_fit_one_screen():
    suites = {}
    for suite in bench.SUITES:
        if suite.default:
            times = [rows(race, dict.fromkeys(race.contenders, 1)) for race in suite.races()]
            suites[suite.name] = {"results": [row for r in times for row in r], "skipped": None}
            assert has_headlines(suite.name)
            assert any("1.0x" in line for line in summary({suite.name: suites[suite.name]}, []))
    lines = list(summary(suites, []))
    assert len(lines) <= 22
    assert max(map(len, lines)) <= 80
