"""What an Anthropic upstream sends: the little that a passthrough watches, and all of it."""

from typing import Any

from msgspec import UNSET, Raw, UnsetType

from .._json._sparse import Shallow
from .._json._wire import TokenCounts, Wire
from .._output._limits import Index
from .._output._verbatim import Fields
from .._reading._fast_path import Shape, all_fixed


class Iteration(TokenCounts):
    type: str | None = None


class Usage(TokenCounts):
    iterations: list[Iteration] | None = None


class WatchedMessage(Wire):
    id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    stop_reason: str | UnsetType | None = UNSET


class WatchedChange(WatchedMessage):
    """An event's `delta`, to a block or to the message."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    estimated_tokens: int | None = None  # In place of thinking that is not shown.
    signature: Raw = Raw()


class WatchedEvent(Wire):
    type: str | None = None
    message: WatchedMessage | None = None
    delta: WatchedChange | None = None
    usage: Usage | None = None
    error: Shallow = None


class Message(WatchedMessage):
    content: list[Fields] | None = None


class StopDetails(Wire):
    explanation: str | None = None


class Change(WatchedChange):
    citation: Fields | None = None
    content: Raw = Raw()
    encrypted_content: Raw = Raw()
    stop_details: StopDetails | None = None


class Event(WatchedEvent):
    message: Message | None = None
    delta: Change | None = None
    index: Index = 0
    content_block: Fields | None = None
    incomplete: bool | None = None
    replayed: bool | None = None  # The response that this one resumes has shown the delta already.


# For each type of delta that adds text, the field that has it.
TEXT_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}
_TEXT_ROLES: dict[str, Any] = {f"delta.{name}": "text" for name in TEXT_FIELDS.values()}
DELTA_SHAPE = Shape(all_fixed(Event) | _TEXT_ROLES)
WATCHED_DELTA_SHAPE = Shape(all_fixed(WatchedEvent) | _TEXT_ROLES)
