"""What is served when no reply is queued: a scripted model, and a countdown as a feed."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from .._encode import encode
from ._answer import Object, Part, compact
from ._replies import FAULTS, JSON, Fault, Question, Reply, words
from ._server import Response

GREETING = "Hello from the example server!"
COUNTDOWN = ["five", "four", "three", "two", "one", "lift-off"]
EVENTS_PER_CONNECTION = 3  # Fewer than all, so that there is something to reconnect for.
_FAULTY_MODELS: dict[str, Fault] = {"stalled": "stall", **{fault: fault for fault in FAULTS}}


def respond(question: Question, capture: Sequence[bytes] | None = None) -> Response:
    """A capture takes the place of both the model and the feed."""
    if question.path.endswith("/models"):
        models = [{"id": name, "object": "model"} for name in ("example", *FAULTS)]
        return Response([compact({"object": "list", "data": models}).encode()], headers=JSON)
    if capture is not None:
        reply = Reply(frames=capture)
    elif question.path == "/events":
        return _countdown(question)
    elif not question.is_for_model:
        return question.refuse(404, "Try GET /events, or POST /v1/chat/completions.")
    elif question.body is None:
        return question.refuse(400, "The body must be a JSON object.")
    else:
        reply = Reply([_next_turn(question.body)])
    if re.fullmatch("[45][0-9][0-9]", question.model):
        reply = Reply(status=int(question.model))
    return replace(reply, fault=_FAULTY_MODELS.get(question.model)).response(question)


def _next_turn(body: Object) -> Part:
    """Report a tool's result, or call get_weather if it is offered, or else greet."""
    match body.get("messages") or body.get("input") or body.get("contents"):
        case [
            *_,
            {"role": "tool", "content": result}
            | {"type": "function_call_output", "output": result}
            | {"content": [*_, {"type": "tool_result", "content": result}]}
            | {"parts": [*_, {"functionResponse": {"response": result}}]}
            | {"type": "function_result", "result": result},
        ]:
            return Part("text", words(f"The forecast: {_text_of(result)}"))
    if '"get_weather"' in json.dumps(body.get("tools")):
        return Part("arguments", ['{"city": "Paris"}'], "get_weather")
    return Part("text", words(GREETING))


def _text_of(result: object) -> str:
    match result:
        case str(text) | [{"text": str(text)}] | {"output": str(text)} | {"result": str(text)}:
            return text
    return compact(result)


def _countdown(question: Question) -> Response:
    last_id = question.request.headers.get("Last-Event-ID") or "0"
    if not re.fullmatch("[0-9]{1,9}", last_id):
        return question.refuse(400, "Last-Event-ID must be a number.")
    frames = [encode(word, "count", number) for number, word in enumerate(COUNTDOWN, 1)]
    if rest := frames[int(last_id) :]:
        return Response([encode(comment="welcome"), *rest[:EVENTS_PER_CONNECTION]])
    return Response([], 204)  # This status says not to reconnect.
