import os
import sys
import threading
from types import SimpleNamespace

import pytest

from sse_events.cli import _answer, _inspect, _shell
from tests.llm.wire import DONE, USAGE, call, chunk, lifecycle, sse, text_delta

ANSWER = "inspect", "--answer"
# A joined emoji, a new one, Persian with a non-joiner, and French and Japanese spaces.
ORDINARY = (
    "\U0001f468\u200d\U0001f467 \U0001fae8 \u0645\u06cc\u200c\u0634 1\u202f000\xa0€ 日\u3000本"
)


def paced(monkeypatch, *reads):
    """Each read is a time and its payloads."""
    arrivals = [(time, sse(*payloads)) for time, *payloads in reads]
    monkeypatch.setattr(_inspect, "read_ahead", lambda path: arrivals)


def test_the_text_is_followed_by_the_calls_the_ending_and_the_speed(cli, monkeypatch):
    paced(
        monkeypatch,
        (0.1, chunk(role="assistant")),
        (0.5, chunk(reasoning="Hm.")),
        (1.0, chunk(content="Hel"), chunk(content="lo")),
        (2.5, call(0, "a", "f", '{"x":\n1}')),
        (9.0, chunk("tool_calls", top={"usage": USAGE}), DONE),
    )
    assert cli(*ANSWER) == (
        0,
        b"[reasoning]\nHm.\n[text]\nHello\n\n"
        b'call: f({"x":\n  1}), id a\n'
        b"finish reason: tool_calls\n"
        b"usage: input_tokens 7, output_tokens 5, total_tokens 12\n"
        b"time to first token: 0.500 s\n"
        b"speed: 1.9 tokens a second\n",
        "",
    )


@pytest.mark.parametrize(
    ("usage", "speed"),
    [
        (None, b"0.5 deltas"),
        ({"output_tokens": 108, "output_tokens_details": {"reasoning_tokens": 100}}, b"2.0 tokens"),
    ],
)
def test_the_speed_counts_only_what_was_streamed(cli, monkeypatch, usage, speed):
    paced(
        monkeypatch, (1, text_delta("a")), (3, text_delta("b"), lifecycle("completed", usage=usage))
    )
    assert cli(*ANSWER).out.endswith(b"speed: %b a second\n" % speed)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (sse({"error": {"message": "Busy\x1b", "code": "c"}}), r"upstream_error: Busy\x1b (c)"),
        (b"", "truncated"),
        (b"data: [DONE]\n", "no blank line"),
        (sse(chunk(content="x" * 999)), "--max-frame-bytes"),
    ],
)
def test_a_failure_follows_the_text_so_far(cli, ending, cause):
    status, out, err = cli(*ANSWER, "--max-frame-bytes", 500, sse(chunk(content="Hi")) + ending)
    assert (status, out, cause in err) == (1, b"Hi\n", True), err


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (b'{"error": {"message": "Bad key"}}\n', "upstream_error: Bad key"),
        (b'{"error": {}}', "looks like JSON"),
        (b"data: 1\n\n", "not an LLM's"),
    ],
)
def test_other_input_is_named(cli, stream, cause):
    status, out, err = cli(*ANSWER, stream)
    assert (status, out, cause in err) == (1, b"", True)


def test_text_is_printed_while_the_input_stays_open(spawn):
    process = spawn(*ANSWER)
    process.stdin.write(sse(text_delta("Hi")))
    assert process.stdout.read(99) == b"Hi"
    process.stdin.write(sse(lifecycle("completed")))
    assert process.wait(60) == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
def test_a_providers_text_cannot_command_a_terminal(spawn):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        stream = sse(chunk("stop", content="\x1b[2J\x9b\r\té\n"), DONE)
        spawn(*ANSWER, stdout=terminal).communicate(stream)
        assert screen.readline().rstrip() == "\\x1b[2J\\x9b\\x0d\té".encode()


@pytest.mark.parametrize(
    ("pieces", "shown"),
    [
        ([ORDINARY], ORDINARY),
        (["a\r\nb\r", "\nc\r", "d\r"], "a\nb\nc\\x0dd"),
        (["\u202ea\u2067"], r"\u202ea\u2067"),
    ],
)
def test_a_terminal_gets_prose_as_it_was_written(cli, monkeypatch, pieces, shown):
    monkeypatch.setattr(_answer, "is_terminal", lambda: True)
    stream = sse(*(chunk(content=piece) for piece in pieces), {"error": {"message": ORDINARY}})
    assert cli(*ANSWER, stream) == (
        1,
        f"{shown}\n".encode(),
        f"sse-events: upstream_error: {ORDINARY}\n",
    )


def test_a_read_is_timed_when_it_comes_and_not_when_it_is_taken(monkeypatch):
    clock, has_read = SimpleNamespace(now=100.0), threading.Event()

    def read_chunks(path):
        clock.now = 100.5
        yield b"a"
        has_read.set()

    monkeypatch.setattr(_shell, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(_shell, "read_chunks", read_chunks)
    reads = _shell.read_ahead("-")
    assert has_read.wait(60)
    clock.now = 200.0
    assert list(reads) == [(0.5, b"a")]


def test_a_file_that_cannot_be_read_is_named(cli, tmp_path):
    status, _, err = cli(*ANSWER, tmp_path / "absent.sse")
    assert (status, "absent.sse" in err) == (1, True)
