"""`history` is what each kind of server wants back."""

import pytest

from tests.llm.answer.drive import answer_of
from tests.llm.wire import DONE, call, chunk, event, function_call, lifecycle, message, text_delta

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
    assert answer.history == [{"role": "assistant", "content": None, "tool_calls": [CALL]} | fields]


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
