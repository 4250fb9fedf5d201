"""Why an answer failed, and the exceptions that stop its reading."""

import re
from typing import NamedTuple, Self

from .._json._codec import NotJSONError, TooDeepError
from .._json._wire import Object
from ._errors import ReportedError, error_body
from ._outcome import FAILURES, Reason
from ._overflow import CONTEXT_OVERFLOW

WRONG_SHAPE = "wrong shape"
# The end of msgspec's message. Its names are our structs' fields: a dict's key is shown as [...].
_path_in = re.compile(r" - at `\$([\w.\[\]]{1,128})`\Z", re.ASCII).search


class Failure(NamedTuple):
    reason: Reason
    message: str
    code: str | None = None
    type: str | None = None

    @classmethod
    def of(cls, reason: Reason) -> Self:
        return cls(reason, FAILURES[reason])

    @classmethod
    def reported(cls, error: ReportedError) -> Self:
        """The upstream's own error, in its own words."""
        reason = Reason.UPSTREAM_ERROR
        message = error.message or FAILURES[reason]
        if error.is_overflow:
            return cls(reason, message, CONTEXT_OVERFLOW, "invalid_request_error")
        return cls(reason, message, error.code or error.type, error.type)

    def body(self) -> Object:
        return error_body(self.message, self.type or "server_error", self.code or self.reason.value)


class FailureError(Exception):
    """Ends a conversion from wherever it is. It never leaves the converter."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class WrongShapeError(FailureError):
    """A payload is not what its protocol has. `cause` is for the stats, and never quotes it."""

    def __init__(self, cause: str = WRONG_SHAPE) -> None:
        super().__init__(_TOO_DEEP if cause == TooDeepError.cause else Failure.of(Reason.MALFORMED))
        self.cause = cause


_TOO_DEEP = Failure(Reason.MALFORMED, "The upstream sent JSON that is nested too deep.")


def cause_of(error: Exception, under: str = "") -> str:
    """What decoding found wrong, in words that cannot quote it. `under` is the path decoded."""
    if isinstance(error, NotJSONError):
        return error.cause
    if isinstance(error, RecursionError):
        return TooDeepError.cause
    found = _path_in(str(error))
    path = (under + found[1] if found else under).lstrip(".")
    return f"{WRONG_SHAPE} at {path}" if path else WRONG_SHAPE
