"""Reasoning and signatures, packed for the client to bring back on its next turn.

Clients store these values, so the format is fixed: docs/requests.md describes version 1.
A change needs a new prefix, and `unpack` must go on reading the old one.
"""

from abc import ABC, abstractmethod
from base64 import b64decode, urlsafe_b64encode

from msgspec import Struct
from msgspec.json import Decoder

from .._json._codec import dumps, loads
from .._json._wire import Object
from ._limits import OutputLimit

PREFIX = "sse-events.v1."


class ReasoningState(Struct, omit_defaults=True):
    text: dict[str, str] = {}  # By the Chat field that it came in.
    details: list[Object] = []  # Chat's `reasoning_details`.
    parts: list[Object] = []  # Reasoning that came as Chat content parts.
    opaque: Object = {}  # Signatures on the Chat message.
    calls: dict[str, Object] = {}  # Signatures on tool calls, by call id.
    item: Object | None = None  # A Responses upstream's reasoning item.


class ReasoningBuilder(ABC):
    """Gathers a stretch of reasoning that comes in pieces. A reader fills it, a writer packs it."""

    @abstractmethod
    def __init__(self, limit: OutputLimit) -> None: ...

    @abstractmethod
    def state(self, text: str) -> ReasoningState:
        """`text` is the reasoning that was output."""


_decoder = Decoder(ReasoningState)


def pack(state: ReasoningState) -> str:
    return PREFIX + urlsafe_b64encode(dumps(state)).decode()


def unpack(value: object) -> ReasoningState | None:
    """The state in a value, or None if the value is not ours."""
    if not (isinstance(value, str) and value.startswith(PREFIX)):
        return None
    try:
        return loads(b64decode(value.removeprefix(PREFIX), b"-_", validate=True), _decoder)
    except ValueError:
        return None
