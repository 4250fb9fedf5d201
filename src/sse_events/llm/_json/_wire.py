"""The shapes that the protocols share, as far as a relay reads them.

Nearly every field is optional, because some provider leaves each one out or sends it as null.
A field of the wrong type is what makes a frame the wrong shape.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct, defstruct

from ._sparse import Scalar

Object = dict[str, Any]
Number = int | float | None

NULL = Raw(b"null")  # The default of a field that stays encoded.
UNLIKELY = -9999.0  # OpenAI's logprob for a token that is too unlikely to measure.


class Wire(Struct, gc=False):
    """Decoded JSON has no cycles, so the collector need not track it."""


def with_fields(names: Iterable[str], annotation: Any, base: type = Wire) -> Any:
    """A base class with an optional field for each name, so that a table can add fields."""
    return defstruct("Fields", [(name, annotation, None) for name in names], bases=(base,))


def filled_fields(struct: Wire, names: Iterable[str]) -> Object:
    """Those of these fields that are not empty."""
    return {name: value for name in names if (value := getattr(struct, name))}


class TokenCounts(Wire):
    """Usage, under every name in use. Proxies pass one protocol's names on in another."""

    prompt_tokens: Number = None
    completion_tokens: Number = None
    input_tokens: Number = None
    output_tokens: Number = None
    total_tokens: Number = None
    prompt_tokens_details: dict[str, Scalar] | None = None
    completion_tokens_details: dict[str, Scalar] | None = None
    input_tokens_details: dict[str, Scalar] | None = None
    output_tokens_details: dict[str, Scalar] | None = None
    cached_tokens: Number = None
    prompt_cache_hit_tokens: Number = None
    cache_read_input_tokens: Number = None
    cache_creation_input_tokens: Number = None
    reasoning_tokens: Number = None


class UrlCitation(Wire):
    url: str
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None

    def shifted(self, by: int) -> Object:
        """The fields of both protocols, for text that starts `by` characters later."""
        return {
            "url": self.url,
            "title": self.title or "",
            "start_index": max((self.start_index or 0) + by, 0),
            "end_index": max((self.end_index or 0) + by, 0),
        }


class Logprob(Wire):
    token: str | None = None
    logprob: float | None = None  # Some servers write minus infinity as null.
    bytes: list[int] | None = None
    top_logprobs: "list[Logprob] | None" = None

    def filled(self) -> Object:
        """The fields of both protocols."""
        logprob = UNLIKELY if self.logprob is None else self.logprob
        return {"token": self.token or "", "logprob": logprob, "bytes": self.bytes}
