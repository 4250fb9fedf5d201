"""What the engine needs to know of a protocol. Each protocol's folder fills in a `Protocol`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec import DecodeError
from msgspec.json import Decoder

from .._ending._errors import ERROR_MEMBERS
from .._json._sparse import sparse
from .._json._wire import TokenCounts
from ._fast_path import FastPathRule, Hook, Hooks
from ._progress import Progress


def outline_decoder(members: Mapping[str, Any]) -> Decoder[Any]:
    """Decodes any JSON to its *outline*: only these members, and those that show an error."""
    return Decoder(sparse(**{**members, **ERROR_MEMBERS}))


def _nothing(*arguments: object) -> Any:
    return None


@dataclass(frozen=True, kw_only=True, eq=False)
class Protocol:
    """How to follow a response's progress. A reader uses a copy that decodes all of a payload."""

    name: str | None  # As the stats have it.
    outline: Mapping[str, Any]  # The members that `recognises` and `see_wrong_shape` look at.
    # Whether a payload is this protocol's, given its outline and its frame's event field.
    recognises: Callable[[Any, str | None], bool] = _nothing
    decoder: Decoder[Any]
    # Tells progress of a payload, given also its bytes and its frame's event field. Returns the
    # event type that the payload gives itself, if the protocol has types.
    see: Callable[[Progress, Any, bytes, str | None], str | None]
    # The same for a payload that `decoder` refused, given its outline and its type. With one
    # unreadable field, it may still end the response.
    see_wrong_shape: Callable[[Progress, Any, str | None], str | None] = _nothing
    # Whether frames that fit this payload's template can tell progress nothing new.
    is_routine: Callable[[Progress, Any], bool] = _nothing
    # The exceptions: values that progress must see even in such frames.
    hooks: Callable[[Progress, Any], Hooks | None] | None = None
    watching: FastPathRule | None = None  # For a relay that only counts such frames.
    # Its terminal is `[DONE]`. Some servers leave that out after a finish reason.
    ends_with_done: bool = False

    @cached_property
    def outline_decoder(self) -> Decoder[Any]:
        return outline_decoder(self.outline)


def usage_hook(
    progress: Progress,
    decoder: Decoder[Any],
    to_counts: Callable[[Any], TokenCounts] | None = None,
) -> Hook:
    """For a server that gives the usage so far in every frame."""

    def accept(value: bytes) -> bool:
        try:
            usage = decoder.decode(value)
        except DecodeError:
            return False
        progress.see_usage(to_counts(usage) if to_counts else usage, value)
        return True

    return accept
