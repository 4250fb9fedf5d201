"""A tool loop and a cancel need no code for each protocol."""

import pickle

import pytest

from sse_events import Stream
from sse_events.llm import Answer, AnswerStream, ToolCall
from tests.llm.answer.drive import answer_of, read
from tests.llm.answer.protocols import Anthropic, Chat, Gemini, Responses, each_protocol
from tests.llm.anthropic import wire as claude
from tests.llm.gemini import wire as gemini
from tests.llm.wire import DONE, chunk, event, function_call, lifecycle, message, sse

RESULTS = {
    Chat: {"role": "tool", "tool_call_id": "id_1", "content": "Sunny"},
    Responses: {"type": "function_call_output", "call_id": "id_1", "output": "Sunny"},
    Anthropic: {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "id_1", "content": "Sunny"}],
    },
    Gemini: {
        "role": "user",
        "parts": [
            {
                "functionResponse": {
                    "id": "id_1",
                    "name": "get_weather",
                    "response": {"output": "Sunny"},
                }
            }
        ],
    },
}
TEXT_TURNS = {
    Chat: {"role": "assistant", "content": "Let me see. "},
    Responses: {"type": "message", "role": "assistant", "content": "Let me see. "},
    Anthropic: {"role": "assistant", "content": [{"type": "text", "text": "Let me see."}]},
    Gemini: {"role": "model", "parts": [{"text": "Let me see. "}]},
}


def calling(protocol, text="Let me see. "):
    return protocol.opening + protocol.text(text) + protocol.call("{}") + protocol.ending(True)


@each_protocol
def test_results_are_in_the_answers_protocol_also_after_a_pickle(protocol):
    stored = pickle.dumps(answer_of(calling(protocol)))
    for answer in answer_of(calling(protocol)), pickle.loads(stored):
        assert answer.results({"id_1": "Sunny"}) == [RESULTS[protocol]]


@each_protocol
def test_an_answer_without_calls_has_no_results(protocol):
    assert answer_of(protocol.opening + protocol.text("a") + protocol.ending()).results({}) == []


@pytest.mark.parametrize(
    ("outputs", "named"), [({}, "no result.*id_1"), ({"id_1": "", "id_2": ""}, "no calls.*id_2")]
)
def test_a_missing_or_unknown_id_is_refused_by_name(outputs, named):
    with pytest.raises(ValueError, match=named):
        answer_of(calling(Chat)).results(outputs)


def test_calls_that_are_not_in_the_history_are_refused():
    with pytest.raises(ValueError, match="history"):
        Answer(calls=[ToolCall("a", "f", "{}")]).results({"a": ""})


def test_an_output_that_is_not_text_is_sent_as_json():
    [result] = answer_of(calling(Chat)).results({"id_1": {"°C": 21}})
    assert result["content"] == '{"°C": 21}'


def test_results_for_gemini_follow_the_calls_order_and_have_no_made_up_id():
    answer = answer_of(gemini.chunk(gemini.call("f"), gemini.call("g"), finish="STOP"))
    [turn] = answer.results({call.id: call.name * 2 for call in reversed(answer.calls)})
    assert [part["functionResponse"] for part in turn["parts"]] == [
        {"name": "f", "response": {"output": "ff"}},
        {"name": "g", "response": {"output": "gg"}},
    ]


def test_a_result_has_its_calls_kind_and_caller():
    caller = {"type": "program", "caller_id": "p"}
    custom = {"type": "custom_tool_call", "call_id": "b", "name": "g", "input": "x"}
    answer = answer_of(lifecycle("completed", output=[function_call("a", caller=caller), custom]))
    assert answer.results({"a": "1", "b": "2"}) == [
        {"type": "function_call_output", "call_id": "a", "output": "1", "caller": caller},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "2"},
    ]


def test_a_toolsets_name_is_the_calls_namespace_and_goes_back_with_its_result():
    answer = answer_of(claude.message(claude.tool("{}", toolset_name="browser"), reason="tool_use"))
    assert answer.calls[0].namespace == "browser"
    assert answer.results({"toolu_1": ""})[0]["content"][0]["toolset_name"] == "browser"


def test_a_responses_namespace_is_known_while_streaming_and_goes_back():
    added = event("output_item.added", output_index=0, item=function_call("a", namespace="files"))
    delta = event("function_call_arguments.delta", output_index=0, delta="{}")
    stream = AnswerStream(Stream([sse(added, delta, lifecycle("completed"))]))
    assert [stream.calls[each.call].namespace for each in stream] == ["files"]
    answer = stream.answer()
    assert (answer.calls[0].namespace, answer.history[0]["namespace"]) == ("files", "files")


@each_protocol
def test_a_cancel_at_any_delta_leaves_the_text_as_history_and_never_a_call(protocol):
    for count in range(1, len(read(calling(protocol)).deltas) + 1):
        with AnswerStream(Stream([calling(protocol)])) as stream:
            list(zip(range(count), stream, strict=False))
        assert (stream.partial.history, stream.partial.calls) == ([TEXT_TURNS[protocol]], [])


def test_a_cancel_has_no_call_even_if_its_delta_came_with_the_answers_end():
    output = [message("Let me see. "), function_call("a", arguments="{}")]
    with AnswerStream(Stream([sse(lifecycle("completed", output=output))])) as stream:
        next(iter(stream))
    assert (stream.partial.history, stream.partial.calls) == ([TEXT_TURNS[Responses]], [])


@each_protocol
def test_a_cancel_after_only_white_space_leaves_no_history(protocol):
    with AnswerStream(Stream([calling(protocol, "\n")])) as stream:
        next(iter(stream))
    assert (stream.partial.text, stream.partial.history) == ("\n", [])


SHELL = {"type": "shell_call", "call_id": "s", "status": "completed"}
REFUSED_AFTER_A_CALL = {
    "chat": [Chat.call("{}"), chunk("content_filter"), DONE],
    "responses": [
        lifecycle(
            "incomplete",
            output=[function_call("a", arguments="{}", status="completed"), SHELL],
            incomplete_details={"reason": "content_filter"},
        )
    ],
    "anthropic": [claude.message(claude.thinking("a"), claude.tool("{}"), reason="refusal")],
    "gemini": [gemini.chunk(gemini.call("f", "c2ln")), gemini.chunk(finish="SAFETY")],
}


@pytest.mark.parametrize("name", REFUSED_AFTER_A_CALL)
def test_a_refused_answer_offers_no_call(name):
    answer = answer_of(*REFUSED_AFTER_A_CALL[name])
    assert (answer.finish_reason, answer.calls, answer.history) == ("content_filter", [], [])
