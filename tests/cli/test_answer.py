import os
import sys
import threading
from types import SimpleNamespace

import pytest

from sse_events.cli import _answer, _shell
from tests.llm.answer.protocols import each_protocol
from tests.llm.gemini import wire as gemini
from tests.llm.wire import (
    DONE,
    USAGE,
    call,
    chunk,
    event,
    function_call,
    lifecycle,
    sse,
    text_delta,
)

ANSWER = "inspect", "--answer"
# A joined emoji, a new one, Persian with a non-joiner, and French and Japanese spaces.
ORDINARY = (
    "\U0001f468\u200d\U0001f467 \U0001fae8 \u0645\u06cc\u200c\u0634 1\u202f000\xa0€ 日\u3000本"
)


def reads(*timed):
    """Each read is a time and its payloads."""
    return [(time, sse(*payloads)) for time, *payloads in timed]


def test_the_text_is_followed_by_the_calls_the_ending_and_the_speed(cli, paced):
    timed = reads(
        (0.1, chunk(role="assistant")),
        (0.5, chunk(reasoning="Hm.")),
        (1.0, chunk(content="Hel"), chunk(content="lo")),
        (2.5, call(0, "a", "f", '{"x":\n1}')),
        (9.0, chunk("tool_calls", top={"usage": USAGE}), DONE),
    )
    paced(*timed)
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
def test_the_speed_counts_only_what_was_streamed(cli, paced, usage, speed):
    paced(*reads((1, text_delta("a")), (3, text_delta("b"), lifecycle("completed", usage=usage))))
    assert cli(*ANSWER).out.endswith(b"speed: %b a second\n" % speed)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (sse({"error": {"message": "Busy\x1b", "code": "c"}}), r"upstream_error: Busy\x1b (c)"),
        (b"", "truncated"),
        (b"data: {", "ended inside a frame"),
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

    def chunks():
        clock.now = 100.5
        yield b"a"
        has_read.set()

    monkeypatch.setattr(_shell, "time", SimpleNamespace(monotonic=lambda: clock.now))
    reader = _shell.ReadAhead(chunks())
    assert has_read.wait(60)
    clock.now = 200.0
    assert reader.take(0) == (0.5, b"a")


def test_a_file_that_cannot_be_read_is_named(cli, tmp_path):
    status, _, err = cli(*ANSWER, tmp_path / "absent.sse")
    assert (status, "absent.sse" in err) == (1, True)


@each_protocol
def test_every_protocol_is_read(cli, protocol):
    stream = protocol.opening + protocol.text("Hi") + protocol.call("{}") + protocol.ending(True)
    status, out, err = cli(*ANSWER, stream)
    assert (status, err) == (0, "")
    assert (
        b"Hi\n\ncall: get_weather({}), id id_1\nfinish reason: tool_calls\n"
        b"usage: input_tokens 7, output_tokens 5"
    ) in out


def test_a_call_is_shown_with_its_namespace(cli):
    item = function_call("c", "find") | {"namespace": "crm", "arguments": "{}"}
    stream = sse(event("output_item.done", output_index=0, item=item), lifecycle("completed"))
    assert b"call: crm.find({}), id c\n" in cli(*ANSWER, stream).out


def test_media_are_listed_and_their_bytes_are_not_printed(cli):
    urls = "data:image/png;base64,G1sySg==", "https://a.example/b\x1b"
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    out = cli(*ANSWER, sse(chunk(images=images), chunk("stop"), DONE)).out
    assert b"media: image/png, 4 bytes\nmedia: image/*, https://a.example/b\\x1b\n" in out


def test_each_source_and_the_cost_are_shown_as_text(cli):
    def cite(end):
        source = {"url": "https://a.example", "title": "A\nb", "start_index": 0, "end_index": end}
        return {"type": "url_citation", "url_citation": source}

    ending = chunk("stop", top={"usage": USAGE | {"cost": 0.25, "upstream_cost": None}})
    stream = sse(chunk(content="Hi", annotations=[cite(1), cite(2)]), ending, DONE)
    assert (
        b"Hi\n\ncitation: A\\x0ab, https://a.example\nfinish reason: stop\n"
        b"usage: input_tokens 7, output_tokens 5, total_tokens 12\nraw usage: cost 0.25\n"
    ) in cli(*ANSWER, stream).out


COMMANDS = pytest.mark.parametrize(
    "command", [ANSWER, ("convert", "--from", "chat", "--to", "responses")], ids=lambda c: c[0]
)
FIRST, SECOND = (sse(chunk("stop", content=text), DONE) for text in ("First", "Second"))
ANOTHER = "sse-events: the input has more than one answer, and only the first was read\n"


@COMMANDS
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("read_bytes", [1, 7, len(FIRST), 9999])
def test_a_second_answer_is_noted(cli, monkeypatch, command, line_end, read_bytes):
    monkeypatch.setattr(_shell, "READ_BYTES", read_bytes)
    status, out, err = cli(*command, (FIRST + SECOND).replace(b"\n", line_end))
    assert (status, b"First" in out, b"Second" in out, err) == (0, True, False, ANOTHER)


@COMMANDS
def test_a_second_answer_is_noted_in_a_pipe_that_stays_open(spawn, command):
    process = spawn(*command)
    process.stdin.write(FIRST + SECOND)
    assert (process.wait(60), process.stderr.read().decode()) == (0, ANOTHER)


def chat_answer(text, id):
    deltas = {"role": "assistant"}, {"content": text}
    return sse(*(chunk(**each, top={"id": id}) for each in deltas), chunk("stop", top={"id": id}))


def gemini_answer(text, id):
    chunks = gemini.chunk({"text": text}), gemini.chunk({"text": ""}, finish="STOP")
    return sse(*(each | {"responseId": id} for each in chunks))


@COMMANDS
def test_a_second_answer_before_the_firsts_done_is_the_judges_failure(cli, command):
    status, out, err = cli(*command, chat_answer("First", "a") + chat_answer("Second", "b"))
    assert (status, b"Second" in out, "A second answer began" in err) == (1, False, True)


@pytest.mark.parametrize(
    "capture",
    [
        gemini_answer("First", "a") + gemini_answer("Second", "b"),
        FIRST + sse(chunk("length"), DONE),
        FIRST + sse(DONE) + SECOND,
    ],
    ids=["Gemini", "an empty one", "after a spare [DONE]"],
)
def test_a_second_answer_of_any_kind_is_noted(cli, capture):
    status, out, err = cli(*ANSWER, capture)
    assert (status, out.splitlines()[0], err) == (0, b"First", ANOTHER)


@pytest.mark.parametrize(
    "capture",
    [
        gemini_answer("One", "a") + gemini_answer(" answer", "a"),
        chat_answer("One answer", "a") + sse(chunk(role="assistant", top={"id": "b"}), DONE),
    ],
    ids=["rounds of Gemini's tools", "a new id with no output"],
)
def test_more_after_a_finish_reason_may_be_the_same_answer(cli, capture):
    status, out, err = cli(*ANSWER, capture)
    assert (status, out.splitlines()[0], err) == (0, b"One answer", "")


@COMMANDS
def test_what_a_server_sends_after_its_answer_is_not_another(cli, command):
    assert cli(*command, FIRST + sse({"choices": [], "cost": "0"}, DONE, b": bye\n")).err == ""


@COMMANDS
@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (sse(chunk(content="secret")).replace(b"secret", "secret é".encode("cp1252")), "UTF-8"),
        (sse(chunk(tool_calls="secret")), "tool_calls"),
    ],
    ids=["Windows-1252", "wrong shape"],
)
def test_a_malformed_frame_is_numbered_and_explained_but_not_quoted(cli, command, frame, cause):
    status, _, err = cli(*command, sse(chunk(content="Hi"), frame, DONE))
    assert (status, "frame 2" in err.lower(), cause in err, "secret" in err) == (1, 1, 1, 0), err
