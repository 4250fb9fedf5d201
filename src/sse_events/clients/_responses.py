"""Each client's response, reduced to one shape. All that is particular to a client is here."""

import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._streams._loops import run_shielded
from ._errors import UnsupportedClientError

_READ_BYTES = 64 * 1024


class Waker:
    """Ends a blocked read by shutting its socket down, while the socket is still ours.

    A client returns the connection to its pool from inside the last read, by calling the method
    `release` of `owner`. Wrapping that method is the only way to know in time.
    """

    def __init__(self, sock: Any, owner: object, release: str) -> None:
        self._sock = sock
        self._lock = threading.RLock()  # Reentrant, because a signal handler may close.
        original = getattr(owner, release)

        def disarm_and_release() -> Any:
            with self._lock:
                self._sock = None
            return original()

        setattr(owner, release, disarm_and_release)

    def __call__(self) -> None:
        import socket

        # A socket that is already closed keeps no read waiting.
        with self._lock, suppress(OSError):
            if self._sock:
                # Not SSLSocket's own method, which takes the TLS state away from under the reader.
                socket.socket.shutdown(self._sock, socket.SHUT_RDWR)


@dataclass
class Response:
    status: int
    headers: Mapping[str, str]  # The client's own, which ignore case.
    chunks: Any  # An iterator, sync or async.
    close: Callable[[], object]
    wake: Waker | None = None
    pooled: bool = False  # Whether the connection is reused only if the body is read to its end.
    decompresses: bool = True
    unwind: bool = False  # Whether `chunks` is a nest of async generators over a socket.


def is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance` that imports nothing: a module that is not loaded has made no objects."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


def adapt(response: Any) -> Response:
    if _is_httpx(response, "SyncByteStream"):
        return _from_httpx(response)
    if is_a(response, "requests", "Response"):
        return _from_requests(response)
    if is_a(response, "urllib3", "HTTPResponse"):
        return _from_urllib3(response)
    if is_a(response, "http.client", "HTTPResponse"):
        return _from_urllib(response, response.close)
    if is_a(response, "urllib.error", "HTTPError") and is_a(
        response.fp, "http.client", "HTTPResponse"
    ):
        return _from_urllib(response.fp, response.close)
    raise _unsupported(
        response,
        "open_stream takes a sync response from httpx, httpx2, requests, urllib3 or urllib.request",
        "for an async one, use aopen_stream",
    )


def adapt_async(response: Any) -> Response:
    if _is_httpx(response, "AsyncByteStream"):
        return from_async_httpx(response)
    if is_a(response, "aiohttp", "ClientResponse"):
        chunks = _read_aiohttp(response)
        return Response(response.status, response.headers, chunks, response.close, pooled=True)
    raise _unsupported(
        response,
        "aopen_stream takes an async response from httpx, httpx2 or aiohttp",
        "for a sync one, use open_stream",
    )


def _unsupported(value: object, wanted: str, advice: str) -> UnsupportedClientError:
    kind = type(value)
    if isinstance(value, Awaitable):
        advice = "await it first"
    elif kind.__module__ == "contextlib":  # What httpx's `client.stream(...)` returns.
        advice = "enter it first, or use client.send(request, stream=True)"
    return UnsupportedClientError(
        f"{wanted}, not this {kind.__module__}.{kind.__qualname__}; {advice}"
    )


def _is_httpx(response: Any, stream: str) -> bool:
    return any(
        is_a(response, module, "Response") and is_a(response.stream, module, stream)
        for module in ("httpx", "httpx2")
    )


def _is_plain(response: Any) -> bool:
    """Whether httpx's decoding layer, which costs more than parsing, would do nothing."""
    return not response.is_stream_consumed and "content-encoding" not in response.headers


def read_httpx(response: Any) -> Iterator[bytes]:
    chunks: Iterator[bytes] = response.iter_raw() if _is_plain(response) else response.iter_bytes()
    return chunks


def _own_connection(response: Any) -> Any:
    """An httpx response's network stream, unless it is shared (HTTP/2) or back in the pool."""
    if response.is_closed or not response.http_version.startswith("HTTP/1"):
        return None
    return response.extensions.get("network_stream")


def _socket_under(response: Any) -> Any:
    """The socket that an http.client response reads from, if it has one."""
    sock = getattr(getattr(getattr(response, "fp", None), "raw", None), "_sock", None)
    return getattr(sock, "socket", sock)  # urllib3 wraps it to reach through an HTTPS proxy.


def _from_httpx(response: Any) -> Response:
    connection = _own_connection(response)
    sock = connection and connection.get_extra_info("socket")
    wake = Waker(sock, response, "close") if sock else None
    chunks = read_httpx(response)
    return Response(
        response.status_code, response.headers, chunks, response.close, wake, bool(wake)
    )


def from_async_httpx(response: Any) -> Response:
    close = response.aclose
    if on_socket := "network_stream" in response.extensions:
        # The last read closes the response. If Task.cancel() lands there, httpx's pool loses that
        # connection's place for good.
        response.aclose = lambda: run_shielded(close())
    return Response(
        response.status_code,
        response.headers,
        response.aiter_raw() if _is_plain(response) else response.aiter_bytes(),
        close,
        pooled=_own_connection(response) is not None,
        unwind=on_socket,
    )


def _from_urllib3(response: Any) -> Response:
    def close() -> None:
        try:
            response.close()
        finally:
            response.release_conn()  # Closing alone never frees the connection's place in the pool.

    if response.closed:  # It was preloaded.
        return Response(response.status, response.headers, iter([response.data or b""]), close)
    if not hasattr(response, "read1"):
        raise UnsupportedClientError("reading a body as it arrives needs urllib3 2.2 or later")
    # `stream` and `read` wait for a full buffer when the body is not chunked.
    chunks = iter(partial(response.read1, _READ_BYTES, decode_content=True), b"")
    sock = _socket_under(response._fp)  # Its own `shutdown` fails behind an HTTPS proxy.
    wake = Waker(sock, response, "release_conn") if sock and response.connection else None
    return Response(response.status, response.headers, chunks, close, wake, bool(wake))


def _from_requests(response: Any) -> Response:
    status, headers = response.status_code, response.headers
    if not is_a(response.raw, "urllib3", "HTTPResponse") or response.raw.closed:
        return Response(status, headers, response.iter_content(_READ_BYTES), response.close)
    raw = _from_urllib3(response.raw)
    chunks = _with_requests_errors(raw.chunks)
    return Response(status, headers, chunks, response.close, raw.wake, raw.pooled)


def _with_requests_errors(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Raise what `iter_content` would, since that is what users of requests catch."""
    from requests import exceptions as outer
    from urllib3 import exceptions as inner

    errors: dict[type[Exception], type[Exception]] = {
        inner.ProtocolError: outer.ChunkedEncodingError,
        inner.DecodeError: outer.ContentDecodingError,
        inner.ReadTimeoutError: outer.ConnectionError,
        inner.SSLError: outer.SSLError,
    }
    try:
        yield from chunks
    except tuple(errors) as error:
        raise next(new for old, new in errors.items() if isinstance(error, old))(error) from error


def _from_urllib(response: Any, close: Callable[[], object]) -> Response:
    sock = _socket_under(response)
    wake = Waker(sock, response, "_close_conn") if sock else None
    chunks = _read_urllib(response)
    return Response(response.status, response.headers, chunks, close, wake, decompresses=False)


def _read_urllib(response: Any) -> Iterator[bytes]:
    from http.client import IncompleteRead

    yield from iter(partial(response.read1, _READ_BYTES), b"")
    if response.length:  # `read1` takes a body short of its Content-Length for a whole one.
        raise IncompleteRead(b"", response.length)


async def _read_aiohttp(response: Any) -> AsyncIterator[bytes]:
    content = response.content
    if content.at_eof():  # It was read already, and aiohttp kept the body.
        yield await response.read()
        return
    try:
        while chunk := await content.readany():
            yield chunk
    except Exception:
        # Every public read raises a broken connection's error ahead of the bytes before it.
        if content.exception() and hasattr(content, "_read_nowait"):
            yield content._read_nowait(-1)
        raise
