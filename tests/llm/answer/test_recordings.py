"""On real providers' streams, the answer agrees with the converters and with the SDK."""

import json

import pytest

from sse_events.llm import ChatToResponses, Reason, ResponsesToChat, translate_request
from tests.llm.answer.drive import read_chunks
from tests.llm.sdk import Reading, final_completion, final_response, read_chat, read_responses
from tests.llm.wire import frames_of, run
from tests.shared import shared_files

RECORDINGS = shared_files("streams/chat/*.sse", "streams/responses/*.sse")


def as_reading(answer):
    ending = "completed" if answer.finish_reason in ("stop", "tool_calls") else "incomplete"
    usage = answer.usage and answer.usage[:3]
    return Reading(
        answer.text, answer.refusal, answer.reasoning, tuple(answer.calls), usage, ending
    )


@pytest.mark.parametrize("path", RECORDINGS)
def test_the_answer_is_the_converters_at_any_chunking(path):
    stream, is_chat = path.read_bytes(), path.parent.name == "chat"
    relay = ChatToResponses() if is_chat else ResponsesToChat()
    output = run(relay, stream)
    deltas, answer, error = read_chunks([stream])
    for size in 7 if len(stream) < 50_000 else 997, 4096:
        pieces = (stream[start : start + size] for start in range(0, len(stream), size))
        assert read_chunks(pieces, "asyncio")[:2] == (deltas, answer)
    for kind in "text", "reasoning", "refusal":
        said = "".join(delta.text for delta in deltas if delta.kind == kind)
        assert said == getattr(answer or error.partial, kind)
    if error:
        assert error.reason is relay.outcome.reason
        return
    converted = (read_responses if is_chat else read_chat)(output)
    if converted.ending == "incomplete":  # A client's stream also has the start of a cut call.
        converted = converted._replace(calls=converted.calls[: len(answer.calls)])
    assert as_reading(answer) == converted


@pytest.mark.parametrize("path", shared_files("streams/*/openai-*.sse", "streams/*/azure-*.sse"))
def test_the_answer_is_the_sdks_on_openais_own_streams(path):
    stream = path.read_bytes()
    answer = read_chunks([frame.raw for frame in frames_of(stream)]).answer
    if path.parent.name == "chat":
        message = final_completion(stream).choices[0].message
        text, calls = message.content or "", [each.function for each in message.tool_calls or ()]
    elif path.stem == "openai-background-resumed":  # The SDK needs the start of the stream.
        with pytest.raises(RuntimeError):
            final_response(stream)
        return
    else:
        response = final_response(stream)
        text, calls = response.output_text, [i for i in response.output if hasattr(i, "call_id")]
    assert answer.text == text
    assert [call.name for call in answer.calls] == [call.name for call in calls]
    for ours, theirs in zip(answer.calls, calls, strict=True):
        is_custom = hasattr(theirs, "input")
        assert ours.json() == (
            {"input": theirs.input} if is_custom else json.loads(theirs.arguments)
        )


@pytest.mark.parametrize("path", shared_files("streams/chat/*.sse"))
def test_a_chat_history_is_what_the_gateway_would_send_back(path):
    stream = path.read_bytes()
    if (answer := read_chunks([stream]).answer) is None:
        assert ChatToResponses().feed(stream).count(b"response.completed") == 0
        return
    if answer.media:  # Responses has no way to send an image back as the assistant's.
        return
    items = json.loads(frames_of(run(ChatToResponses(), stream))[-1].data)["response"]["output"]
    asked = [{"role": "user", "content": "Hi"}, *items]
    messages = translate_request({"model": "m", "input": asked}, to="chat").body["messages"]
    assert answer.history == [each for each in messages if each["role"] == "assistant"]


@pytest.mark.parametrize("path", shared_files("streams/other/deep*"))
def test_a_recording_of_anything_else_is_told_so(path):
    deltas, _, error = read_chunks([path.read_bytes()])
    assert (deltas, error.reason, "not an LLM's" in error.message) == ([], Reason.MALFORMED, True)
