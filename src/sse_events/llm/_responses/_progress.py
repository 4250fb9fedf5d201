"""What the events of Responses say about a response's progress."""

from dataclasses import replace
from typing import Any

from msgspec.json import Decoder

from .._ending._errors import is_error
from .._ending._stray import see_framework_error
from .._json._sparse import Scalar, Shallow, sparse
from .._json._wire import Object
from .._reading._fast_path import FastPathRule
from .._reading._progress import Progress
from .._reading._protocol import Protocol
from ._shapes import EVENT, TERMINALS, WATCHED_RESPONSES_SHAPE, WatchedEvent, WatchedResponse

# Any feed may name an event "response.ready", so a name alone must be one of the API's own.
_OWN_EVENTS = (
    *("response.created", "response.queued", "response.in_progress", "response.output_"),
    *("response.content_part.", "response.reasoning", "response.refusal.", *TERMINALS),
    *("response.function_call_", "response.custom_tool_call_"),
)


def _recognises(outline: Any, event: str | None) -> bool:
    match outline:
        case {"type": str(kind)} if kind.startswith("response."):
            return True
        case {} if event:
            return event.startswith(_OWN_EVENTS)
    return False


def _see_event(
    progress: Progress, event: WatchedEvent, data: bytes, name: str | None
) -> str | None:
    # An event of another type may have an error that is only a hosted tool's.
    may_fail = not event.type or event.type in TERMINALS
    if not event.type:  # Only the frame's event field says what it is.
        event.type = name
    kind = event.type
    if may_fail and event.error and (is_error(event.error) or not (event.response or kind)):
        progress.see_error()
    if event.delta and not progress.has_output:
        progress.see_output()
    if event.response and kind not in ("error", "response.error"):
        see_response(progress, event.response, kind, data)
    elif kind in ("error", "response.error", "response.failed", "response.cancelled"):
        progress.see_error()
    elif kind == "response.output_item.done":
        progress.see_output()
    elif event.object == "error":  # As vLLM writes one, with the error's class as its `type`.
        progress.see_error()
    elif not kind:
        see_framework_error(progress, data)
    return kind


def see_response(
    progress: Progress, response: WatchedResponse, kind: str | None, data: bytes
) -> None:
    """`kind` is the type of the event that has the response, and `data` its payload."""
    if not (progress.response_id and progress.model):
        progress.see_identity(response.id, response.model)
    if response.usage:
        progress.see_usage(response.usage, data, "response", "usage")
    if kind and kind in TERMINALS:
        if response.output:
            progress.see_output()
        why = response.incomplete_details and response.incomplete_details.reason
        _see_ending(progress, kind, response.status, why, response.error)


def _see_ending(progress: Progress, kind: str, status: object, why: object, error: Any) -> None:
    """Any one of the type, status, reason and error may be the only sign of a bad ending."""
    if error and is_error(error):
        progress.see_error()
    for reason in (why, status, kind.removeprefix("response.")):
        if reason and reason != "completed":
            progress.record_if_abnormal(reason)
    progress.see_terminal()


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> str | None:
    if kind and kind in TERMINALS:
        response = _member(outline, "response")
        why = _member(response, "incomplete_details").get("reason")
        _see_ending(progress, kind, response.get("status"), why, response.get("error"))
    return kind


def _member(outline: Any, name: str) -> Object:
    member = outline.get(name) if isinstance(outline, dict) else None
    return member if isinstance(member, dict) else {}


def _is_delta(progress: Progress, event: WatchedEvent) -> bool:
    return bool(event.delta)


RESPONSES = Protocol(
    name="responses",
    outline={
        "response": sparse(status=Scalar, incomplete_details=sparse(reason=Scalar), error=Shallow)
    },
    recognises=_recognises,
    decoder=Decoder(WatchedEvent),
    see=_see_event,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_delta,
    watching=FastPathRule(WATCHED_RESPONSES_SHAPE),
)
RESPONSES_IN_FULL = replace(RESPONSES, decoder=EVENT)
