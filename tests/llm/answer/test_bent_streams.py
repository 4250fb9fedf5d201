"""Streams as compatible servers are known to bend them, and as no server should send them."""

import json
import tracemalloc

import pytest

from sse_events.llm import Reason
from tests.llm.answer.drive import answer_of, read
from tests.llm.answer_parity import check_goes_fast, check_parity
from tests.llm.anthropic import wire as claude
from tests.llm.gemini import wire as gemini
from tests.llm.wire import DONE, call, chunk, lifecycle, sse, text_delta


def thinking_block(text, signature=""):
    return {"type": "thinking", "thinking": text, "signature": signature}


@pytest.mark.parametrize("with_signature", ["", "abcd"], ids=["alone", "with all the text again"])
def test_litellms_thinking_blocks_go_back_signed(with_signature):
    pieces = [
        chunk(reasoning_content=each, thinking_blocks=[thinking_block(each)]) for each in "abcd"
    ]
    redacted = {"type": "redacted_thinking", "data": "x"}
    signed = chunk(reasoning_content="", thinking_blocks=[thinking_block(with_signature, "sig")])
    rest = chunk(thinking_blocks=[redacted]), call(0, "a", "f", "{}"), chunk("tool_calls"), DONE
    body = sse(*pieces, signed, *rest)
    answer = answer_of(body)
    assert answer.reasoning == "abcd"
    assert answer.history[0]["thinking_blocks"] == [thinking_block("abcd", "sig"), redacted]
    assert "reasoning_details" not in answer.history[0]
    check_goes_fast(body, 3)


def test_a_thinking_block_that_comes_whole_after_its_text_is_not_said_twice():
    signed = chunk(reasoning_content="", thinking_blocks=[thinking_block("ab", "sig")])
    pieces = [chunk(reasoning_content=each) for each in "ab"]
    answer = answer_of(*pieces, signed, chunk("stop", content="c"), DONE)
    assert answer.reasoning == "ab"
    assert answer.history[0]["thinking_blocks"] == [thinking_block("ab", "sig")]


def test_perplexitys_search_results_are_citations():
    source = {"url": "https://a.example", "title": "A", "date": "2026-01-01"}
    top = {"search_results": [source], "citations": [source["url"]]}
    answer = answer_of(chunk(content="a", top=top), chunk("stop", top=top), DONE)
    assert answer.citations == [("https://a.example", "A", None, None, source)]


def test_anthropic_deltas_for_a_block_of_another_type_are_not_lost():
    thoughts = [("thinking_delta", {"thinking": each}) for each in "Hmm"]
    signature = "signature_delta", {"signature": "sig"}
    mixed = *claude.text(), *thoughts, signature, *claude.text("a", "b")[1:]
    first, *pieces = claude.tool('{"a"', ": 1}")
    interrupted = first, pieces[0], *claude.text("c", "d")[1:], pieces[1]
    body = claude.message(mixed, interrupted, reason="tool_use")
    answer = answer_of(body)
    assert (answer.reasoning, answer.text, answer.calls[0].json()) == ("Hmm", "abcd", {"a": 1})
    assert answer.history[0]["content"][0] == thinking_block("Hmm", "sig")
    check_parity(body)


def test_arguments_for_a_text_block_are_a_failure_and_not_a_lost_call():
    body = claude.message((*claude.text("a"), *claude.tool("{}")[1:]), reason="tool_use")
    assert read(body).error.reason is Reason.MALFORMED


COLLIDING = 3 * (2**61 - 1)


@pytest.mark.parametrize(
    "body",
    [
        claude.sse(claude.begin(), claude.start(COLLIDING, claude.text()[0])),
        sse(call(COLLIDING, "a", "f", "{}")),
        sse(lifecycle("created"), text_delta("a", COLLIDING)),
        sse(lifecycle("created"), text_delta("a", content_index=COLLIDING)),
    ],
    ids=["block", "call", "item", "part"],
)
def test_an_index_so_large_that_hashes_collide_is_refused(body):
    assert read(body).error.reason is Reason.MALFORMED


def test_a_support_that_cites_many_chunks_takes_linear_memory():
    count = 1000
    grounding = {
        "groundingChunks": [{"web": {"uri": f"https://a.example/{n}"}} for n in range(count)],
        "groundingSupports": [
            {"segment": {"endIndex": 1}, "groundingChunkIndices": [*range(count)]}
        ],
    }
    payload = gemini.chunk("a", finish="STOP", groundingMetadata=grounding)
    tracemalloc.start()
    try:
        citations = answer_of(payload).citations
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [each[2:4] for each in citations] == [(0, 1)] * count
    assert peak < 100 * len(json.dumps(payload))


@pytest.mark.parametrize("empty", ["", {}, [], False])
def test_an_unused_field_may_be_an_empty_value_of_any_type(empty):
    unused = dict.fromkeys(["images", "audio", "thinking_blocks", "tool_calls"], empty)
    answer = answer_of(chunk(content="a", **unused), chunk("stop"), DONE)
    assert (answer.text, answer.media) == ("a", [])


@pytest.mark.parametrize(
    "body",
    [
        claude.message(claude.tool("{}"), claude.tool("{}", name="g"), reason="tool_use"),
        gemini.chunk(gemini.call("f", id="0"), gemini.call("g", id="0"), finish="STOP"),
    ],
    ids=["anthropic", "gemini"],
)
def test_calls_that_share_an_id_each_get_their_own_result(body):
    answer = answer_of(body)
    results = json.dumps(answer.results({call.id: f"of {call.name}" for call in answer.calls}))
    assert 0 < results.index("of f") < results.index("of g")
