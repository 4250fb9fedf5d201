"""Why a conversion failed, and the exceptions that end one."""

from typing import Any, NamedTuple, Self

from .._protocol._common import Object
from .._protocol._errors import error_body
from .._protocol._json import ANY, loads
from .._protocol._overflow import CONTEXT_OVERFLOW, is_context_overflow
from .._reading._outcome import FAILURES, Reason
from .._reading._progress import Progress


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


MAX_MESSAGE_LENGTH = 1024
MAX_CODE_LENGTH = 128


def raise_if_reported(progress: Progress, payload: bytes) -> None:
    """Fail with the upstream's own error, if the payload that was just read reported one."""
    if progress.failed:
        raise FailureError(_reported_failure(loads(payload, ANY)))


def _find_error(payload: Any) -> Any:
    """Dialects put an error in several places, and may leave an empty one in the others."""
    if not isinstance(payload, dict):
        return payload
    if isinstance(payload.get("error"), str) and "code" in payload:
        return {"message": payload["error"], "code": payload["code"]}
    choices = payload.get("choices")
    for holder in payload.get("response"), payload, *(choices if isinstance(choices, list) else ()):
        error = holder.get("error") if isinstance(holder, dict) else None
        if any(error.values()) if isinstance(error, dict) else error:
            return error
    return payload


def _reported_failure(payload: Any) -> Failure:
    error = _find_error(payload)
    fields = error if isinstance(error, dict) else {"message": error}

    def text(name: str, limit: int) -> str | None:
        value = fields.get(name)
        return str(value)[:limit] or None if type(value) in (str, int) else None

    reason = Reason.UPSTREAM_ERROR
    kind = None if error is payload else text("type", MAX_CODE_LENGTH)
    message = text("message", MAX_MESSAGE_LENGTH) or FAILURES[reason]
    if is_context_overflow(fields):
        return Failure(reason, message, CONTEXT_OVERFLOW, "invalid_request_error")
    return Failure(reason, message, text("code", MAX_CODE_LENGTH) or kind, kind)
