"""The events and snapshots of the SDKs' `.stream()` helpers, against those without `install`."""

import json
import random

import pydantic
import pytest
from openai.lib.streaming.chat import _completions

from sse_events import encode
from sse_events.bench._llm_workloads import KINDS, built_in
from sse_events.clients import install, uninstall
from tests.clients.dropins.sdks import RECORDINGS, describe, make_client
from tests.clients.dropins.test_body_reader import count_calls
from tests.clients.dropins.test_models import CALL, LOGPROB, USAGE, chunk


class Reply(pydantic.BaseModel):
    a: str


def helper(api, body, **options):
    client = make_client("sync", api, body)
    if api == "anthropic":
        return client.messages.stream(model="m", messages=[], max_tokens=1)
    if api == "responses":
        return client.responses.stream(model="m", input="")
    return client.chat.completions.stream(model="m", messages=[], **options)


def read(api, body, **options):
    """Each event when it came, and every Chat message that a snapshot has held, at the end."""
    events, messages = [], []
    try:
        with helper(api, body, **options) as stream:
            for event in stream:
                events.append(describe(event))
                if event.type == "chunk":
                    messages += [choice.message for choice in event.snapshot.choices]
    except Exception as error:
        events.append(type(error))
    return events, describe(messages)


def alike(api, body, **options):
    uninstall()
    expected = read(api, body, **options)
    install("openai", "anthropic", strict=False)
    assert read(api, body, **options) == expected
    return expected[0]


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_helper_gives_the_sdks_events(api, kind):
    events = alike(api, b"".join(built_in(api, kind, 8).chunks))
    assert len(events) > 8
    assert not isinstance(events[-1], type)


@pytest.mark.slow
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_a_helper_reads_a_recording_as_the_sdk_does(path):
    alike(path.parent.name, path.read_bytes())


def chat_body(payloads):
    return b"".join(encode(json.dumps(each)) for each in [chunk({"role": "assistant"}), *payloads])


# Each makes a chunk of a text.
CHUNKS = [
    lambda text: chunk({"content": text}),
    lambda text: chunk({"content": text}) | {"obfuscation": text, "system_fingerprint": "b"},
    lambda text: chunk({"content": text}) | {"usage": USAGE},
    lambda text: chunk({"content": text}, index=1),
    lambda text: chunk({"content": text}, finish_reason="stop"),
    lambda text: chunk({"content": text}, logprobs={"content": [LOGPROB]}),
    lambda text: chunk({"content": text, "role": "assistant"}),
    lambda text: chunk({"content": text, "refusal": None, "reasoning": None}),
    lambda text: chunk({"content": text, "reasoning": ""}),
    lambda text: chunk({"content": text, "reasoning": "r", "token_id": 1}),
    lambda text: chunk({"content": text, "parts": [1]}),
    lambda text: chunk({"content": text, "tool_calls": [CALL]}),
    lambda text: chunk({"content": [text]}),
    lambda text: chunk({"content": len(text)}),
    lambda text: chunk({"refusal": text}),
]


@pytest.mark.parametrize("count", [8, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_runs_of_any_chunks_add_up_to_the_sdks_snapshots(count):
    rng = random.Random(count)
    for _ in range(count):
        runs = rng.choices(CHUNKS, k=3)
        texts = ["a", "", " é", "\ud83d"]
        alike("chat", chat_body(make(rng.choice(texts)) for make in runs for _ in range(4)))


def test_text_is_parsed_as_it_comes_for_a_response_format():
    body = chat_body(chunk({"content": text}) for text in [" ", " ", " ", '{"a"', ':"b', '"', "}"])
    assert len(alike("chat", body, response_format=Reply)) == 15


def test_a_run_of_tokens_is_not_dumped_or_built_by_the_sdk(monkeypatch):
    install("openai", strict=False)
    merged = count_calls(monkeypatch, _completions, "accumulate_delta")
    built, own = [], _completions.ChunkEvent.construct
    monkeypatch.setattr(
        _completions.ChunkEvent, "construct", lambda **f: built.append(1) or own(**f)
    )
    assert len(read("chat", chat_body([chunk({"content": "a"})] * 20))[0]) == 41
    assert (len(merged), len(built)) == (3, 1)
