"""The errors of the HTTP layer, and what an error response says about trying again."""

import re
import time
from collections.abc import Mapping

from .._errors import SSEError
from .._http import EVENT_STREAM, is_retryable_status

_TOO_MANY_REQUESTS = 429


class UnsupportedClientError(SSEError, TypeError):
    """The response or SDK client is not of a kind that can be read."""


class ResponseError(SSEError):
    """The response is not an event stream. `body` is its start, and stays out of the message."""

    def __init__(self, message: str, status: int, headers: Mapping[str, str], body: bytes) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers
        self.body = body

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed later. A feed connects again if so."""
        return is_retryable_response(self.status, self.headers, self.body) or has_cut_headers(self)

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server's `Retry-After` asks you to wait, or None."""
        return read_retry_after(self.headers)

    def __reduce__(self) -> tuple[object, ...]:
        # Not every client's own type of headers can be pickled.
        return type(self), (str(self), self.status, dict(self.headers), self.body)


class ReconnectError(SSEError):
    """`attempts` connections in a row brought nothing. The last failure, if any, is the cause."""

    def __init__(self, attempts: int) -> None:
        super().__init__(attempts)
        self.attempts = attempts

    def __str__(self) -> str:
        return f"gave up at attempt {self.attempts}: the stream made no progress"


def is_retryable_response(status: int, headers: Mapping[str, str], body: bytes) -> bool:
    """Model APIs also answer 429 when an account has run out of credit, which no wait cures."""
    if status == _TOO_MANY_REQUESTS and body and read_retry_after(headers) is None:
        from ..llm._answer._retryable import is_out_of_credit

        return not is_out_of_credit(body)
    return is_retryable_status(status)


def read_retry_after(headers: Mapping[str, str]) -> float | None:
    value = get_header(headers, "retry-after").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    if (until := _timestamp(value)) is None:
        return None
    now = _timestamp(get_header(headers, "date")) or time.time()  # Our clock may differ.
    return max(until - now, 0.0)


def has_cut_headers(error: ResponseError) -> bool:
    """http.client takes a connection's end for the end of the headers, and then finds no body."""
    return (
        error.status == 200
        and not error.body
        and get_header(error.headers, "content-length") != "0"
        and EVENT_STREAM.startswith(get_header(error.headers, "content-type").lower())
    )


def get_header(headers: Mapping[str, str], name: str) -> str:
    """A header's value, or "". An unpickled error's headers are a dict, in the server's case."""
    return next((value for key, value in headers.items() if key.lower() == name), "")


def _timestamp(http_date: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    try:
        return float(mktime_tz(parts)) if (parts := parsedate_tz(http_date)) else None
    except (OverflowError, ValueError):
        return None
