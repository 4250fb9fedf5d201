"""Builds small requests, and translates them."""

from sse_events.llm import translate_request
from tests.llm.contract import check_contract
from tests.llm.wire import (
    DONE,
    chunk,
    run,
)

HI = {"role": "user", "content": "hi"}
STOP = chunk("stop"), DONE
SCHEMA = {"type": "object", "properties": {}}
PATCH = {"type": "custom", "name": "patch", "format": {"syntax": "lark", "definition": "start: X"}}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": SCHEMA}


def to_chat(*input, **fields):
    request = {"model": "m", "stream": True, "input": list(input) or "hi", **fields}
    return translate_request(request, to="chat")


def to_responses(*messages, **fields):
    request = {"model": "m", "stream": True, "messages": list(messages) or [HI], **fields}
    return translate_request(request, to="responses")


def function(name):
    return {"type": "function", "name": name, "parameters": SCHEMA}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "", "tools": list(tools)}


def result(call_id, output="ok"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def names(exchange):
    return [tool["function"]["name"] for tool in exchange.body["tools"]]


def answer(exchange, *stream):
    """The items that a Responses client gets."""
    relay = exchange.relay()
    return check_contract(relay, run(relay, *stream))[-1]["response"]["output"]


def user(part):
    return {"role": "user", "content": [part]}
