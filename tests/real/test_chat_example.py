"""Tool loops on `AnswerStream`, against llama-server."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from sse_events.clients import open_stream
from sse_events.llm import AnswerStream
from tests.real.llama import MODEL, PATIENCE

pytestmark = pytest.mark.real

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat.py"
QUESTION = "What is the weather in Paris?"


def test_the_chat_example_runs_a_tool_and_answers_with_its_result(llama_url):
    ran = subprocess.run(
        [sys.executable, "-W", "error", EXAMPLE, llama_url, MODEL],
        input=QUESTION,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env=os.environ | {"no_proxy": "*", "OPENAI_API_KEY": ""},
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    called, _, answered = ran.stdout.partition(": Sunny and warm.]")
    assert called.replace(" ", "") == '[get_weather{"city":"Paris"}'
    assert answered.strip() == "Sunny and warm."


def ask(url, **request):
    request |= {"model": MODEL, "stream": True}
    with httpx.stream("POST", url, json=request, timeout=PATIENCE, trust_env=False) as response:
        return AnswerStream(open_stream(response)).answer()


def test_a_responses_history_is_taken_back(llama_url):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [{"type": "function", "name": "get_weather", "parameters": schema}]
    items = [{"role": "user", "content": QUESTION}]
    answer = ask(f"{llama_url}/responses", input=items, tools=tools)
    [call] = answer.calls
    assert (call.json(), answer.finish_reason) == ({"city": "Paris"}, "tool_calls")
    items += answer.history + answer.results({call.id: "Sunny and warm."})
    assert ask(f"{llama_url}/responses", input=items, tools=tools).text.strip() == "Sunny and warm."


def test_a_token_limit_is_a_finish_reason(llama_url):
    answer = ask(
        f"{llama_url}/chat/completions",
        messages=[{"role": "user", "content": "Tell me a long story."}],
        max_tokens=3,
        stream_options={"include_usage": True},
    )
    assert (answer.finish_reason, answer.usage.output_tokens) == ("length", 3)


@pytest.mark.parametrize(
    ("path", "field"),
    [("chat/completions", "messages"), ("responses", "input"), ("messages", "messages")],
)
def test_the_history_of_a_cancelled_answer_is_taken_back(llama_url, path, field):
    url, limit = f"{llama_url}/{path}", {"max_tokens": 8, "max_output_tokens": 8}
    messages = [{"role": "user", "content": "Tell me a long story."}]
    request = {"model": MODEL, field: messages, "stream": True, **limit}
    with (
        httpx.stream("POST", url, json=request, timeout=PATIENCE, trust_env=False) as response,
        AnswerStream(open_stream(response)) as stream,
    ):
        next(delta for delta in stream if delta.kind == "text" and delta.text.strip())
    [turn] = stream.partial.history
    messages += [turn, {"role": "user", "content": "Go on."}]
    assert ask(url, **{field: messages}, **limit).text
