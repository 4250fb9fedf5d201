"""Each client's response, reduced to one shape. All that is particular to a client is here."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from .._streams._loops import run_shielded
from ._errors import UnsupportedClientError
from ._waker import Waker, has_descriptor

_READ_BYTES = 64 * 1024


class _HasStatus(Protocol):
    @property
    def status(self) -> int | None: ...
    def close(self) -> object: ...


class _HasStatusCode(Protocol):
    @property
    def status_code(self) -> int: ...
    def close(self) -> object: ...


# Any client's response, for a type checker. Naming their classes would need them all installed.
ClientResponse = _HasStatus | _HasStatusCode


@dataclass
class Response:
    status: int
    headers: Mapping[str, str]  # The client's own, which ignore case.
    chunks: Any  # An iterator, sync or async.
    close: Callable[[], object]
    wake: Waker | None = None
    pooled: bool = False  # Whether the connection is reused only if the body is read to its end.
    # Over HTTP/2, httpx drops what comes for a closed response, so a waiting read would never end.
    # The close is left to the reader, who sees it with the next chunk.
    multiplexed: bool = False
    decompresses: bool = True
    nests_generators: bool = False  # Whether `chunks` wraps async generators that trio needs ended.


def is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance` that imports nothing: a module that is not loaded has made no objects."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


def adapt(response: object) -> Response:
    if adapter := _sync_adapter(response):
        return adapter(response)
    raise _unsupported(
        response,
        "open_stream takes a sync response from httpx, httpx2, requests, urllib3 or urllib.request",
        "Stream(response.iter_content(), close=response.close)",
    )


def adapt_async(response: object) -> Response:
    if adapter := _async_adapter(response):
        return adapter(response)
    raise _unsupported(
        response,
        "aopen_stream takes an async response from httpx, httpx2 or aiohttp",
        "AsyncStream(response.aiter_content(), close=response.aclose) for curl_cffi, or "
        "AsyncStream(await response.iter_content(), close=response.close) for niquests",
    )


def _sync_adapter(response: Any) -> Callable[[Any], Response] | None:
    if _is_httpx(response, "SyncByteStream"):
        return _from_httpx
    if is_a(response, "requests", "Response"):
        return _from_requests
    if is_a(response, "urllib3", "HTTPResponse"):
        return _from_urllib3
    if is_a(response, "http.client", "HTTPResponse"):
        return lambda response: _from_urllib(response, response.close)
    if is_a(response, "urllib.error", "HTTPError") and is_a(
        response.fp, "http.client", "HTTPResponse"
    ):
        return lambda error: _from_urllib(error.fp, error.close)
    return None


def _async_adapter(response: object) -> Callable[[Any], Response] | None:
    if _is_httpx(response, "AsyncByteStream"):
        return from_async_httpx
    if is_a(response, "aiohttp", "ClientResponse"):
        return _from_aiohttp
    return None


def _unsupported(value: object, wanted: str, by_hand: str) -> UnsupportedClientError:
    kind = type(value)
    # An SDK's stream has the first, and its raw response the second.
    inner = [name for name in ("response", "http_response") if _is_readable(value, name)]
    if _sync_adapter(value):
        advice = "for a sync one, use open_stream"
    elif _async_adapter(value):
        advice = "for an async one, use aopen_stream"
    elif inner:
        advice = f"pass its .{inner[0]}"
    elif isinstance(value, Awaitable):
        advice = "await it first"
    elif kind.__module__ == "contextlib":  # What httpx's `client.stream(...)` returns.
        advice = "enter it first, or use client.send(request, stream=True)"
    elif isinstance(value, str):
        advice = "request the URL with your HTTP client, and pass its response"
    elif hasattr(value, "status_code") or hasattr(value, "status"):
        advice = f"with another client, make a stream from the body's iterator, as in {by_hand}"
    else:
        advice = (
            "with an SDK, pass the .http_response of with_streaming_response.create(stream=True); "
            "give chunks of bytes to Stream or AsyncStream"
        )
    return UnsupportedClientError(
        f"{wanted}, not this {kind.__module__}.{kind.__qualname__}; {advice}"
    )


def _is_readable(owner: object, attribute: str) -> bool:
    response = getattr(owner, attribute, None)
    return bool(_sync_adapter(response) or _async_adapter(response))


def _is_httpx(response: Any, stream: str) -> bool:
    return any(
        is_a(response, module, "Response") and is_a(response.stream, module, stream)
        for module in ("httpx", "httpx2")
    )


def _is_plain(response: Any) -> bool:
    """Whether httpx's decoding layer, which costs more than parsing, would do nothing."""
    return not response.is_stream_consumed and "content-encoding" not in response.headers


def read_httpx(response: Any) -> Iterator[bytes]:
    from ._dropins._body_reader import with_pieces  # It imports this file.

    read = response.iter_raw if _is_plain(response) else response.iter_bytes
    chunks: Iterator[bytes] = with_pieces(response, read())
    return chunks


def aread_httpx(response: Any) -> AsyncIterator[bytes]:
    from ._dropins._body_reader import with_pieces

    read = response.aiter_raw if _is_plain(response) else response.aiter_bytes
    chunks: AsyncIterator[bytes] = with_pieces(response, read())
    return chunks


def _own_connection(response: Any) -> Any:
    """An httpx response's network stream, unless it is shared (HTTP/2) or back in the pool."""
    if response.is_closed or not response.http_version.startswith("HTTP/1"):
        return None
    return response.extensions.get("network_stream")


def _is_multiplexed(response: Any) -> bool:
    return "network_stream" in response.extensions and response.http_version == "HTTP/2"


def _from_httpx(response: Any) -> Response:
    connection = _own_connection(response)
    sock = connection and connection.get_extra_info("socket")
    wake = Waker(sock).disarm_on(response, "close") if sock else None
    return Response(
        response.status_code,
        response.headers,
        read_httpx(response),
        response.close,
        wake,
        pooled=bool(wake),
        multiplexed=_is_multiplexed(response),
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
        aread_httpx(response),
        close,
        pooled=_own_connection(response) is not None,
        multiplexed=_is_multiplexed(response),
        nests_generators=on_socket,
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
    on_socket = response.connection and has_descriptor(response)
    # Its own `shutdown` fails behind an HTTPS proxy.
    wake = Waker(response).disarm_on(response, "release_conn") if on_socket else None
    chunks = _read_urllib3(response)
    return Response(response.status, response.headers, chunks, close, wake, bool(wake))


def _read_urllib3(response: Any) -> Iterator[bytes]:
    # No public call reads a chunked body both quickly and as it arrives. `read1` costs double, and
    # `stream` holds data back until the line end after it, which Jetty sends with the next event.
    # So a plain body is read from http.client, through an attribute that requests relies on too.
    inner: Any = getattr(response, "_original_response", None)
    is_plain = response.chunked and "content-encoding" not in response.headers
    if is_plain and is_a(inner, "http.client", "HTTPResponse") and not inner.isclosed():
        return _read_under_urllib3(response, inner)
    return iter(partial(response.read1, _READ_BYTES, decode_content=True), b"")


def _read_under_urllib3(response: Any, inner: Any) -> Iterator[bytes]:
    """Raise what urllib3 would, and return the connection to its pool as it does."""
    import ssl
    from http.client import HTTPException

    from urllib3 import exceptions

    try:
        yield from iter(partial(inner.read1, _READ_BYTES), b"")
    except TimeoutError as error:
        raise exceptions.ReadTimeoutError(None, None, "Read timed out.") from error  # type: ignore[arg-type]
    except ssl.SSLError as error:
        raise exceptions.SSLError(error) from error
    except (HTTPException, OSError) as error:
        raise exceptions.ProtocolError(f"Connection broken: {error!r}", error) from error
    response.release_conn()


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
    wake = Waker(response) if has_descriptor(response) else None
    chunks = _read_urllib(response)
    return Response(response.status, response.headers, chunks, close, wake, decompresses=False)


def _read_urllib(response: Any) -> Iterator[bytes]:
    from http.client import IncompleteRead

    yield from iter(partial(response.read1, _READ_BYTES), b"")
    if response.length:  # `read1` takes a body short of its Content-Length for a whole one.
        raise IncompleteRead(b"", response.length)


def _from_aiohttp(response: Any) -> Response:
    if (protocol := getattr(response.connection, "protocol", None)) is not None:
        _pass_on_parser_errors(protocol, response.content)
    chunks = _read_aiohttp(response)
    return Response(response.status, response.headers, chunks, response.close, pooled=True)


def _pass_on_parser_errors(protocol: Any, content: Any) -> None:
    """aiohttp tells only the connection of a bad chunk, and leaves the body's reader waiting."""
    from aiohttp import ClientPayloadError
    from aiohttp.http_exceptions import HttpProcessingError

    def fail_body(error: BaseException | None) -> None:
        if isinstance(error, HttpProcessingError) and not (content.is_eof() or content.exception()):
            content.set_exception(ClientPayloadError(f"Response payload is malformed: {error!r}"))

    def set_exception(error: BaseException, *cause: BaseException) -> None:
        type(protocol).set_exception(protocol, error, *cause)
        fail_body(error)

    protocol.set_exception = set_exception
    fail_body(protocol.exception())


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
