"""The errors of the HTTP layer."""

from collections.abc import Mapping

from .._errors import SSEError
from .._http import is_retryable_status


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
        return is_retryable_status(self.status) or has_cut_headers(self)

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


def has_cut_headers(error: ResponseError) -> bool:
    """http.client takes a connection's end for the end of the headers, and then finds no body."""
    return (
        error.status == 200
        and not error.body
        and get_header(error.headers, "content-length") != "0"
        and "text/event-stream".startswith(get_header(error.headers, "content-type").lower())
    )


def get_header(headers: Mapping[str, str], name: str) -> str:
    """A header's value, or "". An unpickled error's headers are a dict, in the server's case."""
    return next((value for key, value in headers.items() if key.lower() == name), "")
