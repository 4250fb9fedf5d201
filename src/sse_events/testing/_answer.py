"""A made-up answer, and what each protocol's subclass must be able to write of it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, ClassVar, Literal, NamedTuple

from .._encode import encode

Object = dict[str, Any]
Kind = Literal["reasoning", "text", "arguments"]

SIGNATURE = "c2lnbmF0dXJl"  # Google's SDK decodes it as base64.
OVERLOADED = "The model is overloaded. Try again later."


def compact(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()  # JSON's escape for a lone surrogate.


class Part(NamedTuple):
    kind: Kind
    pieces: Sequence[str]  # One for each delta.
    name: str = ""  # Of the tool that is called.

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Event(NamedTuple):
    name: str | None
    payload: Object | str
    deltas: int = 0  # How many of the answer's pieces it carries.


@dataclass
class Answer(ABC):
    parts: Sequence[Part] = ()
    model: str = "example"
    number: int = 0  # Its ids are made from this, so they are the same in every run.
    input_tokens: int = 0
    output_tokens: int = 0  # With the reasoning.
    created: int = 1767225600
    wants_usage: bool = False  # Chat's `stream_options.include_usage`.

    heartbeat: ClassVar[bytes] = encode(comment="ping")

    @abstractmethod
    def events(self) -> Iterator[Event]:
        """The answer as a stream."""

    @abstractmethod
    def whole(self) -> Object:
        """The answer to a request for no stream."""

    @abstractmethod
    def error(self, status: int, message: str) -> Object:
        """The body of an error response."""

    def failure(self, position: int) -> Event:
        """The retryable error that ends a stream, after this many events."""
        return Event(None, self.error(503, OVERLOADED))

    def frame(self, event: Event) -> bytes:
        data = event.payload
        return encode(data if isinstance(data, str) else compact(data), event.name)

    def id(self, prefix: str, index: int = -1, length: int = 24) -> str:
        """The id of the part at `index`, or of the answer."""
        return prefix + sha256(f"{self.number} {index}".encode()).hexdigest()[:length]

    @property
    def has_calls(self) -> bool:
        return any(part.kind == "arguments" for part in self.parts)

    @property
    def reasoning_tokens(self) -> int:
        pieces = sum(len(part.pieces) for part in self.parts if part.kind == "reasoning")
        return min(pieces, self.output_tokens)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens
