"""What a conversion holds stays within a few times its output limit, whatever the output is."""

import tracemalloc
from itertools import count

import pytest

from sse_events.llm import Reason
from tests.llm.wire import (
    ask_chat,
    ask_responses,
    call,
    chunk,
    event,
    function_call,
    message,
    sse,
    text_delta,
)

pytestmark = pytest.mark.slow

LIMIT = 512 * 1024
LOGPROBS = [{"token": "a", "logprob": -1, "top_logprobs": [{"token": "b", "logprob": -2}]}] * 20


def citation(n):
    return {"type": "url_citation", "url": f"u{n}"}


def added(n, item):
    return event("output_item.added", output_index=n, item=item)


FILLERS = {
    "chat": {
        "calls": lambda n: call(n, f"c{n}", "f", "{}"),
        "custom calls": lambda n: call(n, f"c{n}", "patch", '{"input":""}'),
        "signed calls": lambda n: call(n, f"c{n}", "f", thought_signature="s"),
        "repeated calls": lambda n: call(n, "c", "f", "{}"),
        "ids alone": lambda n: call(n, f"c{n}"),
        "indexes": lambda n: chunk(
            tool_calls=[{"index": n * 50 + i, "id": "c"} for i in range(50)]
        ),
        "logprobs": lambda n: chunk(content="a", choice={"logprobs": {"content": LOGPROBS}}),
        "citations": lambda n: chunk(annotations=[citation(n)] * 20),
        "items": lambda n: chunk(content="a", reasoning="b"),
        "details": lambda n: chunk(reasoning_details=[{"data": "x"}] * 50),
    },
    "responses": {
        "calls": lambda n: added(n, function_call(f"c{n}", id=f"i{n}")),
        "items": lambda n: added(n, message(id=f"i{n}")),
        "parts": lambda n: text_delta("a", content_index=n),
        "logprobs": lambda n: text_delta("a", logprobs=LOGPROBS),
        "citations": lambda n: event("output_text.annotation.added", annotation=citation(n)),
    },
}


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "body"])
@pytest.mark.parametrize(
    ("upstream", "name"), [(upstream, name) for upstream in FILLERS for name in FILLERS[upstream]]
)
def test_tiny_outputs_hold_at_most_four_times_the_limit(upstream, name, stream):
    tools = [{"type": "custom", "name": "patch"}]
    make = (
        ask_chat(stream=stream, tools=tools) if upstream == "chat" else ask_responses(stream=stream)
    )
    tracemalloc.start()
    try:
        relay = make(max_output_bytes=LIMIT)
        for n in count():
            relay.feed(sse(FILLERS[upstream][name](n)))
            if relay.outcome:
                break
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert relay.outcome.reason is Reason.OUTPUT_LIMIT
    assert peak < 4 * LIMIT
