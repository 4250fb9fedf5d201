"""Every supported client behind one interface, each with a pool of one connection."""

import socket
import ssl
import urllib.error
import urllib.request
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module

import aiohttp
import anyio
import pytest
import requests
import urllib3

from sse_events.clients import aopen_stream, open_stream
from tests.twins import settle

SYNC = ["httpx", "httpx2", "requests", "urllib3", "urllib"]
ASYNC = ["httpx asyncio", "httpx trio", "httpx2 asyncio", "httpx2 trio", "aiohttp"]

each_client = pytest.mark.parametrize("kind", SYNC + ASYNC)


def each_client_but(*kinds):
    return pytest.mark.parametrize("kind", [kind for kind in SYNC + ASYNC if kind not in kinds])


@asynccontextmanager
async def client(kind, trust=None, proxy=None, http2=False):
    """Yields `get(url, headers)`, sync or async, which returns a response with its body unread."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trust:
        tls.load_verify_locations(trust)
    proxies = {"https": proxy} if proxy else {}
    if kind.startswith("httpx"):
        httpx = import_module(kind.split()[0])
        transport = (httpx.HTTPTransport if kind in SYNC else httpx.AsyncHTTPTransport)(
            # httpx2 keeps a place for an HTTP/2 connection that h2 has closed, until it expires.
            limits=httpx.Limits(max_connections=1, keepalive_expiry=0 if http2 else 5),
            verify=tls,
            proxy=proxy and httpx.Proxy(proxy),
            http1=not http2,
            http2=http2,
        )
        http = (httpx.Client if kind in SYNC else httpx.AsyncClient)(
            transport=transport, timeout=15
        )
        try:
            yield lambda url, headers=None: http.send(
                http.build_request("GET", url, headers=headers), stream=True
            )
        finally:
            http.close() if kind in SYNC else await http.aclose()
    elif kind == "requests":
        with requests.Session() as http:
            http.trust_env, http.proxies = False, proxies
            http.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=1, pool_block=True))
            yield lambda url, headers=None: http.get(
                url, headers=headers, stream=True, timeout=15, verify=trust or True
            )
    elif kind == "urllib3":
        manager = partial(urllib3.ProxyManager, proxy) if proxy else urllib3.PoolManager
        with manager(maxsize=1, block=True, retries=False, ssl_context=tls) as http:
            yield lambda url, headers=None: http.request(
                "GET", url, headers=headers, preload_content=False, timeout=15, pool_timeout=5
            )
    elif kind == "urllib":
        opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=tls), urllib.request.ProxyHandler(proxies)
        )
        yield lambda url, headers=None: opener.open(
            urllib.request.Request(url, headers=headers or {}), timeout=15
        )
    else:
        sockets = []

        def make_socket(address):
            sockets.append(socket.socket(*address[:3]))
            return sockets[-1]

        connector = aiohttp.TCPConnector(limit=1, ssl=tls, socket_factory=make_socket)
        async with aiohttp.ClientSession(connector=connector) as http:
            yield lambda url, headers=None: http.get(url, headers=headers, proxy=proxy)
        while any(sock.fileno() >= 0 for sock in sockets):  # noqa: ASYNC110
            await anyio.sleep(0.001)  # TLS shuts down only after the session has closed.


@asynccontextmanager
async def opener(kind, trust=None, http2=False):
    """Yields `await open(url, **options)`, which returns a stream."""

    async def open(url, **options):
        try:
            response = await settle(get(url))
        except urllib.error.HTTPError as error:
            response = error
        return await settle((open_stream if kind in SYNC else aopen_stream)(response, **options))

    async with client(kind, trust, http2=http2) as get:
        yield open
