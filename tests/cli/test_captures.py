"""Captures as people save them, through each subcommand that reads one."""

import pytest

from sse_events.cli import _shell
from tests.llm.wire import DONE, chunk, sse

WORDS = [sse(chunk(content=word)) for word in ("It", " is", " 42")]
CUT = b"".join(WORDS)
WHOLE = CUT + sse(chunk("stop"), DONE)

TITLE = (
    b"  % Total    % Received % Xferd  Average Speed   Time    Time     Time  Current\n"
    b"                                 Dload  Upload   Total   Spent    Left  Speed\n"
)
METER_7 = b"\r100   210    0   210    0     0    167      0 --:--:--  0:00:01 --:--:--   167"
METER_8 = b"\r100    140   0    140   0      0    116      0           00:01            116"
HEADERS = b"HTTP/2 200 \r\ncontent-type: text/event-stream\r\nset-cookie: a=secret\r\n\r\n"
REQUEST = (
    b"Note: Unnecessary use of -X or --request, POST is already inferred.\n"
    b"*   Trying 127.0.0.1:8080...\n> POST / HTTP/2\r\n> authorization: Bearer secret\r\n> \r\n"
    b"} [5 bytes data]\n"
)
VERBOSE = b"".join(b"< " + line for line in HEADERS.splitlines(True))
LEFT = b"* Connection #0 to host 127.0.0.1 left intact\n"


def inside(body, interruption):
    """Before each line, and before a digit of the text."""
    return body.replace(b"data:", interruption + b"data:").replace(b"42", interruption + b"42")


SAVED = {
    "-i": lambda body: HEADERS + body,
    "-i, after 100 Continue": lambda body: b"HTTP/1.1 100 Continue\r\n\r\n" + HEADERS + body,
    "-i, through an editor": lambda body: b"\xef\xbb\xbf" + HEADERS.replace(b"\r", b"") + body,
    "curl 7's meter": lambda body: TITLE + inside(body, METER_7) + METER_7 + b"\n",
    "curl 8's meter": lambda body: TITLE + inside(body, METER_8) + METER_8 + b"\n",
    "the meter, through an editor": lambda body: TITLE + METER_7.replace(b"\r", b"\n") + body,
    "no -N": lambda body: TITLE + body[:30] + METER_7 + b"\n" + body[30:],
    "-v": lambda body: REQUEST + VERBOSE + inside(body, b"{ [5 bytes data]\n") + LEFT,
    "-v, no -N": lambda body: REQUEST + VERBOSE + body[:30] + LEFT + body[30:],
    "-v -i": lambda body: REQUEST + TITLE + METER_8 + VERBOSE + HEADERS + body + LEFT,
}
each_way = pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
COMMANDS = [
    ("inspect",),
    ("inspect", "--stats"),
    ("inspect", "--answer"),
    ("convert", "--from", "chat", "--to", "responses"),
]
each_command = pytest.mark.parametrize("command", COMMANDS, ids=" ".join)


@each_way
@pytest.mark.parametrize("read_bytes", [1, 7, 9999])
def test_all_that_curl_adds_is_taken_out(monkeypatch, tmp_path, save, read_bytes):
    monkeypatch.setattr(_shell, "READ_BYTES", read_bytes)
    (tmp_path / "capture").write_bytes(save(WHOLE))
    assert b"".join(_shell.read_chunks(str(tmp_path / "capture"))).lstrip() == WHOLE


@each_command
@pytest.mark.parametrize("title", [TITLE, b""], ids=["whole", "an excerpt"])
def test_the_meter_loses_no_token(cli, command, title):
    status, out, _ = cli(*command, title + WHOLE.replace(b"\n\n", b"\n\n" + METER_7))
    assert (status, b'"events": 5' in out or b" 42" in out) == (0, True)


@each_command
@pytest.mark.parametrize("save", [bytes, SAVED["-i"], SAVED["-v"], b"hello\n\n".__add__])
def test_a_cut_answer_is_called_cut(cli, command, save):
    status, out, err = cli(*command, save(CUT))
    assert (status, "truncated" in err, "complete" in err) == (1, True, False), err
    assert "secret" not in out.decode() + err


@each_command
def test_no_bytes_at_all_are_a_failure(cli, command):
    status, _, err = cli(*command, b"")
    assert (status, "before its first byte" in err) == (1, True), err


@each_command
@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("between", [b"\n", b"\r\n", b"\n \n"])
def test_lost_blank_lines_are_named(cli, command, between, end):
    status, _, err = cli(*command, WHOLE.replace(b"\n\n", between) + end)
    assert (status, "blank lines between" in err) == (1, True), err


def test_a_feed_may_have_several_json_values_in_one_event(cli):
    assert cli("inspect", b'data: {"a":1}\ndata: {"a":2}\n\n').status == 0


def test_a_stream_that_only_mentions_curl_is_left_as_it_is(cli):
    stream = b"data: a\n* b\n> c\ndata: { [5 bytes data]\n\n"
    assert cli("inspect", "--raw", stream)[:2] == (0, stream)


@pytest.mark.parametrize(("code", "status"), [(18, 1), (56, 1), (28, 0)])
@pytest.mark.parametrize("end", [b"\n", b""])
def test_curls_own_error_says_whether_a_feed_was_cut(cli, code, status, end):
    ran = cli("inspect", b"data: a\n\ncurl: (%d) Why%b" % (code, end))
    assert (ran.status, "the connection was cut" in ran.err) == (status, status)


def test_a_saved_error_status_is_shown_without_the_requests_key(cli):
    refusal = VERBOSE.replace(b"200", b"401") + b'{"error": "Bad key secret-1234"}'
    status, _, err = cli("inspect", REQUEST.replace(b"secret", b"secret-1234") + refusal + LEFT)
    assert (status, 'the status is 401, not 200: {"error": "Bad key [redacted]"}' in err) == (1, 1)
