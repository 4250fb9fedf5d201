"""What the two writers have in common: who they write for, the output, and its limit."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ._account import Account
from ._json import dumps, present
from ._relay import FAILURES, Reason, error_body
from ._tools import Tool
from ._wire import Object

# What an item or part counts toward the output limit, so that empty ones are bounded too.
ITEM_COST = 64

# Writes a delta's text and returns true, or returns false if that would pass the output limit.
Send = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class Client:
    """What the request says about its response. The defaults are those of a bare converter."""

    stream: bool = True
    include_usage: bool = True
    fallback_id: str = "0"
    created: int = 0
    model: str = ""
    tools: Mapping[str, Tool] = field(default_factory=dict)  # By the name sent upstream.
    echo: Mapping[str, Any] = field(default_factory=dict)  # What a response repeats.


class Failure(NamedTuple):
    reason: Reason
    message: str
    code: str | None = None
    type: str | None = None

    @classmethod
    def of(cls, reason: Reason) -> Self:
        return cls(reason, FAILURES[reason])

    def body(self) -> Object:
        return error_body(self.message, self.type or "server_error", self.code or self.reason.value)


class FailureError(Exception):
    """Ends a conversion from wherever it is. It never leaves the converter."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class WrongShapeError(FailureError):
    """A payload is JSON, and not what its protocol has."""

    def __init__(self) -> None:
        super().__init__(Failure.of(Reason.MALFORMED))


class Totals(NamedTuple):
    """Usage, in neither protocol's names."""

    input: int
    output: int
    total: int
    input_details: Object
    output_details: Object


class Writer(ABC):
    def __init__(self, client: Client, account: Account, max_output: int) -> None:
        self.created: float = client.created
        self.started = False
        self._client = client
        self._account = account
        self._room = max_output
        self._out: list[bytes] = []

    @abstractmethod
    def keepalive(self) -> None: ...

    @abstractmethod
    def fail(self, failure: Failure) -> None: ...

    def take(self) -> bytes:
        """The bytes written since the last call."""
        out = b"".join(self._out)
        self._out.clear()
        return out

    def date(self, created: float | None) -> None:
        """Take the upstream's time of creation, if a client could hold it."""
        if created and 0 < created < 2**63:
            self.created = created

    def spend(self, size: int) -> None:
        """Count bytes of output, before they are kept or written."""
        self._room -= size
        if self._room < 0:
            raise FailureError(Failure.of(Reason.OUTPUT_LIMIT))

    def spend_on(self, value: object) -> None:
        self.spend(len(dumps(value)))

    def _make_id(self, prefix: str, index: int) -> str:
        """An id that the target protocol needs and the upstream did not give."""
        seed = dumps([self._account.response_id, self._client.fallback_id, index])
        return f"{prefix}_{hashlib.blake2s(seed, digest_size=12).hexdigest()}"

    def _totals(self) -> Totals | None:
        account, stats = self._account, self._account.stats
        if stats.input_tokens is None and stats.output_tokens is None:
            return None
        input, output = stats.input_tokens or 0, stats.output_tokens or 0
        cache = present(
            cached_tokens=stats.cached_tokens, cache_write_tokens=stats.cache_write_tokens
        )
        return Totals(
            input,
            output,
            input + output if stats.total_tokens is None else stats.total_tokens,
            account.input_details | cache,
            account.output_details | present(reasoning_tokens=stats.reasoning_tokens),
        )
