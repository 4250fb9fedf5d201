"""What reading needs to know of a protocol. Each protocol's folder fills in a `Protocol`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import DecodeError
from msgspec.json import Decoder

from .._json._wire import TokenCounts
from ._fast_path import FastPathRule, Hook, Hooks
from ._progress import Progress

HEARTBEATS = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")  # As types of event.
WHITE_SPACE = " \t\n\r"  # As the fast path counts it.


def is_plain_heartbeat(event: str | None, data: bytes) -> bool:
    """Whether an event is named as one, or has no name and only such a word as its data."""
    if event is None or event == "message":
        return len(data) < 32 and data.decode(errors="replace").strip().lower() in HEARTBEATS
    # If a heartbeat lacks its blank line, the next payload becomes part of its data.
    return event.lower() in HEARTBEATS and b"{" not in data


def _nothing(*arguments: object) -> Any:
    return None


@dataclass(frozen=True, kw_only=True, eq=False)
class Protocol:
    """How to follow a response's progress. A reader uses a copy that decodes all of a payload."""

    name: str | None  # As the stats have it.
    paths: tuple[str, ...] = ()  # A POST to a path with one of these endings asks for an answer.
    # Decodes any JSON to its *outline*, which has only the members that `recognises` and
    # `see_wrong_shape` look at.
    outline: Decoder[Any]
    # Whether a payload has this protocol's own shape, given its outline, its frame's event field,
    # and whether the request asked for an answer.
    recognises: Callable[[Any, str | None, bool], bool] = _nothing
    decoder: Decoder[Any]
    # Reports a payload's facts, given also its bytes and its frame's event field. Returns the
    # event type that the payload gives itself, if the protocol has types.
    see: Callable[[Progress, Any, bytes, str | None], str | None]
    # The same for a payload that `decoder` refused, given its outline and its type. With one
    # unreadable field, it may still end the response.
    see_wrong_shape: Callable[[Progress, Any, str | None], str | None] = _nothing
    # Whether frames that fit this payload's template can have no new fact.
    is_routine: Callable[[Progress, Any], bool] = _nothing
    # The exceptions: values that must be seen even in such frames.
    hooks: Callable[[Progress, Any], Hooks | None] | None = None
    watching: FastPathRule | None = None  # For a watcher, which only counts such frames.
    body_as_payload: bytes = b"%b"  # Makes an answer that was not streamed into one payload.
    ends_with_done: bool = False  # `[DONE]` is its own closing marker.
    # Its SDK reads a last frame that lacks its blank line. The other SDKs drop such a frame.
    reads_unfinished_frame: bool = False


def usage_hook(
    progress: Progress,
    decoder: Decoder[Any],
    to_counts: Callable[[Any], TokenCounts] | None = None,
) -> Hook:
    """For a server that gives the usage so far in every frame."""
    meter = progress.usage
    had_counts, last = meter.has_counts, b""

    def accept(value: bytes) -> bool:
        nonlocal last
        if value == last:
            return True
        try:
            usage = decoder.decode(value)
        except DecodeError:
            return False
        meter.see(to_counts(usage) if to_counts else usage, value)
        if meter.has_counts is not had_counts:
            return False  # The judge must hear of the first counts.
        last = value
        return True

    return accept
