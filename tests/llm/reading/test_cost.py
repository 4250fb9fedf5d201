"""Reading a response takes a small multiple of its size, however many tiny things it holds."""

import subprocess
import sys

import pytest

from sse_events import Stream
from sse_events.llm import (
    AnswerStream,
    ChatToResponses,
    Passthrough,
    Reason,
    ResponsesToChat,
    translate_request,
)
from tests.assembler.traced import Traced
from tests.llm.wire import DONE, chunk, lifecycle, run, run_in_pieces, sse, text_delta

pytestmark = pytest.mark.slow

JUNK = b"[" + b"[]," * 5_000_000 + b"[]]"  # As objects, 350 MB.
CAP = 6 * len(JUNK)
COMPLETED, FAILED = Reason.COMPLETED, Reason.UPSTREAM_ERROR
CHAT = sse(chunk(content="x")), sse(chunk("stop"), DONE)
RESPONSES = sse(text_delta("x")), sse(lifecycle("completed"))


def capped(relay, stream):
    with Traced() as traced:
        relay.feed(stream)
        relay.finish()
    assert traced.peak < CAP
    return relay.outcome.reason


def frame(payload, junk=JUNK):
    return b"data: %b\n\n" % (payload % junk)


@pytest.mark.parametrize(
    "payload",
    [
        b"%b",
        b'{"x":%b}',
        b'{"type":%b}',
        b'{"choices":[{"x":%b}]}',
        b'{"candidates":[{"content":{"parts":%b},"finishReason":"STOP"}]}',
    ],
)
def test_recognising_a_stream_builds_nothing_that_it_does_not_read(payload):
    assert capped(Passthrough(), frame(payload)) is COMPLETED


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{"choices":[{"delta":{"x":%b}}]}', COMPLETED),
        (b'{"choices":[{"delta":{"content":"\\ud83d"}}],"x":%b}', COMPLETED),
        (b'{"choices":[{"delta":{"annotations":[{"x":%b}]}}]}', COMPLETED),
        (b'{"choices":[],"object":%b}', COMPLETED),
        (b'{"choices":[],"usage":{"prompt_tokens_details":{"x":%b}}}', COMPLETED),
        (b'{"type":"of its own","usage":%b}', COMPLETED),
        (b'{"error":{"message":"m","details":%b}}', FAILED),
        (b'{"error":%b}', FAILED),
    ],
)
def test_a_chat_frames_unread_field_is_never_built(make, payload, reason):
    assert capped(make(), frame(payload).join(CHAT)) is reason


@pytest.mark.parametrize("make", [Passthrough, ResponsesToChat])
@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{"type":"response.output_item.done","item":{"type":"hosted","content":%b}}', COMPLETED),
        (b'{"type":"response.completed","response":{"output":[{"name":%b}]}}', COMPLETED),
        (b'{"type":"response.of_its_own","delta":%b}', COMPLETED),
        (b'{"type":"response.failed","response":{"tools":%b}}', FAILED),
    ],
)
def test_a_responses_frames_unread_field_is_never_built(make, payload, reason):
    assert capped(make(), frame(payload).join(RESPONSES)) is reason


@pytest.mark.parametrize(
    ("around", "payload"),
    [
        (CHAT, b'{"choices":[{"logprobs":{"content":%b}}]}'),
        (RESPONSES, b'{"type":"response.completed","response":{"output":%b}}'),
    ],
)
def test_a_passthrough_does_not_build_what_only_a_converter_reads(around, payload):
    objects = JUNK.replace(b"[]", b"{}")
    assert capped(Passthrough(), frame(payload, objects).join(around)) is COMPLETED


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
def test_a_vendors_usage_is_found_without_building_what_is_beside_it(make):
    relay, payload = make(), b'{"choices":[],"x":{"y":%b,"usage":{"prompt_tokens":7}}}'
    assert capped(relay, frame(payload).join(CHAT)) is COMPLETED
    assert relay.stats.input_tokens == 7


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
def test_an_error_outside_the_data_is_read_without_building_it(make):
    assert capped(make(), (b'{"error":{"message":"m","x":%b}}\n\n' % JUNK).join(CHAT)) is FAILED


@pytest.mark.parametrize(
    ("to", "body", "reason"),
    [
        ("chat", b'{"choices":[{"message":{"content":"x","x":%b}}]}', COMPLETED),
        ("chat", b'{"error":{"message":"m"},"x":%b}', FAILED),
        ("responses", b'{"output":[{"type":"hosted","summary":%b}]}', COMPLETED),
        ("responses", b'{"error":{"message":"m","x":%b}}', FAILED),
    ],
)
def test_a_json_bodys_unread_field_is_never_built(to, body, reason):
    request = b'{"input":"hi","messages":[{"role":"user","content":"hi"}]}'
    assert capped(translate_request(request, to=to).relay(), body % JUNK) is reason


def test_an_answers_first_frame_is_recognised_without_building_it():
    stream = frame(b'{"choices":[{"delta":{"content":"x"}}],"x":%b}') + sse(DONE)
    with Traced() as traced, AnswerStream(Stream([stream])) as answers:
        assert answers.answer().text == "x"
    assert traced.peak < CAP


CAPPED_PROCESS = """
import resource, sys
from sse_events import llm

chunk, relay = sys.stdin.buffer.read(), getattr(llm, sys.argv[1])()
pages = int(open("/proc/self/statm").read().split()[0])
cap = pages * resource.getpagesize() + 6 * len(chunk)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
relay.feed(chunk)
print(relay.stats.frames)
"""
MANY_LINES = {
    "comments after `: error`": (b": error\n" + b":\n" * 2_000_000 + b"\n", 1),
    "blank lines": (b"\n" * 5_000_000, 5_000_000),
    "spaces": (b"error:" + b" " * 2_000_000 + b"\n" + b" " * 2_000_000 + b"error\n\n", 1),
    "open braces": (b": error\n" + b"{\n" * 2_000_000 + b"\n", 1),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize("relay", ["Passthrough", "ChatToResponses", "ResponsesToChat"])
@pytest.mark.parametrize("name", MANY_LINES)
def test_millions_of_lines_in_one_chunk_fit_in_a_few_times_its_size(relay, name):
    lines, frames = MANY_LINES[name]
    command = [sys.executable, "-c", CAPPED_PROCESS, relay]
    done = subprocess.run(command, input=lines, stdout=subprocess.PIPE, timeout=120, check=True)
    assert int(done.stdout) == frames


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
@pytest.mark.parametrize("last", [DONE, b"data: cut", "x" * 2000])
def test_a_large_chunk_is_read_as_small_ones_are(make, last):
    stream = sse(*[chunk(content="x")] * 2000, last)
    whole, split = (make(max_frame_bytes=1000, clock=lambda: 0) for _ in range(2))
    assert run(whole, stream) == run_in_pieces(split, stream, 5000)
    assert (whole.outcome, whole.stats) == (split.outcome, split.stats)
