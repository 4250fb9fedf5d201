"""The interface that every relay has, and the ways that one can end."""

from abc import ABC, abstractmethod
from enum import StrEnum
from typing import Any, NamedTuple

from .._errors import SSEError
from ._stats import Stats


class Reason(StrEnum):
    """Why a relay ended."""

    COMPLETED = "completed"
    INCOMPLETE = "incomplete"  # The model stopped at a token limit or a filter, and said so.
    CANCELLED = "cancelled"
    UPSTREAM_ERROR = "upstream_error"
    BROKEN = "broken"
    TIMEOUT = "timeout"
    MALFORMED = "malformed"
    TRUNCATED = "truncated"
    SIZE_LIMIT = "size_limit"
    OUTPUT_LIMIT = "output_limit"
    SHUTDOWN = "shutdown"


# What a client is told. Fixed texts cannot leak a byte of the upstream's.
FAILURES = {
    Reason.UPSTREAM_ERROR: "The upstream reported an error.",
    Reason.BROKEN: "The connection to the upstream broke.",
    Reason.TIMEOUT: "The upstream was silent for too long.",
    Reason.MALFORMED: "The upstream sent a malformed frame.",
    Reason.TRUNCATED: "The upstream's stream ended before the response did.",
    Reason.SIZE_LIMIT: "The upstream sent a frame over the size limit.",
    Reason.OUTPUT_LIMIT: "The upstream's output is over the size limit.",
    Reason.SHUTDOWN: "The server shut down before the response ended.",
}
_STATUS = {
    Reason.COMPLETED: 200,
    Reason.INCOMPLETE: 200,
    Reason.CANCELLED: 499,
    Reason.TIMEOUT: 504,
}


class Outcome(NamedTuple):
    """How a relay ended, as an HTTP status for the log: 200, 499, 502 or 504."""

    status: int
    reason: Reason


def check_failure(reason: Reason) -> Reason:
    if reason not in FAILURES:
        raise ValueError(f"the reason for a failure must be one of: {', '.join(FAILURES)}")
    return Reason(reason)


class BrokenStreamError(SSEError):
    """The upstream's body cannot be read to its end, for `reason`."""

    __module__ = "sse_events.llm"

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = check_failure(reason)

    def __str__(self) -> str:
        return FAILURES[self.reason]


def error_body(
    message: str, type: str, code: str | None = None, param: str | None = None
) -> dict[str, Any]:
    """An error in the shape of the OpenAI API."""
    return {"error": {"message": message, "type": type, "param": param, "code": code}}


class Relay(ABC):
    """Turns the bytes of one upstream response into the bytes for one client, without I/O."""

    stats: Stats
    _outcome: Outcome | None = None

    @property
    def outcome(self) -> Outcome | None:
        """None until the relay ends; then it never changes."""
        return self._outcome

    @abstractmethod
    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes to send now, possibly none. Bad input never raises."""

    @abstractmethod
    def finish(self) -> bytes:
        """The upstream's body ended. Return the last bytes to send."""

    @abstractmethod
    def fail(self, reason: Reason) -> bytes:
        """The upstream broke or timed out. Return the last bytes to send."""

    @abstractmethod
    def cancel(self) -> None:
        """The client left."""

    @abstractmethod
    def keepalive(self) -> bytes:
        """Return bytes that are safe to send during silence, possibly none."""

    def _settle(self, reason: Reason) -> None:
        if self._outcome is None:
            self._outcome = Outcome(_STATUS.get(reason, 502), reason)
