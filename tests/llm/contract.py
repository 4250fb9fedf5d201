"""What must hold of a converter's whole output, whatever went in. The fuzzer checks it too."""

from sse_events.llm import ChatToResponses, Reason
from tests.llm.wire import DONE, chunk, frames_of, lifecycle, payloads, sse

TERMINALS = ("response.completed", "response.incomplete", "response.failed")
MAX_ERROR_BYTES = 32_768  # The message, id, model and usage, each at its longest and escaped.


def check_contract(relay, output):
    """Check a relay that has ended, and return its output's payloads."""
    frames = frames_of(output)
    assert b"".join(frame.raw for frame in frames) == output
    output.decode()
    outcome, sent = relay.outcome, payloads(output)
    failed = outcome.status != 200
    if failed:
        assert len(frames[-1].raw) < MAX_ERROR_BYTES
        assert not relay.stats.saw_completion
    if isinstance(relay, ChatToResponses):
        _check_responses(sent, frames, failed)
    else:
        _check_chat(sent, failed)

    more = sse(chunk("stop", content="x"), lifecycle("completed"), DONE, "{")
    assert relay.feed(more) + relay.keepalive() + relay.fail(Reason.BROKEN) + relay.finish() == b""
    relay.cancel()
    assert relay.outcome is outcome
    return sent


def _check_responses(events, frames, failed):
    kinds = [event["type"] for event in events]
    assert kinds == [frame.event for frame in frames]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert kinds[0] == "response.created"
    assert [kind for kind in kinds if kind in TERMINALS] == kinds[-1:]
    assert (kinds[-1] == "response.failed") == failed
    assert len({event["response"]["id"] for event in events if "response" in event}) == 1

    items, parts, speaking = {}, set(), set()
    for event in events:
        kind, index = event["type"], event.get("output_index")
        part = index, event.get("content_index"), event.get("summary_index")
        if kind == "response.output_item.added":
            assert index not in items
            items[index] = event["item"]["id"]
            if event["item"]["type"] in ("message", "reasoning"):
                assert not speaking
                speaking.add(index)
        elif kind == "response.output_item.done":
            assert items.pop(index) == event["item"]["id"]
            speaking.discard(index)
            assert not (failed and "call_id" in event["item"])
        elif kind.endswith("part.added"):
            parts.add(part)
        elif index is not None:
            assert items[index] == event["item_id"]
            assert part in parts or part == (index, None, None)
    assert kinds[-1] != "response.completed" or not items


def _check_chat(chunks, failed):
    *chunks, last = chunks
    assert not any(each == DONE or "error" in each for each in chunks)
    assert len({(each["id"], each["model"], each["created"]) for each in chunks}) <= 1
    endings = [
        each["choices"][0]["finish_reason"] if each["choices"] else "usage" for each in chunks
    ]
    if failed:
        assert list(last) == ["error"]
        assert not any(endings)
        return
    assert last == DONE
    if endings[-1] == "usage":
        endings.pop()
    assert endings[-1] in ("stop", "length", "content_filter", "tool_calls")
    assert not any(endings[:-1])
