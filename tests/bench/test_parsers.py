import pytest

from sse_events import Assembler
from sse_events.bench import _parsers, _scaling
from sse_events.bench._race import Result, run
from sse_events.bench._workloads import LARGE, built_in, captured, chat_events, write
from tests import reference

WORKLOADS = {workload.name: workload for workload in built_in()}


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.slow
def test_every_contender_reads_a_built_in_workload_as_the_reference_does(name):
    [race] = _parsers.races([WORKLOADS[name]])
    assert set(race.contenders) >= {"Stream.events (pure)", "floor", *_parsers.PEERS}
    assert set(race.peers) == set(_parsers.PEERS)
    frames = reference.read(b"".join(race.chunks)).frames
    events = [(frame.event or "message", frame.text) for frame in frames]
    assert race.events == len(events)
    assert race.check(events)
    assert not race.check(events[1:])
    for contender, read in race.contenders.items():
        assert list(read(race.chunks)) == events, contender


@pytest.mark.native
def test_both_backends_race_whichever_is_in_use():
    assert list(_parsers.ours("feed")) == ["feed (native)", "feed (pure)"]


def test_there_are_seven_small_workloads_and_chat_frames_are_about_320_bytes():
    assert len(WORKLOADS.keys() - {LARGE}) == 7
    assert all(300 <= len(frame) <= 345 for frame in write(chat_events(100)))


def test_a_large_frame_of_a_capture_comes_in_reads_between_which_a_peer_can_be_stopped():
    frames = Assembler().feed(b"data: a\n\n" + b"data: b\n" * 3000 + b"\n")
    sizes = [[*map(len, workload.chunks)] for workload in captured("capture", frames)]
    assert sizes == [[9, 16384, 7617], [16384, 7626]]


def failures(capture):
    race = next(_parsers.races(captured("capture", Assembler().feed(capture))))
    return {result.contender: result.failure for result in run(race, 0) if result.failure}


def test_peers_that_cannot_read_a_capture_do_not_stop_the_others():
    failed = failures(b"data: \xff\n\nretry: 5\n\n")
    assert failed["openai"] == "raised UnicodeDecodeError"
    assert failed["httpx-sse"] == "misread the stream"
    assert not failed.keys() & {*_parsers.ours(*_parsers.CALLS), "floor", "sseclient-py"}


def test_a_peer_whose_decoder_moved_fails_and_one_that_is_absent_is_left_out(monkeypatch):
    moved = {"openai": ("openai._moved", None), "not-installed": ("not_installed", None)}
    monkeypatch.setattr(_parsers, "PEERS", moved)
    assert failures(b"data: a\n\n") == {"openai": "raised ModuleNotFoundError"}


def test_the_summary_keeps_large_frames_apart_and_hides_no_failure():
    ratios = {"ours": (2, 8, 0.5), "failing": (2, None, 1), "peer": (1, 1, 1)}
    results = [
        Result(workload, name, name == "peer", ratio=ratio)
        for name in ratios
        for workload, ratio in zip(("a", "b", LARGE), ratios[name], strict=True)
    ]
    assert _parsers.summarize(results) == [
        {"contender": "ours", "geometric_mean": pytest.approx(4), "worst": 2, "large_frames": 0.5}
    ]


@pytest.mark.slow
def test_each_scaling_shape_comes_in_two_sizes_that_both_backends_read():
    races = list(_scaling.races())
    assert len(races) == 2 * len(_scaling.SHAPES)
    for small, large in zip(races[::2], races[1::2], strict=True):
        sizes = [sum(map(len, race.chunks)) for race in (small, large)]
        assert sizes[1] == pytest.approx(10 * sizes[0], rel=0.01)
        for name in small.contenders.keys() - small.peers:
            assert small.check(list(small.contenders[name](small.chunks))), name


def test_the_scaling_summary_tells_linear_from_quadratic():
    results = [
        *(Result("1 blank lines", name, False, 100) for name in "abc"),
        Result("10 blank lines", "a", False, 110),
        Result("10 blank lines", "b", False, 1000),
        Result("10 blank lines", "c", False, failure="too slow"),
    ]
    assert [(row["growth"], row["time"]) for row in _scaling.summarize(results)] == [
        (11, "linear"),
        (100, "worse than linear"),
        (None, "too slow"),
    ]
