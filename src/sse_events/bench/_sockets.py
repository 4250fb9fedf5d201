"""`open_stream` over real sockets, against each client's usual SSE library.

A third contender gives a bare `Stream` the client's fastest reads, which shows what `open_stream`
itself costs. Each pass makes a new client and connection, and the whole body is there at once.
"""

from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from threading import Thread
from typing import Any

from .._streams._async import AsyncStream
from .._streams._sync import Stream
from ..clients import aopen_stream, open_stream
from ._race import Race, Result, Row, Suite, installed_version
from ._workloads import Event, chat_events, write

OURS, BARE = "open_stream", "bare Stream"
EVENTS = 5000
READ_BYTES = 64 * 1024

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n"
_responses: list[bytes] = []


class _Handler(BaseHTTPRequestHandler):
    """Runs in a thread. It sends a whole response in one call, which does not hold the GIL."""

    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ConnectionError):  # A reader may leave at a stream's last event.
            self.wfile.write(_responses[int(self.path.split("/")[1])])

    do_POST = do_GET


@cache
def _port() -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    Thread(target=server.serve_forever, args=[3600], daemon=True).start()
    return server.server_port


def serve_body(chunks: Iterable[bytes], chunked: bool = True) -> str:
    """A URL that gives this stream to a GET or a POST, as does every path under it."""
    if chunked:
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
        _responses.append(b"%bTransfer-Encoding: chunked\r\n\r\n%b0\r\n\r\n" % (_HEAD, body))
    else:
        _responses.append(b"%b\r\n%b" % (_HEAD, b"".join(chunks)))
    return f"http://127.0.0.1:{_port()}/{len(_responses) - 1}"


def _ours(stream: Stream) -> list[Event]:
    return [(event.type, event.data) for event in stream.events()]


def _theirs(events: Iterable[Any]) -> list[Event]:
    return [(event.event, event.data) for event in events]


async def _async_ours(stream: AsyncStream) -> list[Event]:
    return [(event.type, event.data) async for event in stream.events()]


async def _async_theirs(events: AsyncIterable[Any]) -> list[Event]:
    return [(event.event, event.data) async for event in events]


# Each of these reads `url` in the `way` OURS, BARE, or the name of the library.


def _httpx(package: str, way: str, url: str) -> list[Event]:
    httpx = import_module(package)
    with httpx.Client(verify=False, trust_env=False) as client, client.stream("GET", url) as reply:
        if way == "httpx-sse":
            return _theirs(import_module("httpx_sse").EventSource(reply).iter_sse())
        if way == "httpx2":
            return _theirs(httpx.EventSource(reply))
        return _ours(open_stream(reply) if way == OURS else Stream(reply.iter_raw()))


async def _async_httpx(package: str, way: str, url: str) -> list[Event]:
    httpx = import_module(package)
    client = httpx.AsyncClient(verify=False, trust_env=False)
    async with client, client.stream("GET", url) as reply:
        if way == "httpx-sse":
            return await _async_theirs(import_module("httpx_sse").EventSource(reply).aiter_sse())
        if way == "httpx2":
            return await _async_theirs(httpx.EventSource(reply))
        stream = await aopen_stream(reply) if way == OURS else AsyncStream(reply.aiter_raw())
        return await _async_ours(stream)


def _requests(way: str, url: str) -> list[Event]:
    import requests

    with requests.Session() as session:
        session.trust_env = False
        with session.get(url, stream=True) as reply:
            return _ours(open_stream(reply)) if way == OURS else _parse(way, reply.iter_content)


def _urllib(way: str, url: str) -> list[Event]:
    with _opener().open(url) as reply:
        if way == OURS:
            return _ours(open_stream(reply))
        return _parse(way, lambda size: iter(partial(reply.read1, size), b""))


@cache
def _opener() -> Any:
    from urllib.request import ProxyHandler, build_opener

    return build_opener(ProxyHandler({}))  # Once, since it loads the system's certificates.


def _parse(way: str, read: Callable[[int], Iterable[bytes]]) -> list[Event]:
    if way == BARE:
        return _ours(Stream(read(READ_BYTES)))
    return _theirs(import_module("sseclient").SSEClient(read(READ_BYTES)).events())


def _urllib3(way: str, url: str) -> list[Event]:
    import urllib3

    with urllib3.PoolManager() as pool:
        if way not in (OURS, BARE):
            library = import_module("ld_eventsource")
            with library.SSEClient(library.config.ConnectStrategy.http(url, pool=pool)) as source:
                return _theirs(source.events)
        reply = pool.request("GET", url, preload_content=False)
        return _ours(open_stream(reply) if way == OURS else Stream(reply.stream(READ_BYTES)))


async def _aiohttp(way: str, url: str) -> list[Event]:
    import aiohttp

    async with aiohttp.ClientSession() as session:
        if way not in (OURS, BARE):
            library = import_module("ld_eventsource.async_client")
            connect = library.AsyncConnectStrategy.http(url, session=session)
            async with library.AsyncSSEClient(connect) as source:
                return await _async_theirs(source.events)
        async with session.get(url) as reply:
            if way == OURS:
                return await _async_ours(await aopen_stream(reply))
            return await _async_ours(AsyncStream(reply.content.iter_any()))


def _on_asyncio(read: Callable[..., Any], *args: str) -> list[Event]:
    import asyncio

    async def main() -> None:
        events.extend(await read(*args))  # Not returned: asyncio would take the result's repr.

    events: list[Event] = []
    asyncio.run(main())
    return events


# A client's name, which starts with its distribution: its usual library, and how to read.
CLIENTS: dict[str, tuple[str, Callable[[str, str], list[Event]]]] = {
    "httpx": ("httpx-sse", partial(_httpx, "httpx")),
    "httpx async": ("httpx-sse", partial(_on_asyncio, _async_httpx, "httpx")),
    "httpx2": ("httpx2", partial(_httpx, "httpx2")),
    "httpx2 async": ("httpx2", partial(_on_asyncio, _async_httpx, "httpx2")),
    "requests": ("sseclient-py", _requests),
    "urllib3": ("launchdarkly-eventsource", _urllib3),
    "urllib": ("sseclient-py", _urllib),
    "aiohttp": ("launchdarkly-eventsource", partial(_on_asyncio, _aiohttp)),
}


def _fetch(read: Callable[[str], list[Event]], url: str, chunks: Iterable[bytes]) -> list[Event]:
    return read(url)  # The server has the chunks already.


def races() -> Iterator[Race]:
    events = chat_events(EVENTS)
    chunks = write(events)
    for framing in "chunked", "unchunked":
        url = serve_body(chunks, chunked=framing == "chunked")
        for client, (library, read) in CLIENTS.items():
            if client == "urllib" or installed_version(client.split()[0]):
                peers = [library] if installed_version(library) else []
                ways = {w: partial(_fetch, partial(read, w), url) for w in (OURS, BARE, *peers)}
                yield Race(f"{client}, {framing}", chunks, EVENTS, ways, events.__eq__, peers)


def summarize(results: list[Result]) -> list[Row]:
    bare = {r.workload: r.ns_per_event for r in results if r.contender == BARE}
    return [
        {"client": r.workload, "speed_vs_library": r.ratio, "cost_vs_bare": r.ns_per_event / floor}
        for r in results
        if r.contender == OURS and r.ns_per_event and (floor := bare[r.workload])
    ]


PACKAGES = [
    *("httpx", "httpx2", "requests", "urllib3", "aiohttp"),
    *("httpx-sse", "sseclient-py", "launchdarkly-eventsource"),
]
SUITE = Suite("sockets", races, 0.3, PACKAGES, summarize)
