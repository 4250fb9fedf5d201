"""Usage means the same in an answer, in the stats and in a converted stream."""

import pytest

from sse_events.llm import ChatToResponses, Passthrough, Usage
from tests.llm.answer.drive import read
from tests.llm.answer.protocols import Gemini, candidate, named
from tests.llm.wire import DONE, chunk, payloads, run, sse


def chat(prompt, completion, total, **more):
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total}
    return sse(chunk("stop", content="a", top={"usage": usage | more}), DONE)


def anthropic(start, end=None):
    stream = named("message_start", message={"type": "message", "usage": start})
    if end is None:
        return stream
    return stream + named("message_delta", delta={"stop_reason": "end_turn"}, usage=end)


def counts(input, output, cached=None, **more):
    return {
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_input_tokens": cached,
    } | more


REASONING = {"completion_tokens_details": {"reasoning_tokens": 140}}
COMPACTED = [counts(100, 83, 900, type="compaction"), counts(181, 8, 0, type="message")]
THOUGHT = {"candidatesTokenCount": 5, "thoughtsTokenCount": 20, "totalTokenCount": 32}
CASES = {
    "reasoning apart": (chat(400, 60, 600, **REASONING), Usage(400, 200, 600, None, None, 140)),
    "reasoning within": (chat(400, 200, 600, **REASONING), Usage(400, 200, 600, None, None, 140)),
    "reasoning only in the total": (chat(15, 18, 175), Usage(15, 160, 175)),
    "a total of 0": (chat(15, 18, 0), Usage(15, 18, 33)),
    "later zeros": (chat(5, 3, 8).removesuffix(sse(DONE)) + chat(0, 0, 0), Usage(5, 3, 8)),
    "a cache apart": (chat(5, 2, 1007, cache_read_input_tokens=1000), Usage(1005, 2, 1007, 1000)),
    "Anthropic's cache": (
        anthropic(counts(5, 1, 1000), {"output_tokens": 2}),
        Usage(1005, 2, 1007, 1000),
    ),
    "zeros at the end": (anthropic(counts(40, 1, 0), counts(0, 2, 0)), Usage(40, 2, 42, 0)),
    "all from the cache": (anthropic(counts(40, 1), counts(0, 2, 40)), Usage(40, 2, 42, 40)),
    "a cut": (anthropic(counts(40, 8)), Usage(40)),
    "a compaction": (
        anthropic(counts(100, 7, 900), counts(181, 8, 0, iterations=COMPACTED)),
        Usage(1181, 91, 1272, 900),
    ),
    "Gemini's thoughts": (
        Gemini.text("a") + candidate(finishReason="STOP", usage=THOUGHT),
        Usage(7, 25, 32, None, None, 20),
    ),
}


@pytest.mark.parametrize(("stream", "usage"), CASES.values(), ids=CASES)
def test_an_answer_and_the_stats_have_the_same_counts(stream, usage):
    _, answer, error = read(stream)
    run(relay := Passthrough(), stream)
    in_stats = Usage(*(getattr(relay.stats, name) for name in Usage._fields))
    assert (answer or error.partial).usage == in_stats == usage


def test_a_converted_stream_has_them_too():
    usage = payloads(run(ChatToResponses(), chat(400, 60, 600, **REASONING)))[-1]["response"][
        "usage"
    ]
    assert (usage["output_tokens"], usage["total_tokens"]) == (200, 600)
