"""A <think> block that opens the text is reasoning, however the deltas cut it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_events import BACKEND, Stream
from sse_events.llm import AnswerStream, ChatToResponses, Reason, translate_request
from tests.llm.contract import check_contract
from tests.llm.parity import check_parity
from tests.llm.sdk import validate
from tests.llm.wire import (
    DONE,
    ask_chat,
    ask_responses,
    call,
    chunk,
    lifecycle,
    message,
    payloads,
    run,
    sse,
    text_delta,
)

STOP = chunk("stop"), DONE
CASES = {
    "a block": ("<think>a < b</think>Yes", "a < b", "Yes"),
    "white space around it": ("\n <think>\na\n</think>\n\nYes ", "\na\n", "Yes "),
    "a later tag": ("<think>a</think>b<think>c</think>", "a", "b<think>c</think>"),
    "a tag after text": ("So <think>a</think>", "", "So <think>a</think>"),
    "another tag": (" <thin>a", "", " <thin>a"),
    "half a tag": (" <thi", "", " <thi"),
    "no end": ("<think>a</thi", "a</thi", ""),
    "nearly an end": ("<think></th</</think>b", "</th</", "b"),
    "an empty block": ("<think></think>b", "", "b"),
}


def tagged(**options):
    return ChatToResponses(think_tags=True, **options)


def output_of(*stream):
    relay = tagged()
    output = run(relay, *stream)
    validate(output)
    return check_contract(relay, output)[-1]["response"]["output"]


def texts(items, field):
    return "".join(part["text"] for item in items for part in item.get(field, ()))


def sent_back(items):
    history = [{"role": "user", "content": "hi"}, *items]
    return translate_request({"model": "m", "input": history}, to="chat").body["messages"][1]


@pytest.mark.parametrize(("written", "reasoning", "text"), CASES.values(), ids=CASES)
def test_the_deltas_may_cut_anywhere(written, reasoning, text):
    halves = [[written[:at], written[at:]] for at in range(len(written))]
    for pieces in [*halves, written]:
        relay = tagged()
        events = payloads(run(relay, *(chunk(content=each) for each in pieces), *STOP))
        items = events[-1]["response"]["output"]
        assert (texts(items, "summary"), texts(items, "content")) == (reasoning, text)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "/think>", "think>", " ", "a"])))
def test_the_next_turn_has_the_text_as_the_server_wrote_it(pieces):
    stream = *(chunk(content=each) for each in pieces), call(0, "c", "f", "{}"), *STOP
    sent = sent_back(output_of(*stream))
    assert (sent["content"], set(sent)) == (
        "".join(pieces),
        {"role", "content", "tool_calls"},
    )


def test_reasoning_in_a_field_goes_back_in_that_field():
    items = output_of(chunk(reasoning="r"), chunk(content="<think>t</think>a"), *STOP)
    assert texts(items, "summary") == "rt"
    assert sent_back(items) == {
        "role": "assistant",
        "content": "<think>t</think>a",
        "reasoning": "r",
    }


def test_the_fast_path_takes_deltas_inside_and_after_the_block():
    pieces = ["<think>", *"abc", "</", "think>", *"def"]
    taken = check_parity(
        tagged, [sse(each) for each in (*(chunk(content=p) for p in pieces), *STOP)]
    )
    assert taken == (len(pieces) - 1 if BACKEND == "native" else 0)


def test_logprobs_and_citations_are_those_of_the_text():
    def token(text):
        return chunk(content=text, choice={"logprobs": {"content": [{"token": text}]}})

    cited = {"type": "url_citation", "url": "u", "start_index": 16, "end_index": 19}
    stream = *map(token, ["<think>", "a", "</think>", "Yes"]), chunk(annotations=[cited]), *STOP
    [part] = output_of(*stream)[1]["content"]
    assert [each["token"] for each in part["logprobs"]] == ["Yes"]
    assert [(each["start_index"], each["end_index"]) for each in part["annotations"]] == [(0, 3)]


def test_what_was_held_back_goes_out_before_a_failure():
    events = payloads(run(tagged(), chunk(content="<thi")))
    assert [each.get("delta") for each in events[-2:]] == ["<thi", None]


@pytest.mark.parametrize("limit", [1, 1000])
def test_white_space_that_is_held_back_counts_toward_the_limit(limit):
    relay = tagged(max_output_bytes=limit)
    run(relay, *[chunk(content=" " * 100)] * 11, *STOP)
    assert relay.outcome.reason is Reason.OUTPUT_LIMIT


def test_it_is_off_by_default_and_only_for_a_chat_upstream():
    stream = chunk(content="<think>a</think>b"), *STOP
    assert texts(json.loads(run(ask_chat()(), *stream))["output"], "summary") == ""
    assert texts(json.loads(run(ask_chat()(think_tags=True), *stream))["output"], "summary") == "a"
    with pytest.raises(ValueError, match="Chat upstream"):
        ask_responses()(think_tags=True)


def as_chat(pieces):
    return *(chunk(content=each) for each in pieces), *STOP


def as_responses(pieces):
    return *map(text_delta, pieces), lifecycle("completed", output=[message("".join(pieces))])


@pytest.mark.parametrize("stream", [as_chat, as_responses])
@pytest.mark.parametrize(("written", "reasoning", "text"), CASES.values(), ids=CASES)
def test_an_answer_is_split_alike_and_its_history_is_not(stream, written, reasoning, text):
    for pieces in [written], written:
        answer = AnswerStream(Stream([sse(*stream(pieces))]), think_tags=True).answer()
        assert (answer.reasoning, answer.text) == (reasoning, text)
        assert answer.history == AnswerStream(Stream([sse(*stream(pieces))])).answer().history


def test_a_finished_text_that_contradicts_its_deltas_loses_its_block_too():
    finished = lifecycle("completed", output=[message("<think>a</think>c")])
    stream = Stream([sse(text_delta("<think>a</think>b"), finished)])
    answer = AnswerStream(stream, think_tags=True).answer()
    assert (answer.reasoning, answer.text) == ("a", "c")
