"""The findings that go by time, on a scripted clock."""

import pytest

from sse_events import Stream
from sse_events.cli import _request
from tests.llm.answer.protocols import Chat, each_protocol

TICK = b"data: tick\n\n"
ERROR = b'data: {"error": {"message": "Busy."}}\n\n'
WORD = Chat.text("word")


@pytest.fixture
def inspect(cli, paced, monkeypatch):
    """Inspects a URL whose headers come with the first read."""

    def run(*reads, headers=(), broke=None, limit=None):
        def fetch(url, lines, data, response):
            response.status, response.broke = 200, broke
            response.headers = {"content-type": "text/event-stream", **dict(headers)}

        monkeypatch.setattr(_request, "fetch", fetch)
        paced(*reads, is_endless=limit is not None or reads[-1][1] is None)
        status, _, err = cli("inspect", "http://127.0.0.1/", *(["-m", limit] if limit else []))
        findings = [line[12:] for line in err.splitlines() if line.startswith("sse-events: ")]
        assert status == bool(findings)
        return findings

    return run


GZIP = {"headers": {"content-encoding": "gzip"}}
CHUNKED = {"headers": {"transfer-encoding": "chunked"}}
HEALTHY = {
    "steady": ([(n / 50, TICK) for n in range(99)], {}),
    "steady and compressed": ([(n / 50, TICK) for n in range(99)], GZIP),
    "slow": ([(n * 30, TICK) for n in range(9)], {}),
    "all at once, with no wait": ([(0.1, TICK * 50)], {}),
    "a backlog, then live": ([(0.8, TICK * 50), (2, TICK), (3, TICK)], {}),
    "a backlog, then quiet": ([(0.8, TICK * 50)], {"limit": 9}),
    "a batch each second": ([(n, TICK * 20) for n in range(9)], {}),
    "only heartbeats, for an hour": ([(n * 15, b":\n\n") for n in range(240)], {"limit": 3600}),
    "stopped inside a frame": ([(0, TICK), (1, TICK[:5])], {"limit": 2}),
    "thought, then a quick answer": ([(0.1, b""), (5, WORD * 9 + Chat.ending())], {}),
    "headers with a fast model's first token": (
        [*((2 + n / 200, WORD) for n in range(9)), (2.05, Chat.ending())],
        {},
    ),
    "headers, then nothing to say": ([(0.1, b"")], {"limit": 9}),
    "a close after its usual pause": ([(0, TICK), (5, TICK), (10, None)], {}),
    "a marked end after silence": ([(0, TICK), (60, None)], CHUNKED),
    "a whole answer, and a late close": ([(0, WORD + Chat.ending()), (60, None)], {}),
    "an error among a feed's events": ([(0, ERROR), (1, TICK), (2, ERROR)], {}),
    "a feed of errors": ([(n, ERROR) for n in range(3)], {}),
    "an answer with a pause": (
        [*((n / 50, WORD) for n in range(50)), (3, WORD * 20 + Chat.ending())],
        {},
    ),
    "an answer that is still moving": ([(n, WORD) for n in range(20)], {"limit": 9.5}),
    "a whole answer, then silence": ([(0, WORD + Chat.ending())], {"limit": 9}),
    "a whole answer, then a reset": ([(0, WORD + Chat.ending())], {"broke": "reset"}),
}


@pytest.mark.parametrize(("reads", "options"), HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_stream_has_no_finding(inspect, reads, options):
    assert inspect(*reads, **options) == []


HELD = {
    "until the end": ([(3, TICK * 4)], {}, "buffer held events back: 4 of 4 came in 1 burst"),
    "until a buffer is full": (
        [(0, b""), (2, TICK * 9 + TICK[:4]), (5, TICK[4:] + TICK * 9)],
        {},
        "19 of 19 came in 2 bursts, after a wait of up to 3.0 s",
    ),
    "until a timer fires": (
        [(0, b""), (1, WORD * 30), (2, WORD * 30 + Chat.ending())],
        {},
        "62 of 62 came in 2 bursts",
    ),
    "by gzip": ([(0, b""), (3, TICK * 4)], GZIP, "gzip compression held events back"),
    "by gzip, for ever": ([(0, b"")], GZIP | {"limit": 9}, "9.0 s, so gzip compression may"),
}


@pytest.mark.parametrize(("reads", "options", "evidence"), HELD.values(), ids=HELD)
def test_events_that_were_held_back_are_found(inspect, reads, options, evidence):
    [finding] = inspect(*reads, **options)
    assert evidence in finding


@pytest.mark.parametrize(
    ("before", "heartbeats"),
    [(TICK, "no heartbeat"), (b": hi\n\nevent: ping\ndata: 1\n\n", "2 heartbeats")],
)
def test_a_cut_after_silence_says_how_long_and_counts_the_heartbeats(inspect, before, heartbeats):
    assert inspect((0, TICK), (1, before), (61, None), broke="reset") == [
        f"the connection was cut (reset) after 60.0 s of silence, with {heartbeats} before it"
    ]


@pytest.mark.parametrize(("body", "options"), [(TICK, {}), (WORD, CHUNKED)], ids=["feed", "answer"])
def test_a_timeout_is_found_when_it_looks_like_a_clean_end(inspect, body, options):
    finding, *_ = inspect((0, body), (1, body), (61, None), **options)
    assert finding.startswith("the connection was cut (closed) after 60.0 s of silence")


@pytest.mark.parametrize("body", [ERROR, b": ping\n\n" + ERROR + b"data: [DONE]\n\n"])
def test_an_error_with_no_other_event_is_a_failure(inspect, body):
    assert inspect((0, body)) == ["upstream_error: Busy."]


@each_protocol
def test_a_frame_of_an_answer_that_is_not_json_is_named(inspect, protocol):
    start = protocol.opening + protocol.text("Hi")
    [finding] = inspect((0, start + b'data: {"id": "c\n\n' + protocol.ending()))
    assert finding.startswith(f"malformed: frame {len(list(Stream([start]))) + 1}: ")


@each_protocol
@pytest.mark.parametrize(("limit", "seconds"), [(20, 19), (5000, 600)])
def test_heartbeats_do_not_hide_a_stalled_answer(inspect, protocol, limit, seconds):
    beats = [(n * 15, b": ping\n\n") for n in range(1, 99)]
    findings = inspect((0, protocol.opening), (1, protocol.text("Hi")), *beats, limit=limit)
    assert findings == [f"timeout: The answer did not move for {seconds}.0 s."]
