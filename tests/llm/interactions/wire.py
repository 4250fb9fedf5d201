"""Small streams of Gemini's Interactions API."""

import json

from sse_events import encode
from tests.llm.wire import sse


def event(kind, **fields):
    return encode(json.dumps({**fields, "event_type": kind}), event=kind)


def start(index, type, **fields):
    return event("step.start", index=index, step={"type": type, **fields})


def delta(index, type, **fields):
    return event("step.delta", index=index, delta={"type": type, **fields})


def end(status="completed", **fields):
    return event("interaction.completed", interaction={"id": "i", "status": status, **fields})


def text(value):
    return {"type": "text", "text": value}


BEGIN = event("interaction.created", interaction={"id": "i", "status": "in_progress", "model": "m"})
THOUGHT = sse(
    start(0, "thought"),
    delta(0, "thought_summary", content=text("H")),
    delta(0, "thought_summary", content=text("m")),
    delta(0, "thought_signature", signature="c2ln"),
    delta(0, "thought_signature", signature=""),
)
SAYS = start(1, "model_output") + delta(1, "text", text="Hi")
CALL = start(2, "function_call", id="c", name="f", arguments={}, signature="")


def arguments(*pieces):
    return sse(*(delta(2, "arguments_delta", arguments=piece) for piece in pieces))
