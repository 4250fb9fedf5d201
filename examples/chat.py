"""A streaming chat with a tool loop: python chat.py http://127.0.0.1:8080/v1 MODEL

It reads a question a line. If the server needs a key, put it in OPENAI_API_KEY.
"""

import os
import re
import sys
from typing import Any

import httpx

from sse_events.clients import ResponseError, open_stream
from sse_events.llm import Answer, AnswerError, AnswerStream, ToolCall

MAX_TURNS = 8  # For one question, in case the model never stops calling tools.
FORECASTS = {"Paris": "Sunny and warm.", "Oslo": "Cold, with snow."}
WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}


def show(text: str) -> None:
    """Print a model's text without the control characters that a terminal would obey."""
    print(
        re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "", text),
        end="",
        flush=True,
    )


def run_tool(call: ToolCall) -> str:
    """A model's mistake goes back to it as the result, so that it can try again."""
    if call.name != "get_weather":
        return f"There is no tool named {call.name}."
    try:
        return FORECASTS.get(call.json()["city"], "There is no forecast for that city.")
    except (ValueError, KeyError, TypeError):
        return 'The arguments must be like {"city": "Paris"}.'


def ask(client: httpx.Client, model: str, messages: list[dict[str, Any]]) -> Answer:
    request = {"model": model, "messages": messages, "tools": [WEATHER_TOOL], "stream": True}
    with (
        client.stream("POST", "chat/completions", json=request) as response,
        AnswerStream(open_stream(response)) as stream,
    ):
        for delta in stream:
            if delta.kind in ("text", "refusal"):
                show(delta.text)
        return stream.answer()


def reply(client: httpx.Client, model: str, messages: list[dict[str, Any]]) -> None:
    """Let the model call tools until it has answered. All of that is added to `messages`."""
    for _ in range(MAX_TURNS):
        answer = ask(client, model, messages)
        outputs = {call.id: run_tool(call) for call in answer.calls}
        messages += answer.history + answer.results(outputs)
        for call in answer.calls:
            show(f"[{call.name} {call.arguments}: {outputs[call.id]}]\n")
        if not answer.calls:
            show("\n" if answer.finish_reason == "stop" else f" [{answer.finish_reason}]\n")
            return
    sys.exit(f"The model was still calling tools after {MAX_TURNS} turns.")


def main(url: str, model: str) -> None:
    key = os.environ.get("OPENAI_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    messages: list[dict[str, Any]] = []
    with httpx.Client(base_url=url, headers=headers, timeout=300) as client:
        for question in filter(None, map(str.strip, sys.stdin)):
            messages.append({"role": "user", "content": question})
            try:
                reply(client, model, messages)
            except (AnswerError, ResponseError, httpx.HTTPError) as error:
                sys.exit(f"\nNo answer: {error}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
