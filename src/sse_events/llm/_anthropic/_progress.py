"""What Anthropic's events say about a response's progress."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs
from msgspec.json import Decoder

from .._ending._errors import is_error
from .._json._codec import dumps
from .._json._sparse import Scalar, sparse
from .._json._wire import TokenCounts
from .._reading._fast_path import FastPathRule, Shape, all_fixed
from .._reading._progress import Progress, Totals
from .._reading._protocol import Protocol
from ._shapes import Event, WatchedEvent


def _recognises(outline: Any, event: str | None) -> bool:
    match outline:
        case {"type": "message_start", "message": {}} | {"type": "content_block_start"}:
            return True
        case {"message": {}}:
            return event == "message_start"
    return False


def _see_event(
    see_usage: Callable[..., None],
    progress: Progress,
    event: WatchedEvent,
    data: bytes,
    name: str | None,
) -> str | None:
    kind = event.type or name
    if kind == "error" or (event.error and is_error(event.error)):
        progress.see_error()
    elif kind == "content_block_delta":
        progress.see_output()
    elif kind == "message_stop":
        progress.see_terminal()
    elif message := event.message or event.delta:
        progress.see_identity(message.id, message.model)
        if message.stop_reason:  # The reasons for a whole answer are few, and all known.
            progress.see_finish_reason(message.stop_reason, unknown="length")
            if progress.failed:
                progress.see_report(dumps({"error": {"code": message.stop_reason}}))
    if usage := (event.message or event).usage:
        see_usage(progress, usage, data, *(["message"] if event.message else []), "usage")
    return kind


def _see_answer_usage(progress: Progress, usage: TokenCounts, source: bytes, *path: str) -> None:
    """Anthropic's input leaves out the cached tokens. An answer's has them, in every protocol."""
    # Without a new input count the last one stays, and that has its cached tokens already.
    counted = _cached(progress.totals()) if usage.input_tokens is None else 0
    progress.see_usage(usage, source, *path)
    if totals := progress.totals():
        input = totals.input
        if usage.prompt_tokens is None:  # A proxy may add Chat's count, which has them already.
            input += _cached(totals) - counted
        usage = structs.replace(usage, input_tokens=input, total_tokens=input + totals.output)
        progress.see_usage(usage, source, *path)


def _cached(totals: Totals | None) -> int:
    details = totals.input_details if totals else {}
    return int(details.get("cached_tokens", 0) + details.get("cache_write_tokens", 0))


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> str | None:
    match outline:
        case {"delta": {"stop_reason": str(reason)}}:
            progress.see_finish_reason(reason, unknown="length")
    return kind


def _is_delta(progress: Progress, event: WatchedEvent) -> bool:
    return bool(event.delta)


ANTHROPIC = Protocol(
    name="anthropic",
    outline={"delta": sparse(stop_reason=Scalar)},
    recognises=_recognises,
    decoder=Decoder(WatchedEvent),
    see=partial(_see_event, Progress.see_usage),
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_delta,
    watching=FastPathRule(Shape(all_fixed(WatchedEvent))),
)
ANTHROPIC_IN_FULL = replace(
    ANTHROPIC, decoder=Decoder(Event), see=partial(_see_event, _see_answer_usage)
)
