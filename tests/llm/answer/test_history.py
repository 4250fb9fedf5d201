"""`history` is what each kind of server wants back."""

import copy
import json
import pickle
import tracemalloc
from dataclasses import asdict, replace

import pytest

from sse_events.llm import Reason
from tests.llm.answer.drive import answer_of, read
from tests.llm.anthropic import wire as claude
from tests.llm.gemini import wire as gemini
from tests.llm.wire import (
    DONE,
    call,
    chunk,
    event,
    function_call,
    lifecycle,
    message,
    sse,
    text_delta,
)

CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
SIGNATURE = {"google": {"thought_signature": "s"}}


def detail(text, **more):
    return {"type": "reasoning.text", "index": 0, "text": text, **more}


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("deltas", "fields"),
    [
        ([{"content": "Hi"}], {"content": "Hi"}),
        ([{"reasoning_content": t} for t in "abc"], {"reasoning_content": "abc"}),
        ([{"reasoning_content": ""}], {"reasoning_content": ""}),
        (
            [{"reasoning": t, "reasoning_details": [detail(t)]} for t in "abc"]
            + [{"reasoning_details": [detail("", signature="s")]}],
            {"reasoning": "abc", "reasoning_details": [detail("abc", signature="s")]},
        ),
        ([{"content": [thinking(t)]} for t in "abc"], {"content": [thinking("abc")]}),
        ([{"content": "Hi", "reasoning_opaque": "s"}], {"content": "Hi", "reasoning_opaque": "s"}),
    ],
)
def test_a_chat_message_has_its_reasoning_where_the_server_put_it(deltas, fields):
    answer = answer_of(*(chunk(**each) for each in deltas), call(0, "a", "f"), chunk("stop"), DONE)
    assert answer.history == [{"role": "assistant", "content": "", "tool_calls": [CALL]} | fields]


def test_a_chat_call_of_a_custom_tool_goes_back_as_one():
    custom = {"id": "a", "type": "custom", "custom": {"name": "sh", "input": 'echo "é"'}}
    answer = answer_of(chunk(tool_calls=[{"index": 0, **custom}]), chunk("tool_calls"), DONE)
    assert answer.history[0]["tool_calls"] == [custom]
    assert answer.results({"a": "é"}) == [{"role": "tool", "tool_call_id": "a", "content": "é"}]


def test_a_calls_signature_goes_back_on_the_call():
    answer = answer_of(call(0, "a", "f", extra_content=SIGNATURE), chunk("stop"), DONE)
    assert answer.history[0]["tool_calls"] == [CALL | {"extra_content": SIGNATURE}]


def test_reasoning_that_led_to_nothing_is_no_message():
    assert answer_of(chunk("length", reasoning_content="Hm"), DONE).history == []


REASONING = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "e"}
CUSTOM = {"type": "custom_tool_call", "call_id": "b", "name": "sh", "input": 'echo "é"'}


def test_responses_items_go_back_as_the_server_listed_them():
    output = [
        REASONING,
        {"type": "web_search_call", "id": "ws", "action": {"type": "search"}},
        message("Looking.", id="msg", phase="commentary"),
        function_call("a", arguments="{}", id="fc", namespace="files"),
        CUSTOM,
    ]
    answer = answer_of(lifecycle("completed", output=output))
    assert answer.history == output
    assert answer.calls[1].json() == {"input": CUSTOM["input"]}


@pytest.mark.parametrize(
    "listed",
    [
        None,
        [],
        [REASONING, message("Hi"), function_call("a")],
        [REASONING | {"encrypted_content": None}, message("Hi"), function_call("a"), CUSTOM],
        [REASONING, function_call("a"), CUSTOM],
    ],
)
def test_items_are_made_from_the_answer_if_the_terminal_lacks_some_of_it(listed):
    answer = answer_of(
        event("output_item.done", output_index=0, item=REASONING),
        text_delta("Hi", 1),
        event("output_item.done", output_index=2, item=function_call("a")),
        event("output_item.done", output_index=3, item=CUSTOM),
        lifecycle("completed", output=listed),
    )
    said = {"type": "message", "role": "assistant", "content": "Hi"}
    assert answer.history == [REASONING, said, function_call("a", arguments="{}"), CUSTOM]


def test_a_character_that_was_cut_between_deltas_is_whole_in_the_history():
    halves = [chunk(reasoning=t, reasoning_details=[detail(t)]) for t in ("\ud83d", "\ude00")]
    [said] = answer_of(*halves, chunk("stop", content="Hi"), DONE).history
    assert said["reasoning"] == said["reasoning_details"][0]["text"] == "\U0001f600"


@pytest.mark.parametrize(
    "payloads",
    [
        [call(0, "a\ud83d", "f\ud83d", "{}", extra_content="\ud83d"), chunk("stop"), DONE],
        [lifecycle("completed", output=[message("\ud83d"), function_call("\ud83d", "\ud83d")])],
    ],
)
def test_half_a_character_is_nowhere_in_an_answer(payloads):
    answer = answer_of(*payloads)
    assert (
        "\ufffd".encode() in json.dumps([answer.history, answer.calls], ensure_ascii=False).encode()
    )


@pytest.mark.parametrize("written", ["{'a':1}", "[1]"])
def test_arguments_that_are_no_json_object_go_back_inside_one(written):
    chat = answer_of(call(0, "a", "f", written), chunk("tool_calls"), DONE)
    responses = answer_of(lifecycle("completed", output=[function_call("a", "f", written)]))
    assert chat.calls == responses.calls == [("a", "f", written)]
    for sent in chat.history[0]["tool_calls"][0]["function"], responses.history[0]:
        assert json.loads(sent["arguments"]) == {"invalid_arguments": written}


@pytest.mark.parametrize(
    ("listed", "kept"),
    [
        ([("a", 1), ("a", 2)], [0, 1]),
        ([("a", 1), ("a", 1), ("b", 1)], [0, 2]),
        ([(None, 1), (None, 1)], [0, 1]),
    ],
)
def test_each_call_is_in_the_history_once_under_the_id_that_its_result_will_have(listed, kept):
    output = [
        function_call(id, arguments=f'{{"x":{x}}}', namespace=f"n{at}")
        for at, (id, x) in enumerate(listed)
    ]
    answer = answer_of(lifecycle("completed", output=output))
    assert [(i["call_id"], i["name"], i["arguments"]) for i in answer.history] == answer.calls
    assert [item["namespace"] for item in answer.history] == [f"n{at}" for at in kept]


def finished(*items):
    return [event("output_item.done", output_index=at, item=each) for at, each in enumerate(items)]


@pytest.mark.parametrize("listed", [[], [0, 1, 3, 4], [0, 1, 2, 2, 3]])
def test_the_finished_items_stand_in_for_a_terminal_that_lacks_some(listed):
    items = [
        message("Looking.", id="msg", phase="commentary"),
        REASONING,
        {"type": "web_search_call", "id": "ws", "action": {"type": "search"}},
        REASONING | {"id": "rs2"},
        function_call("a", arguments="{}", id="fc", namespace="files"),
    ]
    first, second, *rest = finished(*items)
    terminal = lifecycle("completed", output=[items[at] for at in listed])
    assert answer_of(second, first, second, *rest, terminal).history == items


def test_the_history_says_what_the_answer_does():
    answer = answer_of(text_delta("Hello"), lifecycle("completed", output=[message("Bye")]))
    assert (answer.text, answer.history) == ("Bye", [message("Bye")])


@pytest.mark.parametrize("in_terminal", [True, False])
@pytest.mark.parametrize(
    ("value", "limit"), [("x" * 500_000, 1000), ([[]] * 100_000, 1_000_000)], ids=["text", "lists"]
)
def test_items_count_toward_the_output_limit_before_they_are_built(in_terminal, value, limit):
    item = {"type": "image_generation_call", "result": value}
    ending = lifecycle("completed", output=[item] if in_terminal else [])
    stream = sse(*([] if in_terminal else finished(item)), ending)
    tracemalloc.start()
    try:
        assert read(stream, max_output_bytes=limit).error.reason is Reason.OUTPUT_LIMIT
        assert tracemalloc.get_traced_memory()[1] < 6 * len(stream)
    finally:
        tracemalloc.stop()


def test_the_request_that_a_terminal_repeats_is_no_output():
    terminal = lifecycle("completed", instructions="x" * 5000, output=[message("Hi")])
    assert read(terminal, max_output_bytes=1000).answer.history == [message("Hi")]


def test_a_history_that_was_never_read_is_a_field_like_any_other():
    def fresh():
        return answer_of(lifecycle("completed", output=[message("Hi")]))

    for twin in pickle.loads(pickle.dumps(fresh())), copy.copy(fresh()), replace(fresh()):
        assert twin.history == asdict(fresh())["history"] == [message("Hi")]
    answer = fresh()
    assert answer.history is answer.history
    assert not hasattr(answer, "histories")


ONLY_REASONING = {
    "thinking, then a cut call": claude.message(
        claude.thinking("a"), claude.tool('{"b'), reason="max_tokens"
    ),
    "redacted thinking": claude.message(claude.whole("redacted_thinking", data="x")),
    "thinking, then white space": claude.message(claude.thinking("a"), claude.text("\n\n")),
    "a search that never ran": claude.message(
        claude.thinking("a"), claude.tool("{}", type="server_tool_use"), reason="max_tokens"
    ),
    "a fallback": claude.message(claude.thinking("a"), claude.whole("fallback"), reason="refusal"),
    "a thought": gemini.chunk(gemini.thought("a"), finish="MAX_TOKENS"),
    "a signature": gemini.chunk({"text": "", "thoughtSignature": "c2ln"}, finish="MAX_TOKENS"),
    "a cut shell call": lifecycle(
        "incomplete",
        output=[
            {"type": "reasoning", "encrypted_content": "e"},
            {"type": "shell_call", "call_id": "s", "status": "incomplete"},
        ],
    ),
}


@pytest.mark.parametrize("name", ONLY_REASONING)
def test_a_turn_that_led_to_nothing_has_no_history(name):
    assert answer_of(ONLY_REASONING[name]).history == []


def test_anthropics_history_does_not_end_in_thinking():
    answer = answer_of(claude.message(claude.text("a"), claude.thinking("b"), reason="max_tokens"))
    assert answer.history[0]["content"] == [{"type": "text", "text": "a"}]


def test_a_shell_call_that_the_server_ran_does_not_wait():
    output = [{"type": kind, "call_id": "s"} for kind in ("shell_call", "shell_call_output")]
    assert answer_of(lifecycle("completed", output=output)).finish_reason == "stop"
