"""Events across connections: when to connect again, how long to wait, and when to stop."""

import random
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any

from .._encode import EncodeError
from .._events import Event, EventDecoder
from .._model import DEFAULT_MAX_FRAME_BYTES
from .._streams._loops import run_shielded, sleep
from .._streams._sync import Stream
from ._errors import ReconnectError, ResponseError
from ._open import NO_CONTENT, AsyncResponseStream, Options, ResponseStream
from ._responses import adapt, adapt_async, is_a

_STABLE_SECONDS = 10.0  # A stream that stayed open this long was working, even if it was quiet.
_MIN_BACKOFF_SECONDS = 0.05  # Doubling `retry: 0` would never back off.
_MAX_RETRY_AFTER_SECONDS = 3600.0

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_TRANSIENT_ERRORS = {
    "builtins": ("ConnectionError", "TimeoutError"),
    "socket": ("gaierror",),
    "ssl": ("SSLEOFError",),
    "http.client": ("IncompleteRead",),
    "httpx": ("NetworkError", "RemoteProtocolError", "TimeoutException"),
    "httpx2": ("NetworkError", "RemoteProtocolError", "TimeoutException"),
    "requests.exceptions": ("ChunkedEncodingError", "ConnectionError", "Timeout"),
    "urllib3.exceptions": ("ProtocolError", "SSLError", "TimeoutError"),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
}


def reconnect(
    connect: Callable[[str], object],
    *,
    last_event_id: str = "",
    max_attempts: int = 5,
    delay: float = 1.0,
    max_delay: float = 30.0,
    check_content_type: bool = True,
    max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
    max_line_bytes: int | None = None,
) -> Generator[Event, None, None]:
    """Yield the events of `connect(last_event_id)`, and call it again when its response ends.

    Ends on status 204. Raises an error that retrying cannot fix as it is, and `ReconnectError`
    when `max_attempts` connections in a row make no progress.
    """
    attempts = _Attempts(last_event_id, max_attempts, delay, max_delay)
    options = _stream_options(max_frame_bytes, max_line_bytes)
    while True:
        failure = None
        try:
            response = adapt(_response_from(connect, attempts.begin()))
            with ResponseStream(response, options).checked(check_content_type) as stream:
                attempts.opened()
                for event in stream.events(attempts.decoder):
                    attempts.delivered = True
                    yield event
            if response.status == NO_CONTENT:
                return
        except Exception as error:
            if not _is_transient(error):
                raise
            failure = error
            if (unread := _response_in(error)) is not None:
                with suppress(Exception):
                    unread.close()
        time.sleep(attempts.pause(failure))


async def areconnect(
    connect: Callable[[str], Awaitable[object]],
    *,
    last_event_id: str = "",
    max_attempts: int = 5,
    delay: float = 1.0,
    max_delay: float = 30.0,
    check_content_type: bool = True,
    max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
    max_line_bytes: int | None = None,
) -> AsyncGenerator[Event, None]:
    """The async twin of `reconnect`. To leave it early, use `contextlib.aclosing`."""
    attempts = _Attempts(last_event_id, max_attempts, delay, max_delay)
    options = _stream_options(max_frame_bytes, max_line_bytes)
    while True:
        failure = None
        try:
            response = adapt_async(await connect(attempts.begin()))
            stream = await AsyncResponseStream(response, options).checked(check_content_type)
            async with stream:
                attempts.opened()
                async for event in stream.events(attempts.decoder):
                    attempts.delivered = True
                    yield event
            if response.status == NO_CONTENT:
                return
        except Exception as error:
            if not _is_transient(error):
                raise
            failure = error
            if (unread := _response_in(error)) is not None:
                with suppress(Exception):
                    await run_shielded(unread.aclose())
        await sleep(attempts.pause(failure))


def resume_headers(last_event_id: str) -> dict[str, str]:
    """The request headers that a browser would send to resume after this id, for any client."""
    headers = {"Accept": "text/event-stream", "Cache-Control": "no-cache"}
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", last_event_id):
        raise EncodeError("the last event id has a control character, which no header can carry")
    if value := last_event_id.strip(" \t"):  # HTTP drops these, and some clients refuse them.
        headers["Last-Event-ID"] = value if value.isascii() else _UTF8Value(value)
    return headers


def _stream_options(max_frame_bytes: int | None, max_line_bytes: int | None) -> Options:
    options = Options(
        on_incomplete="discard", max_frame_bytes=max_frame_bytes, max_line_bytes=max_line_bytes
    )
    Stream((), **options)  # Refuse a bad limit before there is a response to leave open.
    return options


def _response_from(connect: Callable[[str], object], last_event_id: str) -> object:
    try:
        return connect(last_event_id)
    except OSError as error:
        if is_a(error, "urllib.error", "HTTPError"):
            return error  # urllib raises the response itself, and it is still open.
        raise


class _UTF8Value(str):
    """A header value that is sent as UTF-8, as the standard asks.

    No plain value will do: aiohttp refuses bytes, and the rest encode str as ASCII or Latin-1.
    """

    def encode(self, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        return super().encode("utf-8", errors)


class _Attempts:
    """Counts the connections that made no progress, and sets the pause before the next."""

    def __init__(self, last_event_id: str, limit: int, delay: float, max_delay: float) -> None:
        if limit < 1:
            raise ValueError("max_attempts must be at least 1")
        if not (delay >= 0 and max_delay >= 0):
            raise ValueError("delay and max_delay must be 0 or more seconds")
        self.decoder = EventDecoder(last_event_id)
        self._limit = limit
        self._delay = delay
        self._max_delay = max_delay
        self._failures = 0

    def begin(self) -> str:
        self.delivered = False
        self._opened_at = float("inf")
        self._resumed_from = self.decoder.last_event_id
        return self._resumed_from

    def opened(self) -> None:
        self._opened_at = time.monotonic()

    def pause(self, failure: Exception | None) -> float:
        """The seconds to wait now that a connection is over."""
        progressed = (
            self.delivered
            or self.decoder.last_event_id != self._resumed_from
            or time.monotonic() - self._opened_at >= _STABLE_SECONDS
        )
        self._failures = 0 if progressed else self._failures + 1
        if self._failures >= self._limit:
            raise ReconnectError(self._failures) from failure
        base = self._delay if self.decoder.retry is None else self.decoder.retry / 1000
        backoff = 0.0
        if self._failures:
            backoff = max(base, _MIN_BACKOFF_SECONDS) * 2.0 ** min(self._failures - 1, 64)
        # Jitter only adds, so that no client returns sooner than the server asked.
        least = max(base, min(backoff, self._max_delay), _retry_after(failure))
        return least * random.uniform(1, 1.5)


def _response_in(error: object) -> Any:
    """The response that `raise_for_status` refused, and left holding its connection, or None."""
    response = getattr(error, "response", None)
    return response if hasattr(response, "status_code") else None


def _status_and_headers(error: Any) -> tuple[int, Any] | None:
    """What the server answered, if this is our error for a status or a client's own."""
    if isinstance(error, ResponseError) or is_a(error, "aiohttp", "ClientResponseError"):
        return error.status, error.headers or {}
    if (response := _response_in(error)) is not None:
        return response.status_code, response.headers
    return None


def _retry_after(error: Exception | None) -> float:
    answer = _status_and_headers(error)
    seconds = answer[1].get("retry-after", "").strip() if answer else ""
    return min(float(seconds), _MAX_RETRY_AFTER_SECONDS) if seconds.isdecimal() else 0


def _is_transient(error: Any) -> bool:
    if answer := _status_and_headers(error):
        return answer[0] in _TRANSIENT_STATUSES
    if _has_bad_certificate(error):
        return False
    if is_a(error, "urllib.error", "URLError"):
        return isinstance(error.reason, OSError)
    if is_a(error, "urllib3.exceptions", "MaxRetryError"):
        error = error.reason
    return any(is_a(error, module, *names) for module, names in _TRANSIENT_ERRORS.items())


def _has_bad_certificate(error: BaseException | None) -> bool:
    """Every client reports one as a failure to connect, with the real cause somewhere behind."""
    seen = set()
    while error is not None and id(error) not in seen:
        if is_a(error, "ssl", "SSLCertVerificationError"):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False
