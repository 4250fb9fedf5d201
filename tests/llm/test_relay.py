"""What holds of every relay, and of a user's own."""

from dataclasses import fields

import pytest

from sse_events.llm import ChatToResponses, Passthrough, Reason, Relay, ResponsesToChat, Stats
from tests.llm.wire import DONE, USAGE, chunk, lifecycle, run, sse, text_delta

CHAT = [chunk(content="a"), chunk("stop", top={"usage": USAGE}), DONE]
RESPONSES = [text_delta("a"), lifecycle("completed", usage=USAGE)]


class Shouting(Relay):
    def __init__(self):
        self.stats = Stats()

    def feed(self, chunk):
        return chunk.upper()

    def finish(self):
        self.settle(Reason.COMPLETED)
        return b""

    def fail(self, reason):
        self.settle(reason)
        return b""

    def cancel(self):
        self.settle(Reason.CANCELLED)

    def keepalive(self):
        return b""


@pytest.mark.parametrize("make", [Shouting, Passthrough, ChatToResponses, ResponsesToChat])
def test_a_subclass_settles_its_outcome_once(make):
    relay = make()
    assert relay.outcome is None
    relay.settle(Reason.TIMEOUT)
    assert relay.finish() == b""
    relay.cancel()
    assert relay.outcome == (504, Reason.TIMEOUT)


@pytest.mark.parametrize(
    ("make", "stream"), [(Passthrough, CHAT), (ChatToResponses, CHAT), (ResponsesToChat, RESPONSES)]
)
def test_stats_are_a_report_that_nothing_decides_by(make, stream):
    relay, (first, *rest) = make(), stream
    output = relay.feed(sse(first))
    for field in fields(Stats):
        if field.name.startswith("saw_") or field.name.endswith("_tokens"):
            setattr(relay.stats, field.name, True)
    relay.stats.model = relay.stats.response_id = relay.stats.protocol = "other"
    assert output + run(relay, *rest) == run(make(), *stream)
    assert relay.outcome == (200, Reason.COMPLETED)
