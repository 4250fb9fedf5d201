import os
import sys
from types import SimpleNamespace

import pytest

from sse_events.cli import _answer
from tests.llm.wire import DONE, USAGE, call, chunk, lifecycle, sse, text_delta

ANSWER = "inspect", "--answer"


def paced(monkeypatch, *reads):
    """Each read is a time and its payloads."""
    clock = SimpleNamespace(now=100.0)

    def read_chunks(path):
        for time, *payloads in reads:
            clock.now = 100 + time
            yield sse(*payloads)

    monkeypatch.setattr(_answer, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(_answer, "read_chunks", read_chunks)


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
        b'call: f({"x":\\x0a1}), id a\n'
        b"finish reason: tool_calls\n"
        b"usage: input_tokens 7, output_tokens 5, total_tokens 12\n"
        b"time to first token: 0.500 s\n"
        b"speed: 2.5 tokens a second\n",
        "",
    )


@pytest.mark.parametrize(
    ("usage", "speed"),
    [
        (None, b"1.0 deltas"),
        ({"output_tokens": 108, "output_tokens_details": {"reasoning_tokens": 100}}, b"4.0 tokens"),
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
    [(b'{"error": {}}', "looks like JSON"), (b"data: 1\n\n", "not an LLM's")],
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
