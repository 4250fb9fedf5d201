"""Events across connections: the public calls. _feeds.py has the loops behind them."""

import re
from collections.abc import Awaitable, Callable

from .._encode import EncodeError
from .._http import EVENT_STREAM
from .._model import DEFAULT_MAX_FRAME_BYTES
from .._streams._sync import Stream
from ._attempts import Attempts
from ._feeds import AsyncFeed, Feed, FeedSettings
from ._open import Options
from ._responses import ClientResponse


def reconnect(
    connect: Callable[[str], ClientResponse],
    *,
    last_event_id: str = "",
    idle_timeout: float | None = None,
    max_attempts: int | None = 5,
    delay: float = 1.0,
    max_delay: float = 30.0,
    retry_if: Callable[[Exception], bool | None] | None = None,
    on_open: Callable[[], object] | None = None,
    on_loss: Callable[[Exception | None, float | None], object] | None = None,
    check_content_type: bool = True,
    max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
    max_line_bytes: int | None = None,
) -> Feed:
    """The events of `connect(last_event_id)`, which is called again when its response ends.

    Ends on status 204, or when it is closed. Raises an error that retrying cannot fix as it is, and
    `ReconnectError` when `max_attempts` connections in a row make no progress; None is no limit.
    With `idle_timeout`, a connection is replaced when it has brought no event for that long.
    `retry_if(error)` overrules what is retried: it returns True, False, or None for the default.
    `on_open()` is called as each connection opens, and `on_loss(error, pause)` as each is lost.
    """
    attempts = Attempts(last_event_id, max_attempts, delay, max_delay)
    options = _stream_options(max_frame_bytes, max_line_bytes)
    settings = FeedSettings(
        connect, idle_timeout, retry_if, on_open, on_loss, check_content_type, options
    )
    return Feed(settings, attempts)


def areconnect(
    connect: Callable[[str], Awaitable[ClientResponse]],
    *,
    last_event_id: str = "",
    idle_timeout: float | None = None,
    max_attempts: int | None = 5,
    delay: float = 1.0,
    max_delay: float = 30.0,
    retry_if: Callable[[Exception], Awaitable[bool | None] | bool | None] | None = None,
    on_open: Callable[[], object] | None = None,
    on_loss: Callable[[Exception | None, float | None], object] | None = None,
    check_content_type: bool = True,
    max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
    max_line_bytes: int | None = None,
) -> AsyncFeed:
    """The async twin of `reconnect`. `retry_if` and the callbacks may be async too."""
    attempts = Attempts(last_event_id, max_attempts, delay, max_delay)
    options = _stream_options(max_frame_bytes, max_line_bytes)
    settings = FeedSettings(
        connect, idle_timeout, retry_if, on_open, on_loss, check_content_type, options
    )
    return AsyncFeed(settings, attempts)


def resume_headers(last_event_id: str) -> dict[str, str]:
    """The request headers that a browser would send to resume after this id, for any client."""
    headers = {"Accept": EVENT_STREAM, "Cache-Control": "no-cache"}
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


class _UTF8Value(str):
    """A header value that is sent as UTF-8, as the standard asks.

    No plain value will do: aiohttp refuses bytes, and the rest encode str as ASCII or Latin-1.
    """

    def encode(self, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        return super().encode("utf-8", errors)
