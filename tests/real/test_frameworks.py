"""Agent frameworks through the gateway, to a scripted model that reasons."""

import json

import pytest

from tests.gateway.process import Gateway
from tests.gateway.upstream import chunk, event
from tests.real import frameworks
from tests.real.frameworks import Report
from tests.real.script import answer, call, pieces, play, requests_to, thought

pytestmark = pytest.mark.real

NAMES = ["openai_agents", "pydantic", "langchain", "vercel"]
REPORT = Report(city="Paris", sky="sunny")
THOUGHT = "I should look it up."


def play_chat(upstream):
    reasoning = [chunk(reasoning_content=piece) for piece in pieces(THOUGHT)]
    play(
        upstream,
        reasoning + call("call_1", "get_weather", city="Paris"),
        answer(REPORT.model_dump_json()),
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_responses_client_finishes_a_tool_loop_on_a_chat_upstream(upstream, name):
    play_chat(upstream)
    with Gateway(upstream.url, protocol="chat") as gateway:
        report, reasoning = getattr(frameworks, name)(gateway.url, "responses")
    assert (report, reasoning) == (REPORT, THOUGHT)

    _, second = requests_to(upstream)
    assert second["response_format"]["json_schema"]["schema"]["required"] == ["city", "sky"]
    *_, called, result = second["messages"]
    assert called["reasoning_content"] == THOUGHT
    assert json.dumps(second).count(THOUGHT) == 1
    assert [call["id"] for call in called["tool_calls"]] == [result["tool_call_id"]] == ["call_1"]
    assert result["content"] == "Sunny in Paris."


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("reasoning", "field", "expected"),
    [
        (thought(THOUGHT), "reasoning_details", f"signed: {THOUGHT}"),
        ([chunk(reasoning_content="")], "reasoning_content", '""'),
    ],
    ids=["a signature", "an empty field"],
)
def test_what_a_server_demands_back_comes_back(upstream, name, reasoning, field, expected):
    first = reasoning + call("call_1", "get_weather", city="Paris")
    play(upstream, first, answer(REPORT.model_dump_json()))
    with Gateway(upstream.url, protocol="chat") as gateway:
        getattr(frameworks, name)(gateway.url, "responses")
    *_, called, _ = requests_to(upstream)[1]["messages"]
    assert expected in json.dumps(called[field])


def response(*outputs):
    """A Responses stream. Each output is an item, the name of its deltas, and their text."""
    head = {"id": "up_1", "object": "response", "created_at": 1, "model": "m"}
    frames = [event("response.created", response=head)]
    for index, (item, kind, text) in enumerate(outputs):
        begun = {key: item[key] for key in item.keys() & {"type", "id", "call_id", "name"}}
        frames.append(event("response.output_item.added", output_index=index, item=begun))
        frames += [
            event(f"response.{kind}.delta", output_index=index, delta=piece)
            for piece in pieces(text)
        ]
        frames.append(event("response.output_item.done", output_index=index, item=item))
    output = [item for item, _, _ in outputs]
    return [*frames, event("response.completed", response=head | {"output": output})]


def play_responses(upstream):
    arguments, report = json.dumps({"city": "Paris"}), REPORT.model_dump_json()
    reasoning = {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": THOUGHT}],
    }
    called = {
        "type": "function_call",
        "call_id": "call_1",
        "name": "get_weather",
        "arguments": arguments,
    }
    message = {"type": "message", "content": [{"type": "output_text", "text": report}]}
    turns = [
        response(
            (reasoning, "reasoning_summary_text", THOUGHT),
            (called, "function_call_arguments", arguments),
        ),
        response((message, "output_text", report)),
    ]
    upstream.plays(lambda turn: turn.stream(*turns.pop(0)))


# LangChain causes this warning itself, when it dumps the report that the SDK has parsed.
@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("name", NAMES)
def test_a_chat_client_finishes_a_tool_loop_on_a_responses_upstream(upstream, name):
    play_responses(upstream)
    with Gateway(upstream.url, protocol="responses") as gateway:
        report, reasoning = getattr(frameworks, name)(gateway.url, "chat")
    # Reasoning is no part of OpenAI's Chat API, and the other two clients pass over it.
    assert (report, reasoning) == (REPORT, THOUGHT if name in ("openai_agents", "pydantic") else "")

    _, second = requests_to(upstream)
    assert second["text"]["format"]["schema"]["required"] == ["city", "sky"]
    *_, called, result = second["input"]
    assert (called["call_id"], result["call_id"]) == ("call_1", "call_1")
    assert result["output"] == "Sunny in Paris."
    assert not [item for item in second["input"] if "role" in item and THOUGHT in json.dumps(item)]


def test_the_vercel_sdk_is_told_the_setting_that_it_needs(upstream):
    play_chat(upstream)
    with Gateway(upstream.url) as gateway:
        [error] = frameworks.run_vercel(gateway.url, "responses", store="default")["errors"]
    assert "store: false" in error.replace('"', "").replace("`", "")
