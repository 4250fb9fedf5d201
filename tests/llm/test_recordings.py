"""Real providers' streams, through each relay and back in through the openai SDK."""

import json
import random

import pytest

from sse_events import encode
from sse_events.llm import ChatToResponses, Passthrough, ResponsesToChat
from tests.llm.contract import check_contract
from tests.llm.sdk import Reading, final_response, read_chat, read_responses
from tests.llm.wire import DONE, frames_of, payloads, run, run_in_pieces
from tests.shared import shared_files

CONVERTERS = {"chat": ChatToResponses, "responses": ResponsesToChat}
CONVERTIBLE = shared_files("streams/chat/*.sse", "streams/responses/*.sse")
FAILURES = {
    "evroc-cut-off": "server_error",
    "groq-error-frame": "tool_use_failed",
    "openrouter-error-in-chunk": "400",
}


def chat_meaning(stream):
    """A plain reading of a whole Chat recording."""
    text = refusal = reasoning = ""
    calls, usage, ending = {}, None, "completed"
    for chunk in (each for each in payloads(stream) if each != DONE):
        if counts := chunk.get("usage") or chunk.get("x_groq", {}).get("usage"):
            input, total = counts["prompt_tokens"], counts["total_tokens"]
            usage = input, total and total - input, total  # xAI counts reasoning only in the total.
        for choice in chunk["choices"]:
            delta = {key: value for key, value in choice["delta"].items() if value}
            details = "".join(each.get("text", "") for each in delta.get("reasoning_details", []))
            reasoning += delta.get("reasoning_content") or delta.get("reasoning") or details
            refusal += delta.get("refusal", "")
            content = delta.get("content", "")
            for part in [{"text": content}] if isinstance(content, str) else content:
                text += part.get("text", "")
                reasoning += "".join(
                    p["text"] for p in part.get("thinking", part.get("summary", []))
                )
            for fragment in delta.get("tool_calls", []):
                function = fragment["function"]
                call = calls.setdefault(
                    fragment["index"], [fragment.get("id"), function.get("name"), ""]
                )
                call[2] += function.get("arguments") or ""
            if choice.get("finish_reason") == "length":
                ending = "incomplete"
    calls = tuple((id, name, arguments or "{}") for id, name, arguments in calls.values())
    return Reading(text, refusal, reasoning, calls, usage, ending)


def responses_meaning(stream):
    """What a Responses recording's own terminal says."""
    response = [each for each in payloads(stream) if each != DONE][-1]["response"]
    items, usage = response["output"], response["usage"]
    parts = [p for item in items for key in ("content", "summary") for p in item.get(key) or []]

    def joined(kind, between=""):
        return between.join(p.get("text", p.get("refusal")) for p in parts if p["type"] == kind)

    def arguments(item):
        wrapped = json.dumps(
            {"input": item.get("input")}, separators=(",", ":"), ensure_ascii=False
        )
        return item.get("arguments", wrapped)

    return Reading(
        joined("output_text"),
        joined("refusal"),
        joined("summary_text", "\n\n") + joined("reasoning_text"),
        tuple((i["call_id"], i["name"], arguments(i)) for i in items if "call_id" in i),
        (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]),
        response["status"],
    )


def convert(path, stream):
    relay = CONVERTERS[path.parent.name]()
    output = run(relay, stream)
    check_contract(relay, output)
    return relay, output


@pytest.mark.parametrize("path", shared_files("streams/chat/*.sse"))
def test_chat_recording_reads_as_responses_and_back(path):
    stream = path.read_bytes()
    relay, output = convert(path, stream)
    if path.stem in FAILURES:
        assert relay.outcome.status == 502
        assert read_responses(output).ending == "failed"
        assert final_response(output).error.code == FAILURES[path.stem]
    else:
        assert read_responses(output) == chat_meaning(stream)
        assert read_chat(run(ResponsesToChat(), output)) == chat_meaning(stream)


@pytest.mark.parametrize("path", shared_files("streams/responses/*.sse"))
def test_responses_recording_reads_as_chat_and_back(path):
    stream = path.read_bytes()
    _, output = convert(path, stream)
    assert read_chat(output) == responses_meaning(stream)
    assert read_responses(run(ChatToResponses(), output)) == responses_meaning(stream)


@pytest.mark.parametrize("path", CONVERTIBLE)
def test_framing_and_chunking_change_no_byte_of_the_output(path):
    stream = path.read_bytes()
    _, expected = convert(path, stream)
    spread = b"".join(
        encode(DONE if f.text == DONE else json.dumps(json.loads(f.text), indent=1), event=f.event)
        + b": between\n\nretry: 5\n\ndata:\n\nevent: ping\n\n"
        for f in frames_of(stream)
        if f.text
    )
    variants = [stream.replace(b"\n", end) for end in (b"\r", b"\r\n")]
    for variant in (*variants, b"\xef\xbb\xbf" + stream, spread):
        for size in (max(len(variant) // 5000, 1), 4096):
            assert run_in_pieces(CONVERTERS[path.parent.name](), variant, size) == expected


@pytest.mark.parametrize("path", CONVERTIBLE)
def test_a_cut_or_corrupted_recording_keeps_the_contract(path):
    stream = path.read_bytes()
    whole_relay, whole = convert(path, stream)
    raws = [frame.raw for frame in frames_of(stream)]
    rng = random.Random(path.stem)
    for index in rng.sample(range(len(raws)), min(len(raws), 6)):
        before, after = b"".join(raws[:index]), b"".join(raws[index + 1 :])
        valid = CONVERTERS[path.parent.name]()
        sent = valid.feed(before)
        assert whole.startswith(sent)
        cut = raws[index][: rng.randrange(len(raws[index]))] or b"d"
        for damaged in (before + cut, before + b'data: {"SECRET\n\n' + after):
            relay, output = convert(path, damaged)
            assert output.startswith(sent)
            assert b"SECRET" not in output
            assert relay.outcome.status == (whole_relay.outcome.status if valid.outcome else 502)


@pytest.mark.parametrize("path", shared_files("streams/*/*.sse"))
def test_passthrough_forwards_and_judges_a_recording(path):
    stream, relay = path.read_bytes(), Passthrough()
    assert run_in_pieces(relay, stream, 999) == stream
    failed = path.stem in (*FAILURES, "google-404-json-body")
    assert relay.outcome.status == (502 if failed else 200)
    stats = relay.stats
    assert stats.protocol == (None if path.parent.name == "other" else path.parent.name)
    assert (stats.bytes, stats.frames) == (len(stream), len(frames_of(stream)))
    if stats.protocol and not failed:
        assert stats.model
        assert stats.input_tokens > 0
        assert stats.output_tokens > 0


@pytest.mark.parametrize("path", CONVERTIBLE)
def test_a_converter_has_the_stats_of_a_passthrough(path):
    relays = Passthrough(clock=lambda: 0), CONVERTERS[path.parent.name](clock=lambda: 0)
    for relay in relays:
        run(relay, path.read_bytes())
    watched, converted = (relay.stats.as_dict() | {"skipped": 0} for relay in relays)
    if path.stem in FAILURES:  # A converter reads no further than a failure.
        watched, converted = watched["saw_error"], converted["saw_error"]
    assert watched == converted
