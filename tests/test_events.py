import json
from base64 import b64decode

import pytest

from sse_events import Event, EventDecoder
from tests.shared import SHARED, needs_shared


def decode(backend, chunks, decoder):
    assembler = backend.Assembler()
    frames = [frame for chunk in chunks for frame in assembler.feed(chunk)]
    return [event for f in frames + assembler.finish().frames if (event := decoder.decode(f))]


def chunkings(body):
    for size in (1, 2, 3, 7):
        yield [body[i : i + size] for i in range(0, len(body), size)]
    for cut in range(len(body) + 1):
        yield [body[:cut], body[cut:]]


@needs_shared
def test_web_platform_cases_pass_at_any_chunking(backend):
    cases = json.loads((SHARED / "conformance/wpt.json").read_bytes())["cases"]
    assert len(cases) == 27
    for case in cases:
        for chunks in chunkings(b64decode(case["body_base64"])):
            decoder = EventDecoder()
            events = [event._asdict() for event in decode(backend, chunks, decoder)]
            assert (events, decoder.retry) == (case["events"], case["retry"]), case["name"]


RULES = {
    "type defaults to message": (b"data: a\n\nevent:\ndata: b\n\n", ["message a ", "message b "]),
    "type does not persist": (b"event: e\n\ndata: a\n\n", ["message a "]),
    "id persists": (b"id: 1\ndata: a\n\ndata: b\n\n", ["message a 1", "message b 1"]),
    "empty id clears": (b"id: 1\n\nid\ndata: a\n\n", ["message a "]),
    "id with NUL is ignored": (b"id: 1\n\nid: \0\ndata: a\n\n", ["message a 1"]),
    "empty data is an event": (b"event: e\ndata\n\n", ["e  "]),
    "comment after an id is no event": (b"id: 1\ndata: x\n\n: k\n\n", ["message x 1"]),
    "only CR and LF end a line": (
        "data: a\u2028b\x85c\vd\fe\n\n".encode(),
        ["message a\u2028b\x85c\vd\fe "],
    ),
    "a character stays whole": ("data: Å\n\n".encode(), ["message Å "]),
    "a CRLF stays whole": (b"data: 1\r\ndata: 2\r\n\r\n", ["message 1\n2 "]),
    "a BOM is skipped": (b"\xef\xbb\xbfdata: 1\n\n", ["message 1 "]),
}


@pytest.mark.parametrize(("body", "expected"), RULES.values(), ids=RULES)
def test_events_follow_the_standard(backend, body, expected):
    for chunks in chunkings(body):
        assert [" ".join(event) for event in decode(backend, chunks, EventDecoder())] == expected


def test_id_and_retry_frames_update_the_state_without_an_event(backend):
    decoder = EventDecoder()
    assert decode(backend, [b"id: 7\n\nretry: 0\n\nretry: soon\n\n"], decoder) == []
    assert (decoder.last_event_id, decoder.retry) == ("7", 0)


def test_an_unfinished_frame_changes_nothing(backend):
    decoder = EventDecoder("6")
    events = decode(backend, [b"data: a\n\nid: 7\nretry: 5\ndata: b\n"], decoder)
    assert events == [Event("message", "a", "6")]
    assert (decoder.last_event_id, decoder.retry) == ("6", None)
