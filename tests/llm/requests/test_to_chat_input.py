"""A Responses request's input items, as messages that a strict Chat server accepts."""

import json

import pytest

from sse_events.llm import RequestError
from sse_events.llm._requests._conversation import STRAY_RESULT
from tests.llm.translate import (
    HI,
    PATCH,
    STOP,
    answer,
    result,
    to_chat,
)
from tests.llm.wire import (
    call,
    chunk,
    function_call,
    message,
)


def messages(*input):
    return to_chat(*input).body["messages"]


def said(content):
    return {"role": "user", "content": content}


def text(text, type="text"):
    return {"type": type, "text": text}


def reasoning(summary):
    return {"type": "reasoning", "summary": [text(summary, "summary_text")]}


def agent_message(task):
    hidden = {"type": "encrypted_content", "encrypted_content": task}
    return {"type": "agent_message", "content": [text("Task:", "input_text"), hidden]}


def test_a_result_that_no_call_asked_for_is_a_user_message_that_says_so():
    unasked = {"type": "function_call_output", "name": "timer", "output": "Time is up."}
    assert messages(unasked) == [said(f"{STRAY_RESULT}\n\nTime is up.")]


def test_leading_instructions_are_one_system_message():
    rules = [{"role": role, "content": role} for role in ("developer", "system")]
    assert to_chat(*rules, HI, rules[0], instructions="first").body["messages"] == [
        {"role": "system", "content": "first\n\ndeveloper\n\nsystem"},
        said("hi\n\ndeveloper"),
    ]


def test_calls_in_a_row_are_one_message_and_their_results_follow_it():
    image = {"type": "input_image", "image_url": "data:,x"}
    history = message("sure"), function_call("a"), function_call("b"), result("a", [image]), HI
    messages = to_chat(HI, *history, result("b"), function_call("a"), result("a")).body["messages"]
    roles = [each["role"] for each in messages]
    assert roles == ["user", "assistant", "tool", "tool", "assistant", "user", "assistant", "tool"]
    assert [each["id"] for each in messages[1]["tool_calls"]] == ["a", "b"]
    assert messages[1]["content"] == "sure"
    assert messages[2]["content"] == "The result is attached to the next user message."
    assert messages[5]["content"] == [
        text("From the result of f, call a:"),
        {"type": "image_url", "image_url": {"url": "data:,x"}},
        text("hi"),
    ]


def test_each_results_images_say_which_call_they_are_from():
    a, b = ({"type": "input_image", "image_url": f"data:,{name}"} for name in "ab")
    results = result("b", [text("A cat.", "input_text"), b]), result("a", [a])
    *_, first, second, _, shown = messages(HI, function_call("a"), function_call("b"), *results)
    assert (first["tool_call_id"], second["content"]) == ("a", "A cat.")
    assert [part.get("text") or part["image_url"]["url"] for part in shown["content"]] == [
        *("From the result of f, call a:", "data:,a"),
        *("From the result of f, call b:", "data:,b"),
    ]


def test_a_call_whose_id_was_changed_keeps_its_signature():
    turn = answer(to_chat(), call(0, "ls:0", "f", "{}", thought_signature="sig"), *STOP)
    sent = messages(HI, *turn, result("ls:0"), *turn, result("ls:0"))
    calls = [(c["id"], c["thought_signature"]) for m in sent for c in m.get("tool_calls", ())]
    assert calls == [("ls:0", "sig"), ("ls:0001", "sig")]


STAND_IN = {"role": "assistant", "content": "(Reading the next message first.)"}


@pytest.mark.parametrize(
    "after",
    [
        [result("a"), HI],
        [HI],
        [result("a"), agent_message("Done.")],
        [result("a"), reasoning("hm"), HI],
        [result("a"), {"role": "developer", "content": "d"}],
        [result("a", [{"type": "input_image", "image_url": "data:,x"}])],
    ],
    ids=["user", "no result", "agent", "cut stream", "developer", "image"],
)
def test_a_stand_in_parts_a_result_from_a_user_message_alike_on_every_turn(after):
    sent = messages(HI, function_call("a"), *after)
    assert (sent[2]["role"], sent[3], sent[4]["role"]) == ("tool", STAND_IN, "user")
    assert messages(HI, function_call("a"), *after, reasoning("so"), message("x"), HI)[:5] == sent


@pytest.mark.parametrize("after", [[], [message("x"), HI], [function_call("b"), result("b")]])
def test_a_result_that_no_user_message_follows_gets_no_stand_in(after):
    assert STAND_IN not in messages(HI, function_call("a"), result("a"), *after)


def test_a_stand_in_has_the_reasoning_field_of_the_calls_before_it():
    sent = messages(HI, reasoning("hm"), function_call("a"), result("a"), HI)
    assert sent[3] == STAND_IN | {"reasoning_content": ""}


def detail(**fields):
    return {"type": "reasoning.text", "index": 0, **fields}


SIGNATURE = {"google": {"thought_signature": "sig"}}
ENCRYPTED = {"type": "reasoning.encrypted", "data": "opaque", "id": "a"}
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}], "signature": "sig"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            [chunk(reasoning_content="h"), chunk(reasoning_content="m")],
            [],
            {"reasoning_content": "hm"},
        ),
        (
            [chunk(reasoning=text, reasoning_details=[detail(text=text)]) for text in "hm"],
            [chunk(reasoning_details=[detail(signature="sig"), ENCRYPTED])],
            {
                "reasoning": "hm",
                "reasoning_details": [detail(text="hm", signature="sig"), ENCRYPTED],
            },
        ),
        (
            [chunk(reasoning_text="h"), chunk(reasoning_text="m", reasoning_opaque="sig")],
            [],
            {"reasoning_text": "hm", "reasoning_opaque": "sig"},
        ),
        ([chunk(content=[THINKING])], [], {"content": [THINKING]}),
        ([], [chunk(extra_content=SIGNATURE)], {"extra_content": SIGNATURE}),
    ],
)
def test_reasoning_goes_back_on_its_message_as_it_came(before, after, expected):
    items = answer(
        to_chat(), *before, call(0, "a", "f", "{}", extra_content=SIGNATURE), *after, *STOP
    )
    bare = [{k: v for k, v in item.items() if k not in ("id", "status")} for item in items]
    _, assistant, _ = to_chat(HI, *bare, result("a")).body["messages"]
    signed = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    calls = [signed | {"extra_content": SIGNATURE}]
    assert assistant == {"role": "assistant", "content": "", "tool_calls": calls, **expected}


def test_a_message_between_agents_is_a_user_message_with_all_its_text():
    assert messages(agent_message("Count.")) == [said("Task:\n\nCount.")]


@pytest.mark.parametrize(
    "item",
    [
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "42"}]},
        {"type": "mcp_call", "name": "f", "arguments": "{}", "output": "42"},
        {"type": "file_search_call", "queries": ["q"], "results": [{"text": "42"}]},
        {"type": "not_invented_yet", "note": "42"},
    ],
    ids=lambda item: item["type"],
)
def test_an_item_that_chat_has_no_form_for_reaches_the_model_as_json(item):
    [sent] = messages(item)
    assert (sent["role"], json.loads(sent["content"])) == ("user", item)


@pytest.mark.parametrize(
    "item",
    [
        {"type": "web_search_call", "action": {"type": "search", "query": "q"}},
        {"type": "tool_search_call", "execution": "server", "arguments": {}},
        {"type": "context_compaction", "id": "c", "encrypted_content": None},
    ],
    ids=lambda item: item["type"],
)
def test_an_item_that_says_nothing_is_left_out_and_named(item):
    exchange = to_chat(HI, item)
    assert (exchange.body["messages"], exchange.dropped) == ([HI], (f"input.{item['type']}",))


@pytest.mark.parametrize(
    ("item", "advice"),
    [
        ({"type": "item_reference", "id": "m"}, "`store: false`"),
        ({"type": "compaction_trigger"}, "a name other than OpenAI or Azure"),
        ({"type": "compaction", "encrypted_content": "x"}, "Start a new conversation"),
        (agent_message("gAAAAABo"), "Start a new conversation"),
        ({"type": "image_generation_call", "result": "AAAA"}, "in a user message"),
        ({"type": "configuration_update", "tools": {"add": [PATCH]}}, "own tools"),
    ],
)
def test_an_item_that_cannot_be_translated_is_refused_with_advice(item, advice):
    with pytest.raises(RequestError, match=rf"input\[1\].*{advice}"):
        to_chat(HI, item)


def test_user_messages_in_a_row_are_one():
    second = said([text("b", "input_text"), text("c", "input_text")])
    assert messages(said("a"), second, agent_message("d")) == [said("a\n\nb\n\nc\n\nTask:\n\nd")]


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_cache_breakpoint_stays_on_its_part(role):
    mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    first = {"role": role, "content": [text("a", "input_text") | mark]}
    sent = messages(first, {"role": role, "content": "b"})[0]
    assert sent == {"role": role, "content": [text("a") | mark, text("b")]}


@pytest.mark.parametrize("between", [chunk(reasoning_content="hm"), call(0, "a", "f", "{}")])
def test_text_that_the_stream_interrupted_goes_back_in_one_piece(between):
    items = answer(to_chat(), chunk(content="Hel"), between, chunk(content="lo"), *STOP)
    assert messages(HI, *items)[1]["content"] == "Hello"


def test_messages_that_were_written_apart_stay_paragraphs():
    final = message("c") | {"phase": "final_answer"}
    _, sent = messages(HI, message("a"), message("b"), reasoning("hm"), final)
    assert sent["content"] == "a\n\nb\n\nc"


@pytest.mark.parametrize(
    "value", ["sse-events.v1.eyJ0ZXh0Ijp7InJlYXNvbmluZ19jb250ZW50IjoiIn19", None]
)
def test_empty_reasoning_goes_back_as_an_empty_field(value):
    empty = {"type": "reasoning", "summary": [], "encrypted_content": value}
    assert messages(HI, empty, function_call("a"))[1]["reasoning_content"] == ""


@pytest.mark.parametrize("thought", ["hm\n\nso", ""])
def test_a_message_that_is_only_think_tags_goes_back_as_reasoning(thought):
    tagged = {"role": "assistant", "content": f"<think>\n{thought}\n</think>"}
    _, sent = messages(HI, message("Hel"), tagged, message("lo"))
    assert sent == {"role": "assistant", "content": "Hello", "reasoning_content": thought}


@pytest.mark.parametrize(
    ("role", "content"),
    [
        ("assistant", "<think>\nhm\n</think>Hi"),
        ("assistant", "<think>\na\n</think>Hi<think>\nb\n</think>"),
        ("user", "<think>\nhm\n</think>"),
    ],
)
def test_think_tags_in_other_text_stay_text(role, content):
    assert messages({"role": role, "content": content})[-1] == {"role": role, "content": content}


@pytest.mark.parametrize("turn", [reasoning("hm"), message("")], ids=["reasoning", "no text"])
def test_an_empty_turn_is_no_message(turn):
    assert messages(HI, turn) == [HI]
    assert messages(HI, turn, said("again")) == [said("hi\n\nagain")]


def test_a_refusal_alone_is_the_content_too():
    refused = {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}
    assert messages(HI, refused) == [HI, {"role": "assistant", "content": "No.", "refusal": "No."}]
