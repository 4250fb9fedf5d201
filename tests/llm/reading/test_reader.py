"""What a reader's author need not think of."""

import pytest

from sse_events.llm import ChatToResponses, Passthrough, Reason, ResponsesToChat
from sse_events.llm._chat._calls import ChatCalls
from sse_events.llm._chat._reader import ChatReader
from sse_events.llm._responses._texts import ResponsesTexts
from tests.llm.parity import check_parity
from tests.llm.wire import DONE, call, chunk, run, sse, text_delta


class Echoing(ChatReader):
    def _read_content(self, delta, *rest):
        self._writer_off_fast_path().open_text("refusal").add(delta.content)
        super()._read_content(delta, *rest)


class WithANewBranch(ChatToResponses):
    _reader_type = Echoing


def test_a_new_branch_that_uses_the_writer_is_never_skipped():
    stream = [sse(each) for each in (*(chunk(content=text) for text in "abc"), chunk("stop"), DONE)]
    assert check_parity(WithANewBranch, stream) == 0


@pytest.mark.parametrize(
    ("converter", "helper", "method", "frames"),
    [
        (ChatToResponses, ChatCalls, "_place", [call(0, "c", "f"), *[call(0, arguments="1")] * 3]),
        (ResponsesToChat, ResponsesTexts, "add", [text_delta("a")] * 3),
    ],
)
def test_a_new_branch_in_a_readers_helper_is_never_skipped(
    converter, helper, method, frames, monkeypatch
):
    old = getattr(helper, method)

    def with_a_new_branch(self, *arguments):
        self._writer_off_fast_path().open_text("refusal").add("!")
        return old(self, *arguments)

    monkeypatch.setattr(helper, method, with_a_new_branch)
    assert check_parity(converter, [sse(each) for each in frames]) == 0


def test_the_counts_of_types_may_be_cleared_in_mid_stream():
    relay, delta = Passthrough(), sse(chunk(content="a"))
    relay.feed(delta * 3)
    relay.stats.event_types.clear()
    relay.feed(delta)
    run(relay, chunk("stop"), DONE)
    assert (relay.stats.event_types, relay.outcome.reason) == ({"message": 3}, Reason.COMPLETED)
