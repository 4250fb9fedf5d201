"""What the events of Responses tell the judge."""

from dataclasses import replace
from typing import Any

from msgspec.json import Decoder

from .._ending._errors import is_error, outline_with
from .._ending._judge import Judge
from .._ending._stray import see_framework_error
from .._json._sparse import Scalar, Shallow, scalars, sparse
from .._json._wire import Object
from .._reading._fast_path import FastPathRule
from .._reading._progress import Progress
from .._reading._protocol import HEARTBEATS, WHITE_SPACE, Protocol
from ._shapes import EVENT, TERMINALS, WATCHED_RESPONSES_SHAPE, WatchedEvent, WatchedResponse

# Any feed may name an event "response.ready", so a name must be one of the API's own.
_OWN_EVENTS = (
    *("response.created", "response.queued", "response.in_progress", "response.output_"),
    *("response.content_part.", "response.reasoning", "response.refusal.", *TERMINALS),
    *("response.function_call_", "response.custom_tool_call_"),
)
_OWN_MEMBERS = ("delta", "item", "part", "item_id", "output_index")
_ERRORS = ("error", "response.error")
_FAILURES = {*_ERRORS, "response.failed", "response.cancelled"}
# Servers repeat these to keep a connection open.
_NO_NEWS = {f"response.{name}" for name in ("created", "queued", "in_progress", *HEARTBEATS)}


def _recognises(outline: Any, event: str | None, is_expected: bool) -> bool:
    if not isinstance(outline, dict):
        return False
    kind = outline.get("type") or event
    if not (isinstance(kind, str) and kind.startswith("response.")):
        return False
    if kind.startswith(_OWN_EVENTS):
        has_response = isinstance(outline.get("response"), dict)
        return is_expected or has_response or any(name in outline for name in _OWN_MEMBERS)
    return "output_index" in outline  # A resumed stream may begin with a hosted tool's event.


def _see_event(
    progress: Progress, event: WatchedEvent, data: bytes, name: str | None
) -> str | None:
    judge = progress.judge
    # An event of another type may have an error that is only a hosted tool's.
    may_fail = not event.type or event.type in TERMINALS
    if not event.type:  # Only the frame's event field says what it is.
        event.type = name
    kind = event.type
    if may_fail and event.error and (is_error(event.error) or not (event.response or kind)):
        judge.see_error()
    if (delta := event.delta) is None:
        _see_kind(judge, kind)
    elif delta != "":
        judge.see_output(isinstance(delta, str) and not delta.strip(WHITE_SPACE))
    if event.response and kind not in _ERRORS:
        see_response(progress, event.response, kind, data)
    elif kind in _FAILURES or event.object == "error":
        judge.see_error()
    elif not kind:
        see_framework_error(judge, data)
    return kind


def _see_kind(judge: Judge, kind: str | None) -> None:
    """For an event with no text. Whatever it tells of an item is progress."""
    if kind in _NO_NEWS:
        if kind == "response.created":
            judge.see_opening()
    elif kind == "response.output_item.done":
        judge.see_output(is_blank=False)
    elif kind and kind.startswith("response."):
        judge.see_progress()


def see_response(
    progress: Progress, response: WatchedResponse, kind: str | None, data: bytes
) -> None:
    """`kind` is the type of the event that has the response, and `data` its payload."""
    if not (progress.response_id and progress.model):
        progress.see_identity(response.id, response.model)
    if response.service_tier != progress.service_tier:
        progress.see_service_tier(response.service_tier)
    if response.usage:
        progress.usage.see(response.usage, data, "response", "usage")
    if kind and kind in TERMINALS:
        if response.output:
            progress.judge.see_output(is_blank=False)
        why = response.incomplete_details and response.incomplete_details.reason
        _see_ending(progress.judge, kind, response.status, why, response.error)


def _see_ending(judge: Judge, kind: str, status: object, why: object, error: Any) -> None:
    """Any one of the type, status, reason and error may be the only sign of a bad ending."""
    if error and is_error(error):
        judge.see_error()
    for reason in (why, status, kind.removeprefix("response.")):
        if reason and reason != "completed":
            judge.see_other_reason(reason)
    judge.see_terminal()


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> str | None:
    _see_kind(progress.judge, kind)
    if kind and kind in TERMINALS:
        response = _member(outline, "response")
        why = _member(response, "incomplete_details").get("reason")
        _see_ending(progress.judge, kind, response.get("status"), why, response.get("error"))
    return kind


def _member(outline: Any, name: str) -> Object:
    member = outline.get(name) if isinstance(outline, dict) else None
    return member if isinstance(member, dict) else {}


def _is_delta(progress: Progress, event: WatchedEvent) -> bool:
    return bool(event.delta)


RESPONSES = Protocol(
    name="responses",
    paths=("/responses",),
    outline=outline_with(
        **scalars(*_OWN_MEMBERS),
        response=sparse(status=Scalar, incomplete_details=sparse(reason=Scalar), error=Shallow),
    ),
    recognises=_recognises,
    decoder=Decoder(WatchedEvent),
    see=_see_event,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_delta,
    watching=FastPathRule(WATCHED_RESPONSES_SHAPE),
    body_as_payload=b'{"type":"response.completed","response":%b}',
)
RESPONSES_IN_FULL = replace(RESPONSES, decoder=EVENT)
