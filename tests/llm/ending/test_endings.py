"""How a response ended is judged once, so every relay and a JSON body must agree on it."""

import json
from typing import get_args

import pytest
from anthropic.types import StopReason
from anthropic.types.beta import BetaStopReason

from sse_events import Stream, encode
from sse_events.llm import (
    AnswerError,
    AnswerStream,
    ChatToResponses,
    Passthrough,
    Reason,
    ResponsesToChat,
    translate_request,
)
from tests.llm.parity import check_parity
from tests.llm.wire import (
    DONE,
    ROUGH_ERRORS,
    chunk,
    lifecycle,
    message,
    payloads,
    run,
    sse,
    text_delta,
)

COMPLETED, INCOMPLETE, FAILED = Reason.COMPLETED, Reason.INCOMPLETE, Reason.UPSTREAM_ERROR
TEXT = chunk(content="x")


def cases(table):
    return [(name, reason) for reason, names in table.items() for name in names.split()]


def judged(relay, *stream):
    run(relay, *stream)
    assert relay.stats.saw_completion == (relay.outcome.reason is COMPLETED)
    return relay.outcome.reason


def judged_as_body(protocol, body):
    request = (
        {"input": "hi"} if protocol == "chat" else {"messages": [{"role": "user", "content": "hi"}]}
    )
    relay = translate_request(json.dumps(request), to=protocol).relay()
    return judged(relay, json.dumps(body).encode())


CHAT_REASONS = {
    COMPLETED: """stop tool_calls function_call eos eos_token end_turn STOP COMPLETE completed new
        tool-calls endTurn delimiter""",
    INCOMPLETE: """length model_length repetition max_output_tokens MAX_TOKENS ERROR_LIMIT
        content_filter content_filter:RECITATION sensitive refusal guardrail_intervened SAFETY
        ERROR_TOXIC incomplete pause_turn content-filter contentFilter max_length maxTokens
        context_length_exceeded truncated interrupted pause-turn output.blocked""",
    FAILED: """error abort network_error insufficient_system_resource MALFORMED_FUNCTION_CALL
        malformed_model_output TIMEOUT cancelled failed server_error network-error networkError
        HTTPError request_aborted overloaded""",
}


@pytest.mark.parametrize(("name", "reason"), [*cases(CHAT_REASONS), ("server error", FAILED)])
@pytest.mark.parametrize("field", ["finish_reason", "native_finish_reason"])
def test_a_chat_finish_reason_decides_whether_it_is_the_servers_or_its_upstreams(
    field, name, reason
):
    ending = {"finish_reason": "stop", field: name}
    for make in Passthrough, ChatToResponses:
        assert judged(make(), TEXT, chunk(choice=ending), DONE) is reason
    assert judged_as_body("chat", {"choices": [{"message": {"content": "x"}, **ending}]}) is reason


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
@pytest.mark.parametrize(
    "choice",
    [{"finish_reason": "null"}, {"native_finish_reason": "stop"}, {"native_finish_reason": [1]}],
)
def test_what_is_no_finish_reason_does_not_end_a_stream(make, choice):
    assert judged(make(), chunk(content="x", choice=choice)) is Reason.TRUNCATED


@pytest.mark.parametrize(("name", "reason"), [("length", INCOMPLETE), ("error", FAILED)])
def test_a_passthrough_heeds_a_bad_ending_of_any_choice(name, reason):
    assert judged(Passthrough(), chunk("stop"), chunk(name, choice={"index": 1}), DONE) is reason


ERROR = {"code": "overloaded", "message": "Later."}
RESPONSES_ENDINGS = [
    ({"status": "completed", "error": {"code": "", "message": ""}}, COMPLETED),
    ({"status": "completed", "incomplete_details": {"reason": ""}}, COMPLETED),
    ({"status": "incomplete"}, INCOMPLETE),
    ({"status": "incomplete", "incomplete_details": {"reason": "steered"}}, INCOMPLETE),
    ({"status": "incomplete", "incomplete_details": {"reason": "new"}}, INCOMPLETE),
    ({"status": "completed", "incomplete_details": {"reason": "max_output_tokens"}}, INCOMPLETE),
    ({"status": "failed"}, FAILED),
    ({"status": "cancelled"}, FAILED),
    ({"status": "completed", "error": ERROR}, FAILED),
    ({"status": "completed", "error": {"detail": {"of": "its own"}}}, FAILED),
]


@pytest.mark.parametrize(("fields", "reason"), RESPONSES_ENDINGS)
def test_any_field_of_a_response_may_say_that_it_did_not_complete(fields, reason):
    for make in Passthrough, ResponsesToChat:
        assert judged(make(), text_delta("x"), lifecycle("completed", **fields)) is reason
    assert judged_as_body("responses", {"output": [message("x")], **fields}) is reason
    unreadable = lifecycle("completed", usage="much", **fields)
    assert judged(Passthrough(), text_delta("x"), unreadable) is reason


@pytest.mark.parametrize("make", [Passthrough, ResponsesToChat])
@pytest.mark.parametrize("kind", ["completed", "failed"])
def test_an_error_beside_the_response_is_reported(make, kind):
    relay = make()
    output = run(relay, text_delta("x"), lifecycle(kind, error=None) | {"error": ERROR})
    assert (relay.outcome.reason, relay.stats.error_code) == (FAILED, "overloaded")
    assert payloads(output)[-1]["error"]["message"] == "Later."


@pytest.mark.parametrize("make", [Passthrough, ResponsesToChat])
@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ("response.completed", COMPLETED),
        ("response.incomplete", INCOMPLETE),
        ("response.failed", FAILED),
        ("response.in_progress", Reason.TRUNCATED),
    ],
)
def test_the_event_field_stands_in_for_a_missing_type(make, last, reason):
    delta = encode('{"delta":"x"}', event="response.output_text.delta")
    assert judged(make(), delta, encode('{"response":{}}', event=last)) is reason


def test_another_feed_may_name_an_event_after_a_response():
    assert run(relay := Passthrough(), encode("{}", event="response.ready"))
    assert (relay.outcome.reason, relay.stats.protocol) == (COMPLETED, None)


ANTHROPIC_REASONS = {
    COMPLETED: "end_turn stop_sequence tool_use",
    INCOMPLETE: "max_tokens model_context_window_exceeded pause_turn compaction refusal new",
    FAILED: "schema_enforcement_failed server_timeout",
}


@pytest.mark.parametrize(("name", "reason"), cases(ANTHROPIC_REASONS))
@pytest.mark.parametrize("usage", [None, "unreadable"])
@pytest.mark.parametrize("typed", [True, False])
def test_an_anthropic_stop_reason_decides(name, reason, usage, typed):
    events = {
        "message_start": {"message": {}},
        "message_delta": {"delta": {"stop_reason": name}, "usage": usage},
        "message_stop": {},
    }
    stream = [
        fields | {"type": kind} if typed else encode(json.dumps(fields), event=kind)
        for kind, fields in events.items()
    ]
    assert judged(Passthrough(), *stream) is reason


def test_every_stop_reason_of_the_anthropic_sdk_is_a_case():
    assert {*get_args(StopReason), *get_args(BetaStopReason)} <= dict(
        cases(ANTHROPIC_REASONS)
    ).keys()


GEMINI_REASONS = {
    COMPLETED: "STOP",
    INCOMPLETE: """MAX_TOKENS SAFETY RECITATION LANGUAGE OTHER BLOCKLIST PROHIBITED_CONTENT SPII
        IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_OTHER IMAGE_RECITATION TOO_MANY_TOOL_CALLS
        ESCALATION CONTINUATION MODEL_ARMOR NEW""",
    FAILED: """MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL NO_IMAGE
        MISSING_THOUGHT_SIGNATURE PUP_LIMITED_DISABLED""",
    Reason.TRUNCATED: "FINISH_REASON_UNSPECIFIED",
}


def candidate(reason):
    return {"candidates": [{"finishReason": reason}]}


@pytest.mark.parametrize(("name", "reason"), cases(GEMINI_REASONS))
@pytest.mark.parametrize("more", [{}, {"usageMetadata": "unreadable"}])
def test_a_gemini_finish_reason_decides(name, reason, more):
    assert judged(Passthrough(), candidate(name) | more) is reason


@pytest.mark.parametrize(
    "stream",
    [
        [{"promptFeedback": {"blockReason": "OTHER"}}],
        [{"promptFeedback": {"blockReason": "JAILBREAK"}, "usageMetadata": {}}],
        [candidate("STOP"), candidate("MAX_TOKENS")],
    ],
)
def test_a_blocked_prompt_or_a_later_cut_is_incomplete(stream):
    assert judged(Passthrough(), *stream) is INCOMPLETE


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
@pytest.mark.parametrize(
    "before", [b"", b": busy\n\n" * 2, b"data:\n\n", {"id": "a", "model": "m", "choices": []}]
)
def test_done_with_no_chunk_before_it_is_a_missing_answer(make, before):
    assert judged(make(), before, DONE) is Reason.TRUNCATED


HEARTBEATS = [{"id": "", "choices": None, "usage": None}, {"id": None, "usage": None}, {}]
COUNTS = {"prompt_tokens": 1}


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
@pytest.mark.parametrize("only", [*HEARTBEATS, {"usage": COUNTS}, {"choices": [], "usage": COUNTS}])
def test_a_heartbeat_or_usage_is_no_answer(make, only):
    assert judged(make(), only, DONE) is Reason.TRUNCATED


@pytest.mark.parametrize("heartbeat", HEARTBEATS)
def test_a_payload_with_every_field_empty_is_skipped(heartbeat):
    for make, text, end in (
        (ChatToResponses, TEXT, sse(chunk("stop"), DONE)),
        (ResponsesToChat, text_delta("x"), lifecycle("completed")),
    ):
        stream = [heartbeat, text, heartbeat, heartbeat, text, end]
        assert (judged(relay := make(), *stream), relay.stats.skipped) == (COMPLETED, 3)
        assert judged(Passthrough(), *stream) is COMPLETED
        check_parity(make, [sse(each) for each in stream])


@pytest.mark.parametrize(
    ("payload", "status"), [("hi", 200), ({"a": 1}, 200), ({"error": "x"}, 502)]
)
def test_done_may_end_another_feed_that_had_more_than_an_error(payload, status):
    run(relay := Passthrough(), payload, DONE)
    assert relay.outcome.status == status


BODY = json.dumps({"error": ERROR}).encode()
STRAY_ERRORS = {
    "a frame of its own": BODY + b"\n\n",
    "in the next frame": BODY + b"\n",
    "CR": b": busy\r" + BODY + b"\r\r",
    "CRLF": BODY + b"\r\n: busy\r\n",
    "several lines": json.dumps({"error": ERROR}, indent=2).encode() + b"\n",
    "in an array": json.dumps([{"error": ERROR}], indent=2).encode() + b"\n\n",
    "after data": sse(TEXT)[:-1] + BODY + b"\n\n",
    "after long data": sse(chunk(content="x" * 99_999))[:-1] + BODY + b"\n\n",
    "before many comments": BODY + b"\n" + b":\n" * 99_999,
    "vLLM's shape": json.dumps({"object": "error", **ERROR}).encode() + b"\n\n",
    "a field": b"error: %b\n\n" % json.dumps(ERROR).encode(),
    "a field beside data": b"error:%b\n" % json.dumps(ERROR).encode(),
}


@pytest.mark.parametrize("stray", STRAY_ERRORS.values(), ids=STRAY_ERRORS)
@pytest.mark.parametrize("rest", [[DONE], [TEXT, chunk("stop"), DONE]])
def test_an_error_outside_the_data_fails_the_response(stray, rest):
    frames = [sse(TEXT)] * 3 + [stray + sse(*rest)]
    for make in Passthrough, ChatToResponses:
        relay = make()
        assert (judged(relay, *frames), relay.stats.error_code) == (FAILED, "overloaded")
        check_parity(make, frames)
    with pytest.raises(AnswerError, match="Later"), AnswerStream(Stream(frames)) as stream:
        stream.answer()


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
@pytest.mark.parametrize(
    "stray",
    [
        b"error:1\r",
        BODY[:20] + b"\n",
        BODY + b" and more\n",
        b"error: out of memory\n\n",
        b'{"error":"x"}\n',
        b'{"detail":"Internal"}\n',
        b'{"detail":[{"msg":"x"}]}\n\n',
        b'{"message": "Endpoint request timed out"}\n\n',
    ],
)
def test_in_an_llm_stream_an_error_outside_the_data_need_not_be_json(make, stray):
    assert judged(make(), TEXT, stray, b"data:[DONE]\n\n") is FAILED


@pytest.mark.parametrize("make", [Passthrough, ResponsesToChat])
def test_an_error_event_is_one_even_with_a_delta(make):
    assert judged(make(), text_delta("x"), {"type": "response.failed", "delta": "x"}) is FAILED


@pytest.mark.parametrize("make", [Passthrough, ResponsesToChat])
def test_an_error_outside_the_data_fails_a_responses_stream_too(make):
    assert judged(make(), text_delta("x"), BODY + b"\n", lifecycle("completed")) is FAILED


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
def test_an_error_outside_the_data_may_open_the_stream(make):
    assert judged(make(), b"\xef\xbb\xbf" + BODY + b"\n\n", DONE) is FAILED


@pytest.mark.parametrize("make", [Passthrough, ChatToResponses])
@pytest.mark.parametrize(
    "harmless",
    [
        b": " + BODY + b"\n",
        b'{"error":null}\n',
        b"error: null\n",
        b"errors: {}\n",
        b"{error\n\n",
        b'{"detail":null}\n',
        b'{"type":"ping"}\n',
    ],
)
def test_a_line_that_only_mentions_an_error_is_none(make, harmless):
    assert judged(make(), TEXT, harmless, chunk("stop", content=BODY.decode()), DONE) is COMPLETED


@pytest.mark.parametrize("report", ROUGH_ERRORS)
def test_an_error_in_plain_text_or_with_no_blank_line_is_the_upstreams_in_every_relay(report):
    for relay, first in (
        (ChatToResponses(), chunk(content="a")),
        (ResponsesToChat(), text_delta("a")),
        (Passthrough(), chunk(content="a")),
    ):
        assert b"bad key" in run(relay, first, report)
        assert (relay.outcome.reason, relay.stats.malformed_cause) == (Reason.UPSTREAM_ERROR, None)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_an_id_hides_no_error_beside_the_data(line_end):
    lines = b"id:12345678", b'data:{"choices":[{"delta":{"content":"a"}}]}', b"error:x", b"", b""
    relay = Passthrough()
    relay.feed(line_end.join(lines[:2] + lines[3:]))
    assert not relay.stats.saw_error
    relay.feed(line_end.join(lines))
    assert relay.stats.saw_error
