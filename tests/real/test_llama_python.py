"""The openai SDK, through the gateway, to a real llama-cpp-python."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.gateway.process import Gateway
from tests.real import llama_python
from tests.real.clients import WEATHER, ResponsesClient, connect, user
from tests.real.llama import CONTEXT, MODEL

pytestmark = pytest.mark.real

SMALL = "--n_ctx", str(CONTEXT)
STORY, TOO_LONG = [user("Tell me a long story.")], [user("word " * 2 * CONTEXT)]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A client of the manual's set-up, with a small context and no randomness."""
    llama_python.prepare(folder := tmp_path_factory.mktemp("documented"))
    arguments, flags = llama_python.documented_commands()
    with (
        llama_python.serve(folder, *arguments, *SMALL) as url,
        Gateway(
            url, *flags, "--upstream", url, "--port", "0", *llama_python.PREDICTABLE
        ) as gateway,
        connect(gateway.url) as sdk,
    ):
        yield ResponsesClient(sdk, streams=True)


@pytest.fixture(scope="module")
def unprepared(tmp_path_factory):
    """The Responses API of a server and a gateway that have none of that set-up."""
    with (
        llama_python.serve(tmp_path_factory.mktemp("plain"), *llama_python.PLAIN, *SMALL) as url,
        Gateway(url, "--set", "temperature=0") as gateway,
        connect(gateway.url) as sdk,
    ):
        yield sdk.responses


def test_a_message_of_two_texts_is_answered_with_usage(client):
    parts = [{"type": "input_text", "text": text} for text in ("We are in France.", "Say hello.")]
    reply = client.ask([user(parts)], limit=8)
    assert reply.text
    assert 0 < reply.output_tokens <= 8


def test_a_call_is_made_and_its_result_is_read(client):
    first = client.ask([user("What is the weather in Paris?")], tool=WEATHER, limit=64)
    [(id, name, arguments)] = first.calls
    assert (first.text, name, json.loads(arguments)) == ("", "get_weather", {"city": "Paris"})
    second = client.ask(
        [*first.history, client.result(id, "Sunny and warm.")], tool=WEATHER, limit=64
    )
    assert (second.text, second.calls) == ("Sunny and warm.", [])


def test_a_context_overflow_has_the_code_that_clients_know(client):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.ask(TOO_LONG)
    assert refusal.value.code == "context_length_exceeded"


def test_two_requests_at_once_are_both_answered_in_full(client):
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda _: client.ask(STORY, limit=24), range(2)))
    assert [reply.output_tokens for reply in replies] == [24, 24]


def test_without_the_set_up_an_error_points_to_it(unprepared):
    *_, last = unprepared.create(model=MODEL, input=TOO_LONG, stream=True)
    assert "--set stream=false --set stream_options=null" in last.response.error.message


def test_without_the_set_up_an_answer_that_a_second_request_interrupts_fails(unprepared):
    events = unprepared.create(model=MODEL, input=STORY, max_output_tokens=900, stream=True)
    next(event for event in events if event.type == "response.output_text.delta")
    assert unprepared.create(model=MODEL, input=STORY, max_output_tokens=2).output_text
    *_, last = events
    assert last.type == "response.failed"
    assert "ended before" in last.response.error.message
