"""What the two writers have in common: who they write for, the output, and its limit."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from .._protocol._common import Object
from .._protocol._json import dumps, present
from .._reading._outcome import Reason
from .._reading._progress import Progress
from ._failure import Failure, FailureError
from ._options import ReplyOptions

# What an item or part counts toward the output limit, so that empty ones are bounded too.
ITEM_COST = 64

# Writes a delta's text and returns true, or returns false if that would pass the output limit.
Send = Callable[[str], bool]


class Totals(NamedTuple):
    """Usage, in neither protocol's names."""

    input: int
    output: int
    total: int
    input_details: Object
    output_details: Object


class Writer(ABC):
    def __init__(self, client: ReplyOptions, account: Progress, max_output: int) -> None:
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
