"""What Anthropic's events tell the judge."""

from dataclasses import replace
from typing import Any

from msgspec import UNSET, structs
from msgspec.json import Decoder

from .._ending._errors import is_error, outline_with
from .._ending._judge import Judge
from .._ending._stray import see_framework_error
from .._json._codec import dumps, is_empty
from .._json._sparse import Scalar, scalars, sparse
from .._reading._fast_path import FastPathRule
from .._reading._progress import Progress
from .._reading._protocol import WHITE_SPACE, Protocol
from ._shapes import TEXT_FIELDS, WATCHED_DELTA_SHAPE, Event, Usage, WatchedChange, WatchedEvent

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


def _recognises(outline: Any, event: str | None, is_expected: bool) -> bool:
    if not isinstance(outline, dict):
        return False
    match outline.get("type") or event, outline:
        # Agents' own protocols have events of this name too.
        case "message_start", {"message": {"type": "message"} | {"usage": {"input_tokens": _}}}:
            return True
        case "message_start", {"message": {} as message}:
            return is_expected or not message or {"id", "model"} <= message.keys()
        case "content_block_start", {"content_block": {}}:
            return True
    return False


def _see_event(
    progress: Progress, event: WatchedEvent, data: bytes, name: str | None
) -> str | None:
    kind, judge = event.type or name, progress.judge
    if kind == "error" or (event.error and is_error(event.error)):
        judge.see_error()
    elif kind == "content_block_delta" and event.delta:
        _see_change(judge, event.delta)
    elif kind == "content_block_start":
        judge.see_output(is_blank=False)
    elif kind == "message_stop":
        judge.see_closing_marker()
    elif message := event.message or event.delta:
        if kind == "message_start":
            judge.see_opening()
        judge.see_choice(0, promises_reason=message.stop_reason is not UNSET)
        progress.see_identity(message.id, message.model)
        _see_stop_reason(judge, message.stop_reason)
    elif not kind:
        see_framework_error(judge, data)
    if event.message and (usage := event.message.usage):
        if not event.message.stop_reason:  # So the count of its output has only begun.
            usage = structs.replace(usage, output_tokens=None)
        progress.usage.see(_with_compactions(usage), data, "message", "usage", is_net=True)
    elif event.usage:
        progress.usage.see(_with_compactions(event.usage), data, "usage", is_net=True)
        judge.see_usage(is_alone=kind == "message_delta", follows_output=False)
    return kind


def _see_change(judge: Judge, delta: WatchedChange) -> None:
    field = TEXT_FIELDS.get(delta.type or "")
    if field and (text := getattr(delta, field)):
        judge.see_output(not text.strip(WHITE_SPACE))
    elif delta.estimated_tokens or not (field or is_empty(delta.signature)):
        judge.see_progress()


def _see_stop_reason(judge: Judge, reason: object) -> None:
    if reason and isinstance(reason, str):
        judge.see_finish_reason(reason, unknown="length")  # The good reasons are few, and known.
        if judge.failed:
            judge.see_report(dumps({"error": {"code": reason}}))


def _with_compactions(usage: Usage) -> Usage:
    """The counts at the top leave out those of summarising the conversation."""
    parts = [usage, *(each for each in usage.iterations or () if each.type == "compaction")]
    if len(parts) == 1:
        return usage
    given = {name: [getattr(each, name) for each in parts] for name in _COUNTS}
    sums = {name: sum(filter(None, counts)) for name, counts in given.items() if any(counts)}
    return structs.replace(usage, **sums)


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> str | None:
    match outline:
        case {"delta": {"stop_reason": str(reason)}}:
            _see_stop_reason(progress.judge, reason)
        case {"delta": _}:
            progress.judge.see_progress()
    return kind


def _is_delta(progress: Progress, event: WatchedEvent) -> bool:
    kind = event.type or progress.stats.last_event_type
    is_delta = kind == "content_block_delta" and event.delta and event.delta.type
    return bool(is_delta and progress.judge.has_output and not event.usage)


ANTHROPIC = Protocol(
    name="anthropic",
    paths=("/v1/messages", ":streamRawPredict"),
    outline=outline_with(
        message=sparse(**scalars("type", "id", "model"), usage=sparse(input_tokens=Scalar)),
        content_block=Scalar,
        delta=sparse(stop_reason=Scalar),
    ),
    recognises=_recognises,
    decoder=Decoder(WatchedEvent),
    see=_see_event,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_delta,
    watching=FastPathRule(WATCHED_DELTA_SHAPE),
    body_as_payload=b'{"type":"message_start","message":%b}',
)
ANTHROPIC_IN_FULL = replace(ANTHROPIC, decoder=Decoder(Event))
