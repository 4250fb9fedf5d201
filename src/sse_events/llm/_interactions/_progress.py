"""What the events of Interactions tell the judge."""

import re
from dataclasses import replace
from typing import Any

from msgspec.json import Decoder
from msgspec.structs import astuple

from .._ending._errors import is_error, outline_with
from .._ending._judge import Judge
from .._ending._stray import see_framework_error
from .._json._codec import BLANK, dumps, is_blank_string, is_empty
from .._json._sparse import Scalar, scalars, sparse
from .._json._wire import TokenCounts
from .._output._verbatim import Fields
from .._reading._fast_path import FastPathRule, Hooks
from .._reading._progress import Progress
from .._reading._protocol import Protocol, usage_hook
from .._usage import google_counts
from ._shapes import WATCHED_DELTA_SHAPE, Event, Usage, WatchedEvent

_RUNNING = ("created", "queued", "in_progress")
_WHOLE = ("completed", "requires_action", "idle")
_USAGE = Decoder(Usage)
_has_blank_text = re.compile(rb'"text"\s*+:\s*+"%b"' % BLANK).search


def _recognises(outline: Any, event: str | None, is_expected: bool) -> bool:
    if not isinstance(outline, dict):
        return False
    match outline.get("event_type") or event, outline:
        case "interaction.created" | "interaction.completed", {"interaction": {"status": str()}}:
            return True
        case ("step.start", {"index": int(), "step": {"type": str()}}) | (
            "step.delta",
            {"index": int(), "delta": {"type": str()}},
        ):  # A resumed stream may begin with one. Agents' own protocols have these names too.
            return is_expected or "event_type" in outline
    return False


def _see_event(
    progress: Progress, event: WatchedEvent, data: bytes, name: str | None
) -> str | None:
    kind, judge = event.event_type or name, progress.judge
    if kind == "error" or (event.error and is_error(event.error)):
        judge.see_error()
    elif event.delta:
        _see_delta(judge, event.delta)
    elif event.step:
        judge.see_output(is_blank=False)
        if (error := event.step.get("error")) and not is_empty(error):
            judge.see_report(dumps({"error": error}))
    elif not kind:
        see_framework_error(judge, data)
    if kind == "interaction.created":
        judge.see_opening()
    if interaction := event.interaction:
        progress.see_identity(interaction.id, interaction.model or interaction.agent)
        progress.see_service_tier(interaction.service_tier)
    for path, usage in _usages(event):
        progress.usage.see(_counts(usage), data, *path.split("."))
    _see_status(judge, kind, interaction.status if interaction else event.status)
    return kind


def _see_delta(judge: Judge, delta: Fields) -> None:
    for name, raw in delta.items():
        if name == "type" or is_empty(raw):
            continue
        if name == "content":
            judge.see_output(bool(_has_blank_text(raw)))
        elif name in ("text", "arguments"):
            judge.see_output(bool(is_blank_string(raw)))
        else:
            judge.see_progress()


def _see_status(judge: Judge, kind: str | None, status: object) -> None:
    """A status update may say why the model stopped before the last event does."""
    if isinstance(status, str) and status not in _RUNNING and kind != "interaction.created":
        judge.see_finish_reason("stop" if status in _WHOLE else status, unknown="length")
    if kind == "interaction.completed":
        judge.see_choice(0, promises_reason=status in _RUNNING)
        judge.see_closing_marker()


def _usages(event: WatchedEvent) -> list[tuple[str, Usage]]:
    """Each usage in an event, with its path. All are the usage so far."""
    metadata, interaction = event.metadata, event.interaction
    found = {
        "metadata.usage": metadata.usage if metadata else None,
        "metadata.total_usage": metadata.total_usage if metadata else None,
        "usage": event.usage,
        "interaction.usage": interaction.usage if interaction else None,
    }
    return [(path, usage) for path, usage in found.items() if usage]


def _counts(usage: Usage) -> TokenCounts:
    return google_counts(*astuple(usage))


def _hooks(progress: Progress, event: WatchedEvent) -> Hooks:
    return {path: usage_hook(progress, _USAGE, _counts) for path, _ in _usages(event)}


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> str | None:
    match outline:
        case {"event_type": str(kind), "interaction": {"status": status}}:
            _see_status(progress.judge, kind, status)
        case {"delta": _} | {"step": _}:
            progress.judge.see_progress()
    return kind


def _is_delta(progress: Progress, event: WatchedEvent) -> bool:
    return bool(event.delta) and progress.judge.has_output


INTERACTIONS = Protocol(
    name="interactions",
    paths=("/interactions",),
    outline=outline_with(
        **scalars("event_type", "index"),
        interaction=sparse(status=Scalar),
        step=sparse(type=Scalar),
        delta=sparse(type=Scalar),
    ),
    recognises=_recognises,
    decoder=Decoder(WatchedEvent),
    see=_see_event,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_delta,
    hooks=_hooks,
    watching=FastPathRule(WATCHED_DELTA_SHAPE),
    body_as_payload=b'{"event_type":"interaction.completed","interaction":%b}',
    reads_unfinished_frame=True,
)
INTERACTIONS_IN_FULL = replace(INTERACTIONS, decoder=Decoder(Event))
