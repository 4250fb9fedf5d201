"""How to ask each of five APIs, for fastapi_chat.py. Only requests differ: one reader reads all."""

from collections.abc import Callable
from typing import Any, NamedTuple

Object = dict[str, Any]

TOOL = {"name": "get_weather", "description": "Get the weather in a city."}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class API(NamedTuple):
    path: str
    headers: Object
    question: Callable[[str], Object]
    body: Callable[[list[Object]], Object]  # The request for a conversation.


def user_message(text: str) -> Object:
    return {"role": "user", "content": text}


def chat(model: str, key: str) -> API:
    def body(history: list[Object]) -> Object:
        tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        return {"model": model, "messages": history, "tools": tools, **streamed}

    return API("chat/completions", {"Authorization": f"Bearer {key}"}, user_message, body)


def responses(model: str, key: str) -> API:
    def body(history: list[Object]) -> Object:
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
        return {"model": model, "input": history, "tools": tools, "stream": True}

    return API("responses", {"Authorization": f"Bearer {key}"}, user_message, body)


def anthropic(model: str, key: str) -> API:
    def body(history: list[Object]) -> Object:
        options = {"tools": [TOOL | {"input_schema": SCHEMA}], "max_tokens": 4096, "stream": True}
        return {"model": model, "messages": history, **options}

    headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    return API("messages", headers, user_message, body)


def gemini(model: str, key: str) -> API:
    def question(text: str) -> Object:
        return {"role": "user", "parts": [{"text": text}]}

    def body(history: list[Object]) -> Object:
        tools = [{"functionDeclarations": [TOOL | {"parametersJsonSchema": SCHEMA}]}]
        return {"contents": history, "tools": tools}

    path = f"models/{model}:streamGenerateContent?alt=sse"
    return API(path, {"x-goog-api-key": key}, question, body)


def interactions(model: str, key: str) -> API:
    def question(text: str) -> Object:
        return {"type": "user_input", "content": [{"type": "text", "text": text}]}

    def body(history: list[Object]) -> Object:
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
        return {"model": model, "input": history, "tools": tools, "stream": True, "store": False}

    return API("interactions", {"x-goog-api-key": key}, question, body)


APIS = {api.__name__: api for api in (chat, responses, anthropic, gemini, interactions)}
