"""The failure contract, clause by clause, on both converters."""

import json
import sys
from typing import NamedTuple

import openai
import pytest

from sse_events.llm import ChatToResponses, Reason, ResponsesToChat, translate_request
from sse_events.llm._ending._outcome import FAILURES
from tests.llm import sdk
from tests.llm.contract import check_contract
from tests.llm.wire import (
    DONE,
    ask_chat,
    ask_responses,
    call,
    chunk,
    event,
    frames_of,
    function_call,
    lifecycle,
    payloads,
    run,
    run_in_pieces,
    sse,
    text_delta,
)


class Side(NamedTuple):
    converter: type
    text: object  # Makes a text delta.
    start: bytes  # Text, then half a call.
    end: bytes
    wrong_shapes: list


CHAT = Side(
    ChatToResponses,
    lambda text: chunk(content=text),
    sse(chunk(content="héllo"), call(0, "c1", "f", '{"a":')),
    sse(call(0, arguments="1}"), chunk("tool_calls"), DONE),
    [
        {"choices": "SECRET"},
        {"choices": [{"delta": {"content": {"SECRET": 1}}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": "SECRET"}]}}]},
        chunk(annotations=[{"type": "url_citation", "url_citation": {"url": ["SECRET"]}}]),
        text_delta("SECRET"),
    ],
)
RESPONSES = Side(
    ResponsesToChat,
    text_delta,
    sse(
        lifecycle("created"),
        text_delta("héllo"),
        event("output_item.added", output_index=1, item=function_call("c1")),
        event("function_call_arguments.delta", output_index=1, delta='{"a":'),
    ),
    sse(event("function_call_arguments.delta", output_index=1, delta="1}"), lifecycle("completed")),
    [
        text_delta(["SECRET"]),
        event("output_text.delta", SECRET=1),
        event("output_item.done", item=function_call(["SECRET"])),
        event("completed", SECRET=1),
        chunk(content="SECRET"),
    ],
)
BAD_FRAMES = {
    "not JSON": b"data: SECRET\n\n",
    "half of JSON": b'data: {"SECRET": "\n\n',
    "two values": b'data: {"SECRET":1}\ndata: {}\n\n',
    "invalid UTF-8 in a skipped field": b'data: {"choices":[],"type":"x","SECRET":"\xff"}\n\n',
    "invalid UTF-8 by a surrogate": b'data: {"choices":[],"type":"x","SECRET":"\\ud83d\xff"}\n\n',
    "NaN by a surrogate": b'data: {"choices":[],"type":"\\ud83d","SECRET":NaN}\n\n',
    "DONE and more": b"data: [DONE] SECRET\n\n",
    "an array": b'data: ["SECRET"]\n\n',
    "null": b"data: null\n\n",
    "an object of neither protocol": b'data: {"SECRET": 1}\n\n',
}
LOGPROBS = [{"token": "\ufffd", "logprob": -1}]


def citation(n):
    return {"type": "url_citation", "url": f"u{n}"}


@pytest.fixture(params=[CHAT, RESPONSES], ids=["from chat", "from responses"])
def side(request):
    return request.param


def error_of(output):
    last = payloads(output)[-1]
    return last.get("response", last)["error"]


def assert_failed(side, relay, output, reason, status=502):
    """What was valid went out unharmed, and then one error with nothing of the upstream's."""
    valid = side.converter().feed(side.start)
    assert output.startswith(valid)
    assert len(frames_of(output[len(valid) :])) == 1
    assert b"SECRET" not in output
    assert relay.outcome == (status, reason)
    assert reason is Reason.UPSTREAM_ERROR or error_of(output)["message"] == FAILURES[reason]
    check_contract(relay, output)
    sdk.validate(output)


@pytest.mark.parametrize("bad", BAD_FRAMES.values(), ids=BAD_FRAMES)
def test_a_malformed_frame_fails_after_what_came_before_it(side, bad):
    relay = side.converter()
    assert_failed(side, relay, relay.feed(side.start + bad + side.end), Reason.MALFORMED)


def test_a_wrong_shape_is_malformed(side):
    for payload in side.wrong_shapes:
        relay = side.converter()
        assert_failed(side, relay, run(relay, side.start, payload, side.end), Reason.MALFORMED)


@pytest.mark.parametrize("limit", ["max_frame_bytes", "max_line_bytes"])
@pytest.mark.parametrize("size", [1, 10_000])
def test_a_size_limit_fails_at_once(side, limit, size):
    relay = side.converter(**{limit: 500})
    stream = side.start + b"data: " + b"SECRET" * 100
    output = b"".join(relay.feed(stream[i : i + size]) for i in range(0, len(stream), size))
    assert_failed(side, relay, output, Reason.SIZE_LIMIT)


def test_a_frame_is_limited_to_16_mib_by_default(side):
    relay = side.converter()
    assert_failed(side, relay, relay.feed(side.start + b":" * (2**24 + 1)), Reason.SIZE_LIMIT)


def test_output_is_limited_to_64_mib_by_default(side):
    relay, mebibyte = side.converter(), sse(side.text("x" * 2**20))
    for _ in range(63):
        relay.feed(mebibyte)
    assert relay.outcome is None
    relay.feed(mebibyte * 2)
    assert relay.outcome == (502, Reason.OUTPUT_LIMIT)


@pytest.mark.parametrize("tail", [b"", b"data: SECRET", b"data: [DONE]\n"])
def test_an_early_end_is_truncated(side, tail):
    relay = side.converter()
    assert_failed(side, relay, run(relay, side.start + tail), Reason.TRUNCATED)
    assert relay.stats.discarded_bytes == len(tail)


def test_a_frame_whose_last_cr_waits_is_converted_at_the_end(side):
    frame = sse(side.text("last"))
    assert run(side.converter(), frame[:-1] + b"\r") == run(side.converter(), frame)


def test_done_before_a_responses_terminal_is_truncated():
    relay = ResponsesToChat()
    assert_failed(RESPONSES, relay, relay.feed(RESPONSES.start + sse(DONE)), Reason.TRUNCATED)


def test_a_cut_at_every_offset_succeeds_only_at_the_protocols_end(side):
    stream = side.start + side.end
    ends = {len(stream), len(stream) - len(sse(DONE)) * (side is CHAT)}
    for offset in range(len(stream) + 1):
        relay = side.converter()
        check_contract(relay, run(relay, stream[:offset]))
        assert relay.outcome.status == (200 if offset in ends else 502)


def test_any_one_byte_corrupted_keeps_the_contract(side):
    stream = side.start + side.end
    for offset in range(len(stream)):
        for byte in (b"\xff", b'"', b"\n"):
            relay = side.converter()
            check_contract(relay, run(relay, stream[:offset] + byte + stream[offset + 1 :]))


@pytest.mark.parametrize(("reason", "status"), [(Reason.BROKEN, 502), (Reason.TIMEOUT, 504)])
def test_fail_sends_the_one_error(side, reason, status):
    relay = side.converter()
    assert_failed(side, relay, relay.feed(side.start) + relay.fail(reason), reason, status)


def test_a_run_of_deltas_stops_at_a_failure(side):
    relay, deltas = side.converter(), sse(side.text("a")) * 3
    relay.feed(deltas)
    relay.fail(Reason.BROKEN)
    assert relay.feed(deltas) == b""


def test_frames_after_a_failure_are_not_counted_even_in_its_chunk(side):
    relay = side.converter()
    relay.feed(sse(side.text("a"), "{", side.text("b")))
    assert relay.stats.frames == 2


def test_citations_that_were_held_back_go_out_before_the_error():
    cited = event("output_text.annotation.added", annotation=citation(0))
    *_, held, _ = payloads(run(ResponsesToChat(), text_delta("a"), cited, "{"))
    [annotation] = held["choices"][0]["delta"]["annotations"]
    assert annotation["url_citation"]["url"] == "u0"


@pytest.mark.parametrize("status", [None, "incomplete"])
def test_a_failure_does_not_close_the_arguments_of_a_call_that_may_be_cut(status):
    item = {"type": "custom_tool_call", "name": "f", "input": "rm", "status": status}
    *_, last, _ = payloads(run(ResponsesToChat(), event("output_item.done", item=item)))
    assert last["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] == "rm"


def test_an_error_does_not_repeat_the_output(side):
    relay = side.converter()
    output = run(relay, side.text("x" * 40_000), side.start, "{")
    check_contract(relay, output)
    assert relay.outcome == (502, Reason.MALFORMED)


@pytest.mark.parametrize("reason", ["SECRET", Reason.COMPLETED, Reason.CANCELLED])
def test_fail_takes_only_a_reason_for_failure(side, reason):
    relay = side.converter()
    with pytest.raises(ValueError, match="must be one of"):
        relay.fail(reason)
    assert relay.outcome is None


def test_output_past_the_limit_fails_and_is_not_sent(side):
    relay = side.converter(max_output_bytes=1000)
    output = run(relay, side.start, side.text("SECRET" * 200), side.end)
    assert b"SECRET" not in output
    assert relay.outcome == (502, Reason.OUTPUT_LIMIT)
    check_contract(relay, output)


@pytest.mark.parametrize(("deltas", "status"), [(80, 200), (101, 502)])
def test_the_output_limit_is_on_the_sum_of_the_deltas(side, deltas, status):
    relay = side.converter(max_output_bytes=10_000)
    run(relay, side.start, *[side.text("é" * 50)] * deltas, side.end)
    assert relay.outcome.status == status


@pytest.mark.parametrize(
    ("converter", "filler"),
    [
        (ChatToResponses, lambda n: call(n, f"c{n}", "f")),
        (ChatToResponses, lambda n: call(0, arguments="nameless")),
        (ChatToResponses, lambda n: chunk(reasoning_details=[{"type": "x", "data": "opaque"}])),
        (ChatToResponses, lambda n: chunk(choice={"logprobs": {"content": LOGPROBS}})),
        (ChatToResponses, lambda n: chunk(annotations=[citation(n)])),
        (ChatToResponses, lambda n: chunk(reasoning_opaque="opaque")),
        (ResponsesToChat, lambda n: text_delta("", logprobs=LOGPROBS)),
        (ResponsesToChat, lambda n: event("output_text.annotation.added", annotation=citation(n))),
        (ResponsesToChat, lambda n: text_delta("", n)),
        (ResponsesToChat, lambda n: event("function_call_arguments.delta", delta="nameless")),
    ],
)
def test_what_is_held_beside_text_counts_toward_the_output_limit(converter, filler):
    relay = converter(max_output_bytes=1000)
    check_contract(relay, relay.feed(sse(*map(filler, range(200)))))
    assert relay.outcome.reason is Reason.OUTPUT_LIMIT


def test_carried_reasoning_counts_toward_the_output_limit():
    relay = ResponsesToChat(max_output_bytes=1000)
    item = {"type": "reasoning", "encrypted_content": "x" * 2000}
    check_contract(relay, run(relay, event("output_item.done", item=item), lifecycle("completed")))
    assert relay.outcome.reason is Reason.OUTPUT_LIMIT


def relay_from_chat(request, **limits):
    request = {"model": "m", "input": "hi", "stream": True} | request
    return translate_request(request, to="chat").relay(**limits)


def test_arguments_that_wrap_a_custom_tools_input_count_toward_the_output_limit():
    relay = relay_from_chat({"tools": [{"type": "custom", "name": "f"}]}, max_output_bytes=1000)
    check_contract(relay, run(relay, call(0, "c", "f", "{" + " " * 2000)))
    assert relay.outcome.reason is Reason.OUTPUT_LIMIT


ERROR = {"code": "context_length_exceeded", "message": "Too long.", "detail": "SECRET"}


@pytest.mark.parametrize(
    "frame",
    [
        sse({"error": ERROR}),
        sse({"type": "error", "error": ERROR}),
        sse({"type": "error", **ERROR}),
        sse({"type": "error", "response": {}, **ERROR}),
        sse({"error": ERROR["message"], "code": ERROR["code"]}),
        b"event: error\n" + sse(ERROR),
    ],
)
def test_a_reported_error_keeps_its_code_and_message(side, frame):
    relay = side.converter()
    output = run(relay, side.start, frame, side.end)
    assert_failed(side, relay, output, Reason.UPSTREAM_ERROR)
    error = error_of(output)
    assert (error["code"], error["message"]) == ("context_length_exceeded", "Too long.")


@pytest.mark.parametrize(
    ("side", "payload", "code"),
    [
        (CHAT, chunk(top={"error": {"code": 429, "message": "m"}}), "429"),
        (CHAT, chunk(choice={"error": {"type": "overloaded"}}), "overloaded"),
        (CHAT, {"object": "error", "message": "m", "code": 400}, "400"),
        (CHAT, {"id": "up-1", "error": {"message": ""}}, "server_error"),
        (CHAT, {"error": "just text"}, "server_error"),
        (CHAT, b'error: {"code":400,"message":"m"}\n\n', "400"),
        (CHAT, chunk("error"), "server_error"),
        (CHAT, chunk("function_call_filter: MALFORMED_FUNCTION_CALL"), "server_error"),
        (CHAT, chunk("insufficient_system_resource"), "server_error"),
        (RESPONSES, lifecycle("failed", error=ERROR), "context_length_exceeded"),
        (RESPONSES, lifecycle("completed", status="failed"), "upstream_error"),
        (RESPONSES, lifecycle("failed", error=ERROR, usage=[]), "context_length_exceeded"),
        (RESPONSES, lifecycle("cancelled"), "upstream_error"),
    ],
)
def test_each_dialect_of_error_is_a_failure(side, payload, code):
    relay = side.converter()
    output = run(relay, side.start, payload, side.end)
    assert_failed(side, relay, output, Reason.UPSTREAM_ERROR)
    assert error_of(output)["code"] == code


@pytest.mark.parametrize("empty", [None, {}, {"code": "", "message": ""}])
def test_an_error_beside_a_failed_response_is_kept(empty):
    output = run(ResponsesToChat(), lifecycle("failed", error=empty) | {"error": ERROR})
    assert error_of(output)["message"] == "Too long."


@pytest.mark.parametrize(
    "error",
    [
        {"code": 400, "type": "exceed_context_size_error", "message": "No."},
        {"code": 413, "message": "No."},
        "This model's maximum context length is 8192 tokens.",
    ],
)
def test_an_overflow_inside_the_stream_has_the_code_that_clients_know(side, error):
    ask = ask_chat if side is CHAT else ask_responses
    output = run(ask(stream=True)(), side.start, {"error": error})
    assert error_of(output)["code"] == "context_length_exceeded"
    relay = ask()()
    body = json.loads(run(relay, side.start, {"error": error}))
    assert (relay.outcome.status, body["error"]["code"]) == (400, "context_length_exceeded")


def test_a_reported_error_is_bounded_and_stays_text(side):
    relay = side.converter()
    forged = "\n\ndata: [DONE]\n\n"
    output = run(relay, {"error": {"code": "c" * 10**6, "message": forged * 10**5}})
    check_contract(relay, output)
    assert error_of(output)["message"] == (forged * 100)[:1024]


def described(side, id="up-1", created=9, **usage):
    """A payload that gives the response's identity and usage."""
    if side is CHAT:
        return chunk(top={"id": id, "model": id, "created": created, "usage": usage})
    return lifecycle("created", id=id, model=id, created_at=created, usage=usage)


@pytest.mark.parametrize("number", [10**4300 - 1, -(10**4000), 1e308], ids=["+", "-", "float"])
@pytest.mark.parametrize("ends", [True, False])
def test_a_number_that_cannot_be_a_count_or_a_time_is_left_out(side, number, ends):
    details = {f"n{n}": number for n in range(32)}
    first = described(
        side, created=number, input_tokens=number, output_tokens=1, input_tokens_details=details
    )
    relay = side.converter()
    output = run(relay, first, side.start, side.end * ends)
    check_contract(relay, output)
    sdk.validate(output)
    assert (relay.stats.input_tokens, relay.stats.output_tokens) == (None, 1)


@pytest.mark.parametrize("char", ["\0", "😀", "\ud83d"], ids=["NUL", "emoji", "surrogate"])
def test_an_error_is_bounded_with_every_field_at_its_longest(side, char):
    details = {f"{n:2}{char * 62}": 1 for n in range(99)} | {f"{n:064}": 2**52 for n in range(99)}
    long = char * 5000
    first = described(
        side, long, input_tokens=1, input_tokens_details=details, output_tokens_details=details
    )
    relay = side.converter()
    error = {"code": long, "type": long, "message": "\ud83d" + "😀" * 5000}
    check_contract(relay, run(relay, first, {"error": error}))
    assert relay.outcome.reason is Reason.UPSTREAM_ERROR


def test_a_long_id_reaches_the_client_whole(side):
    relay = side.converter()
    first = payloads(relay.feed(sse(described(side, "i" * 600))))[0]
    assert first.get("response", first)["id"] == "i" * 600
    assert relay.stats.response_id == "i" * 256


def test_nesting_that_can_be_read_and_not_written_leaves_no_call_done():
    signed = json.dumps(chunk(reasoning_details=[{"type": "x", "data": "HOLE"}]))
    limit = sys.getrecursionlimit()
    for depth in range(limit - 150, limit):
        relay = ChatToResponses()
        nested = signed.replace('"HOLE"', "[" * depth + "]" * depth)
        check_contract(relay, run(relay, call(0, "a", "f", "{}"), nested, chunk("stop"), DONE))


def test_the_sdk_raises_a_chat_failure():
    output = run(ResponsesToChat(), RESPONSES.start, lifecycle("failed", error=ERROR))
    with pytest.raises(openai.APIError, match="Too long") as raised:
        sdk.final_completion(output)
    assert raised.value.code == "context_length_exceeded"


@pytest.mark.parametrize("after", [sse("{"), sse({"error": ERROR}), b"data: cut", b"x" * 600])
def test_nothing_after_the_terminal_changes_the_output_or_the_outcome(side, after):
    expected = run(side.converter(), side.start, side.end)
    for size in (7, 10_000):
        relay = side.converter(max_frame_bytes=500)
        assert run_in_pieces(relay, side.start + side.end + after, size) == expected
        assert relay.outcome == (200, Reason.COMPLETED)


def test_unknown_fields_and_event_types_are_not_errors(side):
    novel = side.text("!") | {"novel": {"a": [1]}}
    unknown = {"type": "novel", "delta": {"a": 1}, "id": 5}, {"type": "ping"}, b"event: ping\n", {}
    relay = side.converter()
    output = run(relay, side.start, *unknown, novel, side.end)
    assert output == run(side.converter(), side.start, side.text("!"), side.end)
    assert (relay.outcome.status, relay.stats.skipped) == (200, 3)


def test_half_a_surrogate_pair_keeps_its_escape(side):
    relay = side.converter()
    output = run(relay, side.start, side.text("\ud83d"), side.text("\ude00"), side.end)
    check_contract(relay, output)
    assert relay.outcome.status == 200
    assert b'"\\ud83d"' in output
    assert b'"\\ude00"' in output
    if side is CHAT:
        assert json.dumps("😀") in json.dumps(payloads(output)[-1])


def test_cancel_gives_499_and_no_bytes(side):
    relay = side.converter()
    relay.feed(side.start + b"data: x")
    assert relay.cancel() is None
    assert relay.feed(b"\n\n" + side.end) + relay.keepalive() + relay.finish() == b""
    assert relay.outcome == (499, Reason.CANCELLED)
    assert (relay.stats.disposition, relay.stats.discarded_bytes) == ("cancelled", 7)


def test_cancel_after_the_terminal_is_a_success(side):
    relay = side.converter()
    relay.feed(side.start + side.end)
    relay.cancel()
    assert (relay.outcome.status, relay.stats.disposition) == (200, "complete")
