"""The body reader: reads chunked HTTP/1.1 event streams under httpx and httpx2, with less work.

The private names that it needs of httpx, httpcore, h11 and anyio are looked for in this file.
Where one is missing, the client's own code runs.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from ..._http import is_event_stream
from ._chunked import ChunkedBody
from ._guarded import guard_of
from ._patch import Patch, method_of
from ._shortcuts import is_own, load, loop, with_shortcut

_CLIENTS = ("httpx", "httpx2", "httpcore", "httpcore2")
_ANYIO_BACKENDS = ("httpcore._backends.anyio", "httpcore2._backends.anyio")
_SYNC_BACKENDS = ("httpcore._backends.sync", "httpcore2._backends.sync")
# Under a response, each layer's name for the next: the client, transport, pool and connection.
_LAYERS = ("_stream", "_httpcore_stream", "_stream", "_connection")


def body_reader_patches(package: str) -> list[Patch]:
    """For `httpcore` or `httpcore2`. Raises if that is absent or has another shape."""
    core = import_module(package)
    sync_class, async_class = core.HTTP11Connection, core.AsyncHTTP11Connection
    for owner in sync_class, async_class:
        # These are skipped, so nobody else may have put work into them.
        method_of(owner, "_receive_response_body", "request")
        method_of(owner, "_receive_event", "timeout")
    own = method_of(sync_class, "handle_request", "request")
    own_async = method_of(async_class, "handle_async_request", "request")

    def handle(self: Any, request: Any) -> Any:
        response = own(self, request)
        _read_with(_SyncReader, core, request, response)
        return response

    async def handle_async(self: Any, request: Any) -> Any:
        response = await own_async(self, request)
        _read_with(_AsyncReader, core, request, response)
        return response

    return [
        Patch(sync_class, "handle_request", handle),
        Patch(async_class, "handle_async_request", handle_async),
    ]


def _read_with(reader: "type[_Reader]", core: Any, request: Any, response: Any) -> None:
    if response.status != 200 or request.method in (b"HEAD", b"CONNECT"):
        return
    headers = {name.lower(): value.decode("latin-1") for name, value in response.headers}
    is_chunked = headers.get(b"transfer-encoding", "").lower() == "chunked"
    if is_chunked and is_event_stream(headers.get(b"content-type", "")):
        with suppress(AttributeError):
            stream = response.stream
            stream._connection = reader(core, stream._connection)


def reader_under(response: Any) -> "_Reader | None":
    """An httpx response's body reader, if it has one and only the client's own layers are between.

    They must also change nothing, which decompression does.
    """
    with suppress(AttributeError):
        layer, methods = response.stream, []
        is_anthropics = type(layer).__module__ == "anthropic._streaming"  # It translates errors.
        for name in ("_body", *_LAYERS) if is_anthropics else _LAYERS:
            methods.append(getattr(layer, "__aiter__", None) or layer.__iter__)
            layer = getattr(layer, name)
        if isinstance(layer, _Reader) and layer.has_shortcut:
            methods += [getattr(response, name) for name in layer.response_methods]
            is_plain = not ("content-encoding" in response.headers or hasattr(response, "_content"))
            if is_plain and all(is_own(method, "anthropic", *_CLIENTS) for method in methods):
                return layer if type(response._num_bytes_downloaded) is int else None
    return None


def pieces_of(response: Any) -> "loop.Pieces | None":
    """A shortcut to the pieces of an httpx response, whose own chain has given the first."""
    if (reader := reader_under(response)) is None:
        return None
    return loop.Pieces(reader.body, reader.poll, response, guard_of(response))


def with_pieces(response: Any, chunks: Any) -> Any:
    """The chunks that an httpx response is about to give, by a shortcut if there is one."""
    return with_shortcut(chunks, partial(pieces_of, response)) if reader_under(response) else chunks


class _Reader:
    """Stands between one response and its connection, and answers the call for the body.

    That call can come twice: after `[DONE]`, the openai SDK drains a body with a second iterator
    while the first is suspended. So the state is here, and not in the generators.
    """

    response_methods: tuple[str, str]
    has_shortcut = True
    poll: Callable[[], Any]  # The `read` of `Pieces`, once the body has been asked for.

    def __init__(self, core: Any, connection: Any) -> None:
        self._core = core
        self._connection = connection
        self._network = connection._network_stream
        self._read_bytes = connection.READ_NUM_BYTES
        self._parser = connection._h11_state
        buffer = self._parser._receive_buffer
        take_buffered = partial(_take_all, buffer.maybe_extract_at_most)
        self.body = ChunkedBody(self._parser, take_buffered, core.RemoteProtocolError)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)


def _take_all(extract_at_most: Any) -> bytes:
    return bytes(extract_at_most(sys.maxsize) or b"")


def _read_timeout(request: Any) -> float | None:
    timeout: float | None = request.extensions.get("timeout", {}).get("read")
    return timeout


class _SyncReader(_Reader):
    response_methods = ("iter_bytes", "iter_raw")

    def _receive_response_body(self, request: Any) -> Iterator[bytes]:
        body, pieces, network = self.body, self.body.pieces, self._network
        size, timeout = self._read_bytes, _read_timeout(request)
        self.poll = partial(network.read, size, timeout=timeout)
        if _is_own_stream(network, "SyncStream", *_SYNC_BACKENDS) and hasattr(network, "_sock"):
            sock = network._sock
            self.poll = loop.socket_read(self._core, sock, size, timeout, _tls_end(sock))
        while True:
            while pieces:
                yield pieces.popleft()
            if body.needs_data:
                body.feed(self.poll())
            elif not body.advance():
                return


def _tls_end(sock: Any) -> Any:
    """The error that a plain `SSLSocket` takes for the end of its data. For any other, none."""
    is_plain = _is_exactly(sock, "SSLSocket", "ssl") and hasattr(sock, "_sslobj")
    if is_plain and is_own(sock.recv, "ssl") and is_own(sock.read, "ssl"):
        return sys.modules["ssl"].SSLEOFError if sock.suppress_ragged_eofs else ()
    return ()


class _AsyncReader(_Reader):
    response_methods = ("aiter_bytes", "aiter_raw")

    def __init__(self, core: Any, connection: Any) -> None:
        self._direct = _direct_reader(connection._network_stream)
        self.has_shortcut = self._direct is not None
        super().__init__(core, connection)

    async def _receive_response_body(self, request: Any) -> AsyncIterator[bytes]:
        body, pieces, direct = self.body, self.body.pieces, self._direct
        read = partial(self._network.read, self._read_bytes, timeout=_read_timeout(request))
        if direct:
            direct.timeout, read, self.poll = _read_timeout(request), direct.read, direct.poll
        try:
            while True:
                while pieces:
                    yield pieces.popleft()
                if body.needs_data:
                    body.feed(await read())
                elif not body.advance():
                    break
            if direct and direct.has_unread:
                # The pool drops a connection on which bytes follow a response, but it looks for
                # them in the socket. It also drops one that h11 has given up on.
                self._parser.send_failed()
        finally:
            if direct:
                direct.detach()


def _direct_reader(network: Any) -> Any:
    """None unless this is anyio's TCP on asyncio, with at most one layer of TLS."""
    if not _is_own_stream(network, "AnyIOStream", *_ANYIO_BACKENDS):
        return None
    direct = load("_direct_reads")  # It needs anyio, which a sync client may lack.

    with suppress(AttributeError):
        stream, tls = network._stream, None
        if _is_own_anyio(stream, "TLSStream", "anyio.streams.tls"):
            tls = direct.Tls(stream._ssl_object, stream._read_bio, stream._write_bio)
            stream = stream.transport_stream
        if _is_own_anyio(stream, "SocketStream", "anyio._backends._asyncio"):
            protocol = stream._protocol
            has_news = protocol.read_event.is_set

            def is_idle() -> bool:
                return not (has_news() or getattr(protocol, "is_at_eof", False))

            return direct.DirectReader(stream._transport, tls, is_idle, network.read)
    return None


def _is_own_stream(network: Any, name: str, *modules: str) -> bool:
    return _is_exactly(network, name, *modules) and is_own(network.read, *_CLIENTS)


def _is_own_anyio(stream: Any, name: str, module: str) -> bool:
    return _is_exactly(stream, name, module) and is_own(stream.receive, "anyio")


def _is_exactly(value: object, name: str, *modules: str) -> bool:
    """A subclass may read in its own way."""
    return any(type(value) is getattr(sys.modules.get(module), name, None) for module in modules)
