import json
import time
from contextlib import nullcontext
from dataclasses import replace

import pytest

from sse_events.bench import _live, _live_readers
from sse_events.bench._live_race import LiveContender, LiveRace, run
from sse_events.bench._llm_workloads import built_in
from sse_events.bench._tls_server import chunked
from sse_events.cli import main
from sse_events.clients import uninstall

pytestmark = pytest.mark.slow

CHUNKS = [b"data: %d\n\n" % number for number in range(5)]
BARE = LiveContender(_live_readers.asocket, _live_readers.abare, b"".join(chunked(CHUNKS)))


@pytest.fixture(autouse=True)
def small(monkeypatch):
    for name, value in ("STREAMS", 3), ("LIVE_DELTAS", 4), ("AT_ONCE_DELTAS", 20), ("RATE", 20):
        monkeypatch.setattr(_live, name, value)


def race(gap=0, **contenders):
    results = run(LiveRace("w", CHUNKS, contenders, [], streams=3, gap=gap, rounds=1), 0)
    return {result.contender: result for result in results}


def test_every_contender_reads_its_streams_and_leaves_nothing_installed():
    races = _live.FULL_SUITE.races()
    results = [result for race in races for result in run(replace(race, rounds=1), 0)]
    assert len({result.workload for result in results}) == 2 * len(_live.CALLS)
    assert {_live.ON_AIOHTTP, _live.ON_PYQWEST, _live.BARE} < {r.contender for r in results}
    assert [result for result in results if not result.ratio] == []
    assert uninstall() == []


def test_the_default_run_has_the_headline_calls_with_and_without_install():
    assert {race.workload: list(race.contenders) for race in _live.SUITE.races()} == {
        f"{call}, {pace}": [_live.PLAIN, _live.INSTALL]
        for call in _live.HEADLINE_CALLS
        for pace in _live.paces()
    }


def test_the_server_paces_its_chunks_and_waiting_is_not_counted():
    start = time.perf_counter()
    result = race(gap=0.25, bare=BARE)["bare"]
    assert time.perf_counter() - start > 0.9
    assert result.ns_per_event * 3 * len(CHUNKS) < 0.2e9


def test_a_read_is_counted_and_making_its_client_is_not():
    def spin(_):
        end = time.thread_time() + 0.05
        while time.thread_time() < end:
            pass

    results = race(
        connecting=LiveContender(lambda server: nullcontext(spin(server)), lambda _: None, None),
        reading=LiveContender(nullcontext, spin, None),
    )
    seconds = {name: each.ns_per_event * len(CHUNKS) / 1e9 for name, each in results.items()}
    assert seconds["connecting"] < 0.01 < 0.05 <= seconds["reading"]


def test_one_stream_that_is_wrong_or_raises_puts_its_contender_out_and_no_other():
    def last_is(odd):
        calls = iter([*[str] * 5, odd])
        return LiveContender(nullcontext, lambda _: next(calls)("a"), "a")

    results = race(wrong=last_is(str.upper), broken=last_is(int), right=BARE)
    assert [result.failure for result in results.values()] == [
        "misread the stream",
        "raised ValueError",
        None,
    ]


def test_whole_captures_that_last_a_second_are_raced(tmp_path, capsys):
    def bench(**captures):
        for name, chunks in captures.items():
            (tmp_path / f"{name}.sse").write_bytes(b"".join(chunks))
        main(["bench", "--json", "--seconds", "0", "--suite", "live-captures", str(tmp_path)])
        return capsys.readouterr()

    long = built_in("responses", "text", 20).chunks
    assert "no capture is" in bench(cut=long[:-1], short=built_in("chat", "text", 3).chunks).err
    results = json.loads(bench(long=long).out)["suites"]["live-captures"]["results"]
    assert all(result["ratio"] for result in results)
    workloads = {result["workload"] for result in results}
    assert workloads == {f"{tmp_path / 'long.sse'}, {pace}" for pace in ("live", "at once")}
