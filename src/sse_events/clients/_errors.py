"""The errors of the HTTP layer."""

from collections.abc import Mapping

from .._errors import SSEError


class UnsupportedClientError(SSEError, TypeError):
    """The response or SDK client is not of a kind that can be read."""

    __module__ = "sse_events.clients"


class ResponseError(SSEError):
    """The response is not an event stream. `body` is its start, and stays out of the message."""

    __module__ = "sse_events.clients"

    def __init__(self, message: str, status: int, headers: Mapping[str, str], body: bytes) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers
        self.body = body

    def __reduce__(self) -> tuple[object, ...]:
        # Not every client's own type of headers can be pickled.
        return type(self), (str(self), self.status, dict(self.headers), self.body)


class ReconnectError(SSEError):
    """`attempts` connections in a row brought nothing. The last failure, if any, is the cause."""

    __module__ = "sse_events.clients"

    def __init__(self, attempts: int) -> None:
        super().__init__(attempts)
        self.attempts = attempts

    def __str__(self) -> str:
        return f"gave up at attempt {self.attempts}: the stream made no progress"
