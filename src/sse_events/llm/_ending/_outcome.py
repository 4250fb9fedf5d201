"""The ways that a relay can end."""

from enum import StrEnum
from functools import cache
from typing import NamedTuple

from ..._errors import SSEError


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
    """How a relay ended, as an HTTP status for the log: 200, 400, 499, 502 or 504."""

    status: int
    reason: Reason

    @property
    def message(self) -> str | None:
        """A fixed sentence that describes the failure, or None if the relay did not fail."""
        return FAILURES.get(self.reason)


@cache
def outcome_for(reason: Reason) -> Outcome:
    return Outcome(_STATUS.get(reason, 502), Reason(reason))


def check_failure(reason: Reason) -> Reason:
    if reason not in FAILURES:
        raise ValueError(f"the reason for a failure must be one of: {', '.join(FAILURES)}")
    return Reason(reason)


class BrokenStreamError(SSEError):
    """The upstream's body cannot be read to its end, for `reason`."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = check_failure(reason)

    def __str__(self) -> str:
        return FAILURES[self.reason]
