"""`follow`: a feed that makes its own requests.

It follows redirects itself, since each client has its own idea of which headers are credentials,
and none knows one such as `X-API-Key`.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import TIMEOUT_MAX
from typing import Any, TypedDict, Unpack

from .._streams._idle import check_seconds
from .._urllib import basic_authorization
from ._feeds import AsyncFeed, Feed
from ._open import AsyncResponseStream, ResponseStream
from ._reconnect import areconnect, reconnect, resume_headers
from ._responses import adapt, adapt_async
from ._senders import USER_AGENT, async_sender, merge_headers, sender

_READ_TIMEOUT = 300.0
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 20  # As in a browser.
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class FeedOptions(TypedDict, total=False):
    last_event_id: str
    delay: float
    max_delay: float
    retry_if: Callable[[Exception], Any] | None
    on_open: Callable[[], object] | None
    on_loss: Callable[[Exception | None, float | None], object] | None
    check_content_type: bool
    max_frame_bytes: int | None
    max_line_bytes: int | None


def follow(
    url: str,
    client: object = None,
    headers: Mapping[str, str] | None = None,
    idle_timeout: float | None = None,
    *,
    read_timeout: float | None = _READ_TIMEOUT,
    max_attempts: int | None = None,
    **options: Unpack[FeedOptions],
) -> Feed:
    """The events at `url`, over one connection after another, until the server answers 204.

    `client` is from httpx, httpx2, requests or urllib3; without one, urllib sends the requests.
    A connection is replaced after `read_timeout` seconds without a byte, whatever the client's own
    timeouts are. `headers` is read again for each connection. The rest is as for `reconnect`.
    """
    send = sender(client, _socket_timeout(read_timeout, idle_timeout))

    def connect(last_event_id: str) -> Any:
        get = _Get(url, headers or {}, last_event_id)
        while True:
            response = send(get.url, get.headers, get.is_anonymous)
            if not get.redirect(response):
                return response
            ResponseStream(adapt(response), {}).close()

    return reconnect(connect, idle_timeout=idle_timeout, max_attempts=max_attempts, **options)


def afollow(
    url: str,
    client: object,
    headers: Mapping[str, str] | None = None,
    idle_timeout: float | None = None,
    *,
    read_timeout: float | None = _READ_TIMEOUT,
    max_attempts: int | None = None,
    **options: Unpack[FeedOptions],
) -> AsyncFeed:
    """The async twin of `follow`, for a client from httpx, httpx2 or aiohttp."""
    send = async_sender(client, _socket_timeout(read_timeout, idle_timeout))

    async def connect(last_event_id: str) -> Any:
        get = _Get(url, headers or {}, last_event_id)
        while True:
            response = await send(get.url, get.headers, get.is_anonymous)
            if not get.redirect(response):
                return response
            await AsyncResponseStream(adapt_async(response), {}).aclose()

    return areconnect(connect, idle_timeout=idle_timeout, max_attempts=max_attempts, **options)


def _socket_timeout(read_timeout: float | None, idle_timeout: float | None) -> float | None:
    """It also ends the waits that `idle_timeout` cannot: for headers, and in HTTP/2's silence."""
    check_seconds("read_timeout", read_timeout)
    check_seconds("idle_timeout", idle_timeout)
    limits = [read_timeout, idle_timeout and idle_timeout + 1]
    return min((limit for limit in limits if limit and limit < TIMEOUT_MAX), default=None)


class _Get:
    """A connection's request, as it goes through redirects."""

    def __init__(self, url: str, headers: Mapping[str, str], last_event_id: str) -> None:
        from urllib.parse import urlsplit

        self.url, self.is_anonymous, self._redirects = str(url), False, 0
        self._resume = resume_headers(last_event_id)
        defaults, parts = resume_headers(""), urlsplit(self.url)
        place = {name: value for name, value in self._resume.items() if name not in defaults}
        if parts.username is not None:
            defaults["Authorization"] = basic_authorization(parts)
            self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self.headers = merge_headers(defaults, headers, place)

    def redirect(self, response: Any) -> bool:
        """Move on to where the response points. False if it is the one to read, or to refuse."""
        from urllib.parse import urljoin

        status = getattr(response, "status_code", None) or response.status
        location = response.headers.get("location")
        if status not in _REDIRECTS or not location or self._redirects == _MAX_REDIRECTS:
            return False
        with suppress(UnicodeError):  # http.client reads a header's UTF-8 as Latin-1.
            location = location.encode("latin-1").decode()
        # A client that has a base URL takes a relative one.
        source = self.url if _origin(self.url)[1] else str(response.url)
        try:
            target = urljoin(source, location)
        except ValueError:
            return False
        scheme, host = _origin(target)
        if scheme not in _DEFAULT_PORTS:
            return False
        if _origin(source) not in [(scheme, host), ("http", host)]:  # A move to HTTPS is safe.
            self.is_anonymous, self.headers = True, {"User-Agent": USER_AGENT, **self._resume}
        self.url, self._redirects = target, self._redirects + 1
        return True


def _origin(url: str) -> tuple[str, str]:
    """The host is compared as it is written, since clients may each read an odd one differently."""
    from urllib.parse import urlsplit

    scheme, host, *_ = urlsplit(url)
    return scheme, host.lower().removesuffix(_DEFAULT_PORTS.get(scheme, ""))
