import gzip
import io
import json
import tracemalloc
from pathlib import Path

import pytest

from tests import reference
from tests.reference import BOM
from tests.shared import shared_files

STREAM = b": hi\n\nevent: e\r\nid: 7\r\nretry: 5\r\ndata: caf\xc3\xa9\r\ndata: 2\r\nx: y\r\n\r\n\n"
COMMANDING = "data: \x1b[2J\x07\x7f\x9b\u202e\t.".encode() + b"\xff\n\n"


def test_the_default_view_shows_each_frame_and_its_lines(cli):
    status, out, err = cli("inspect", STREAM)
    assert out.decode() == (
        "frame 1 at byte 0, 6 bytes\n  : hi\n"
        "frame 2 at byte 6, 57 bytes\n"
        "  event: e\n  id: 7\n  retry: 5\n  data: café\n  data: 2\n  x: y\n"
        "frame 3 at byte 63, 1 byte\n"
    )
    assert (status, err.strip()) == (0, "3 frames, 1 event, 64 bytes: complete")


def test_the_default_view_spells_out_what_a_terminal_would_obey(cli):
    assert cli("inspect", COMMANDING).out.endswith(rb"\x1b[2J\x07\x7f\x9b\u202e\x09.\xff" + b"\n")


def test_the_default_view_adds_no_colon_or_space_to_a_line(cli):
    out = cli("inspect", b'data:1\nplain words\r\n{"a":1}\r\r').out
    assert out.endswith(b'\n  data:1\n  plain words\n  {"a":1}\n')


def test_json_is_a_line_for_each_frame(cli):
    none = dict.fromkeys(["event", "data", "id", "retry"]) | {"comments": [], "unknown": []}
    fields = {"event": "e", "data": "café\n2", "id": "7", "retry": 5, "unknown": [["x", "y"]]}
    assert [*map(json.loads, io.BytesIO(cli("inspect", "--json", STREAM).out))] == [
        none | {"offset": 0, "size": 6, "comments": ["hi"]},
        none | {"offset": 6, "size": 57} | fields,
        none | {"offset": 63, "size": 1},
    ]


def test_data_is_the_payloads_unchanged(cli):
    stream = STREAM + b"data:\n\ndata: \x1b\xff\n\n"
    assert cli("inspect", "--data", stream).out == b"caf\xc3\xa9\n2\n\n\x1b\xff\n"


def test_raw_is_the_stream_unchanged_up_to_a_last_cr(cli):
    stream = BOM + STREAM + COMMANDING + b"data: z\n\r"
    assert cli("inspect", "--raw", stream)[:2] == (0, stream)


def test_the_example_is_a_complete_stream(cli):
    status, out, _ = cli("inspect", "--data", Path(__file__).parents[2] / "examples" / "chat.sse")
    assert status == 0
    assert out.endswith(b"[DONE]\n")


@pytest.mark.parametrize("path", shared_files("streams/other/*.sse", "streams/gemini/*.sse"))
def test_a_recording_passes_through_or_fails_as_it_should(cli, path):
    expected = reference.read(path.read_bytes())
    status, out, _ = cli("inspect", "--raw", path)
    assert out == b"".join(frame.raw for frame in expected.frames)
    assert status == (expected.disposition != "complete")


@pytest.mark.parametrize(
    "stream",
    [b"\n\n", b": only a comment\n\n", b"A: b\r\n\r\ndata: x\n\n"],
)
def test_a_stream_needs_no_event_and_may_start_with_unknown_fields(cli, stream):
    assert cli("inspect", stream).status == 0


def test_an_incomplete_stream_fails_after_its_whole_frames(cli):
    status, out, err = cli("inspect", "--data", b"data: a\n\ndata: b\n")
    assert (status, out) == (1, b"a\n")
    assert "1 frame, 1 event, 9 bytes: incomplete" in err
    assert "ended inside a frame: 8 bytes discarded; a frame ends with a blank line" in err


@pytest.mark.parametrize("stream", [b"da", b'data: {"a', b": c", BOM, BOM + b"event: e\n"])
def test_a_stream_cut_in_its_first_frame_is_incomplete_and_not_foreign(cli, stream):
    assert "ended inside a frame" in cli("inspect", stream).err


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--max-frame-bytes", "frame_too_large"), ("--max-line-bytes", "line_too_long")],
)
def test_an_oversized_stream_names_the_limit_and_its_flag(cli, flag, cause):
    status, out, err = cli("inspect", "--data", flag, 9, b"data: a\n\ndata: far too long\n\n")
    assert (status, out) == (1, b"a\n")
    assert all(word in err for word in ("size_limit", cause, "at byte 9", flag))


FOREIGN = {
    "JSON": (b'{"error": {"message": "secret"}}', "JSON"),
    "JSON and a blank line": (b'{\n  "error": "secret"\n}\n\n', "JSON"),
    "a JSON array, after a BOM and space": (BOM + b'\r\n [{"a": "secret"}]', "JSON"),
    "JSON after a keep-alive": (b': wait\n\n{"error": "secret"}\n\n', "JSON"),
    "a binary event stream": (b"\0\0\0\xb5\0\0\0K\x9c\x1e\xf3\x07\x0b:secret", "binary"),
    "JSON past the limit": (b'{"a": "secret"}\n' * 100, "JSON"),
    "HTML": (b"<!doctype html>\n\n<p>secret</p>\n\n", "HTML"),
    "gzip": (gzip.compress(b"data: secret\n\n", mtime=0), "gzip"),
    "prose": (b"secret upstream error\n", "no data, event, id or retry field"),
    **{
        encoding: (": c\r\n\r\ndata: secret\r\n\r\n".encode(encoding), encoding[:6])
        for encoding in ("UTF-16", "UTF-16-LE", "UTF-16-BE", "UTF-32")
    },
}


@pytest.mark.parametrize(("body", "cause"), FOREIGN.values(), ids=FOREIGN)
def test_what_is_not_an_event_stream_is_named_but_not_quoted(cli, body, cause):
    status, _, err = cli("inspect", "--max-frame-bytes", 1000, body)
    assert status == 1
    assert "not an event stream" in err
    assert cause in err
    assert "secret" not in err


@pytest.mark.parametrize("view", ["--raw", "--data", "--json", "--times"])
@pytest.mark.slow
def test_a_flood_of_comments_costs_a_small_multiple_of_its_frame(cli, view):
    flood = b": error\n" + b":\n" * 100_000 + b"\n"
    cli("inspect", view, b"")  # What the first run imports is not the flood's cost.
    tracemalloc.start()
    try:
        assert cli("inspect", view, flood).status == 0
        assert tracemalloc.get_traced_memory()[1] < 10 * len(flood)
    finally:
        tracemalloc.stop()


READS = (0.2, b"da"), (0.5, b"ta: a\n\n"), (2.0, b": b\n\ndata: c\n\n")


def test_times_say_when_each_frame_was_complete_and_the_gap_before_it(cli, paced):
    paced(*READS)
    assert b"5 bytes, at 2.000 s (+1500.0 ms)\n  : b\n" in cli("inspect", "--times").out


def test_times_in_json_are_seconds(cli, paced):
    paced(*READS)
    records = map(json.loads, io.BytesIO(cli("inspect", "--times", "--json").out))
    assert [(each["time"], each["gap"]) for each in records] == [(0.5, 0.5), (2, 1.5), (2, 0)]


@pytest.mark.parametrize("view", ["--raw", "--data", "--stats", "--answer"])
def test_times_go_with_no_view_that_has_no_place_for_them(cli, view):
    status, _, err = cli("inspect", "--times", view, STREAM)
    assert (status, "--times goes with" in err) == (2, True)
