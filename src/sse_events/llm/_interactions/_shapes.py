"""What an Interactions upstream sends: the little that a watcher reads, and all of it."""

from typing import Any

from msgspec import Raw

from .._json._sparse import Scalar, Shallow
from .._json._wire import NULL, Wire
from .._output._verbatim import Fields
from .._reading._fast_path import Shape, all_fixed


class Usage(Wire):
    """In the order of the arguments of `google_counts`."""

    total_input_tokens: int | None = None
    total_tool_use_tokens: int | None = None
    total_cached_tokens: int | None = None
    total_output_tokens: int | None = None
    total_thought_tokens: int | None = None
    total_tokens: int | None = None


class Metadata(Wire):
    """The usage so far. Recordings have the first name, and the SDK the second."""

    usage: Usage | None = None
    total_usage: Usage | None = None


class WatchedInteraction(Wire):
    id: str | None = None
    model: str | None = None
    agent: str | None = None
    status: str | None = None
    service_tier: Scalar = None
    usage: Usage | None = None


class WatchedEvent(Wire):
    event_type: str | None = None
    interaction: WatchedInteraction | None = None
    status: str | None = None
    step: Fields | None = None
    delta: Fields | None = None
    metadata: Metadata | None = None
    usage: Usage | None = None
    error: Shallow = None


class Interaction(WatchedInteraction):
    steps: Raw = NULL  # Read only if none were streamed.


class Event(WatchedEvent):
    interaction: Interaction | None = None
    index: int = 0


_ROLES: dict[str, Any] = dict.fromkeys(
    ("delta.text", "delta.arguments", "delta.content.text"), "text"
)
DELTA_SHAPE = Shape(all_fixed(Event) | _ROLES)
WATCHED_DELTA_SHAPE = Shape(all_fixed(WatchedEvent) | _ROLES)
