"""The same pieces of arguments give the same call, whichever protocol they come in."""

import pytest

from sse_events import Stream
from sse_events.llm import AnswerStream
from tests.llm.wire import DONE, call, chunk, event, function_call, lifecycle, sse


def growing(text):
    return [text[:end] for end in range(1, len(text) + 1)]


NESTED = '{"a":{"a":1,"b":{}},"c":2}'
CASES = {
    "cumulative, or a nested object that was cut": (['{"a":', '{"a":1}'], None),
    "cumulative": (['{"a"', '{"a":', '{"a":1}'], '{"a":1}'),
    "cumulative and nested": (growing(NESTED), NESTED),
    "cumulative and cut": (['{"p"', '{"p":', '{"p":{"a":1'], None),
    "whole again at the end": (['{"a":', '"b', '{"a":"bc"}'], '{"a":"bc"}'),
    "snapshots": (['{"a":"b"}', '{"a":"bc"}'], '{"a":"bc"}'),
    "two values": (['{"a":1}', '{"b":{"a":1}}'], '{"a":1}{"b":{"a":1}}'),
    "ordinary": (['{"a":', '{"a":1}', "}"], '{"a":{"a":1}}'),
}


def as_chat(pieces):
    deltas = [call(arguments=each) for each in pieces]
    return call(0, "c", "f"), *deltas, chunk("tool_calls"), DONE


def as_responses(pieces):
    deltas = [event("function_call_arguments.delta", delta=each) for each in pieces]
    return event("output_item.added", item=function_call("c")), *deltas, lifecycle("completed")


@pytest.mark.parametrize("stream", [as_chat, as_responses])
@pytest.mark.parametrize(("pieces", "arguments"), CASES.values(), ids=CASES)
def test_one_policy(stream, pieces, arguments):
    answer = AnswerStream(Stream([sse(*stream(pieces))])).answer()
    assert answer.calls == ([("c", "f", arguments)] if arguments else [])
    assert answer.finish_reason == ("tool_calls" if arguments else "length")
