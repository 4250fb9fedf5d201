"""The official SDKs are the witnesses of what FakeModel writes."""

import asyncio
from itertools import islice

import anthropic
import httpx2
import openai
import pytest
from google.genai import errors

from sse_events import Stream
from sse_events.testing import FakeModel
from tests.testing.sdks import MESSAGES, PATHS, SDKS, Read, google, strict

TEXT = "  It is 18 °C\r\n\r\ndata: in\u2028Paris 🙂 "
CALLS = [("get_weather", {"city": "São Paulo", "days": [1, 2]}), ("get_time", {})]

INTERACTIONS = pytest.param("interactions", marks=pytest.mark.slow)  # Its SDK loads for seconds.
each_protocol = pytest.mark.parametrize(
    "protocol", ["chat", "responses", "anthropic", "gemini", INTERACTIONS]
)
each_way = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "unstreamed"])


@each_way
@each_protocol
def test_an_sdk_reads_the_text_reasoning_calls_and_usage(model, protocol, stream):
    model.reply(TEXT, reasoning="Let me see.", calls=CALLS, usage=(120, 45))
    assert SDKS[protocol](model.url, stream) == Read(TEXT, "Let me see.", CALLS, (120, 45))


@each_way
@each_protocol
def test_an_answer_may_be_empty(model, protocol, stream):
    model.reply()
    assert SDKS[protocol](model.url, stream) == Read("", "", [], (9, 0))


@each_protocol
def test_a_status_is_the_sdks_error_with_its_message(model, protocol):
    model.reply("No such key.", status=401)
    with pytest.raises(Exception, match="No such key") as raised:
        SDKS[protocol](model.url, True)
    assert (getattr(raised.value, "status_code", None) or raised.value.code) == 401


@pytest.mark.parametrize(
    ("protocol", "error"),
    [("chat", openai.APIError), ("anthropic", anthropic.APIError), ("gemini", errors.ServerError)],
)
@each_way
def test_the_error_fault_raises_in_the_sdk(model, protocol, error, stream):
    model.reply("One two", fault="error")
    with pytest.raises(error, match="overloaded"):
        SDKS[protocol](model.url, stream)


def test_the_error_fault_is_a_failed_response(model):
    model.reply("One two", fault="error")
    with strict(openai.OpenAI, model.url) as client:
        events = list(client.responses.create(model="m", input="Hi", stream=True))
    assert events[-1].response.error.code == "server_error"
    assert [event.sequence_number for event in events] == list(range(len(events)))


@pytest.mark.slow
def test_the_error_fault_is_an_interactions_error_event(model):
    model.reply("One two", fault="error")
    with google(model.url) as client:
        *_, last = client.interactions.create(model="m", input="Hi", stream=True)
    assert (last.event_type, last.error.code) == ("error", "service_unavailable")


@pytest.mark.parametrize("protocol", ["chat", "anthropic", "gemini", INTERACTIONS])
def test_an_sdk_ignores_the_heartbeats_of_a_stall(model, client, protocol):
    model.reply("One two", fault="stall", after=0)
    model.reply("One two")
    with client.stream("POST", PATHS[protocol], json={"stream": True}) as response:
        *_, heartbeat = islice(Stream(response.iter_raw()), 2)
    first, *rest = Stream([client.post(PATHS[protocol], json={"stream": True}).content])
    model.replay(b"".join(frame.raw for frame in (first, heartbeat, *rest)))
    assert SDKS[protocol](model.url, True).text == "One two"


def test_a_chunk_has_no_choice_only_if_the_client_asked_for_usage(model):
    with strict(openai.OpenAI, model.url) as client:
        for asked in False, True:
            *_, last = client.chat.completions.create(
                model="m", messages=MESSAGES, stream=True, stream_options={"include_usage": asked}
            )
            assert (last.choices == [], last.usage.total_tokens) == (asked, 14)


def test_it_can_be_started_and_asked_inside_an_event_loop():
    async def ask():
        http = httpx2.AsyncClient(verify=False, trust_env=False)
        with FakeModel() as model:
            model.reply("One two")
            async with openai.AsyncOpenAI(api_key="k", base_url=model.url, http_client=http) as sdk:
                return (await sdk.responses.create(model="m", input="Hi")).output_text

    assert asyncio.run(ask()) == "One two"
