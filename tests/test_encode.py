from http import HTTPStatus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_events import EncodeError, Event, EventDecoder, encode


@pytest.mark.parametrize(
    ("fields", "frame"),
    [
        ({"data": "a"}, b"data: a\n\n"),
        ({"data": ""}, b"data: \n\n"),
        ({"data": "  a"}, b"data:   a\n\n"),
        ({"data": "a\rb"}, b"data: a\ndata: b\n\n"),
        ({"data": "a\r\n\nb\n"}, b"data: a\ndata: \ndata: b\ndata: \n\n"),
        ({"data": "a\u2028\x85\v\fb"}, "data: a\u2028\x85\v\fb\n\n".encode()),
        ({"data": b"\xff\n"}, b"data: \xff\ndata: \n\n"),
        ({"data": bytearray(b"a")}, b"data: a\n\n"),
        ({"comment": "a\rdata: b"}, b": a\n: data: b\n\n"),
        ({"data": "a", "event": "é", "id": 0}, "event: é\nid: 0\ndata: a\n\n".encode()),
        ({"data": b"\xff", "event": "", "id": "7"}, b"event: \nid: 7\ndata: \xff\n\n"),
        ({"id": HTTPStatus.OK}, b"id: 200\n\n"),
        ({"id": "", "retry": 0}, b"id: \nretry: 0\n\n"),
        (
            {"data": "d", "event": "e", "id": "1", "retry": 5, "comment": "c"},
            b": c\nevent: e\nid: 1\nretry: 5\ndata: d\n\n",
        ),
    ],
)
def test_fields_become_these_bytes(fields, frame):
    assert encode(**fields) == frame


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("event", "a\nid: 9", EncodeError),
        ("event", "a\r", EncodeError),
        ("id", "1\n", EncodeError),
        ("id", "1\rdata: x", EncodeError),
        ("id", "1\0", EncodeError),
        ("retry", -1, EncodeError),
        ("retry", 2**31, EncodeError),
        ("data", "\ud83d", EncodeError),
        ("retry", 1.5, TypeError),
        ("retry", True, TypeError),
        ("retry", "1\ndata: x", TypeError),
        ("id", 7.0, TypeError),
        ("id", True, TypeError),
        ("data", {"a": 1}, TypeError),
    ],
)
def test_a_value_that_would_not_survive_is_refused_by_name(name, value, error):
    for others in {}, {"data": "a"}, {"data": b"a"}:
        with pytest.raises(error, match=f"^{name} "):
            encode(**others | {name: value})


def text(without=""):
    awkward = [c for c in " :\r\n\0\ufeff\u2028" if c not in without]
    anything = st.characters(codec="utf-8", exclude_characters=without)
    return st.text(st.sampled_from(awkward) | anything, max_size=8)


@given(
    lines=st.lists(text("\r\n"), min_size=1, max_size=4),
    line_end=st.sampled_from(["\n", "\r", "\r\n"]),
    event=st.none() | text("\r\n"),
    id=st.none() | text("\r\n\0"),
    retry=st.none() | st.integers(0, 2**31 - 1),
    comment=st.none() | text(),
)
def test_decoding_gives_the_meaning_back(backend, lines, line_end, event, id, retry, comment):
    raw = encode(line_end.join(lines), event, id, retry, comment)
    [frame] = backend.Assembler().feed(raw)
    decoder = EventDecoder("before")
    expected = Event(event or "message", "\n".join(lines), "before" if id is None else id)
    assert (decoder.decode(frame), decoder.retry, frame.raw) == (expected, retry, raw)
