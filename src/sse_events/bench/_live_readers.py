"""The live race's clients, and the calls that read a stream's text with them, as users write it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import import_module
from socket import create_connection
from typing import Any

from ..clients import aopen_stream, open_stream
from ._live_race import TIMEOUT
from ._tls_server import HOST, LAST_CHUNK, Server

_CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
_RESPONSES = {"model": "m", "input": "Hello"}
_TEXT_DELTA = "response.output_text.delta"
_GET, _END = b"GET / HTTP/1.1\r\n\r\n", b"\r\n" + LAST_CHUNK


def http_client(module: str, kind: str, server: Server, **options: Any) -> Any:
    client = getattr(import_module(module), kind)
    return client(
        base_url=server.url, verify=server.tls, trust_env=False, timeout=TIMEOUT, **options
    )


def httpx2(server: Server) -> Any:
    return http_client("httpx2", "Client", server)


def ahttpx2(server: Server) -> Any:
    return http_client("httpx2", "AsyncClient", server)


def aiohttp(server: Server) -> Any:
    return http_client("openai", "DefaultAioHttpClient", server)


def pyqwest(server: Server) -> Any:
    rust = import_module("pyqwest").SyncHTTPTransport(tls_ca_cert=server.authority)
    transport = import_module("pyqwest.httpx2").PyqwestTransport(rust)
    return http_client("httpx2", "Client", server, transport=transport)


def apyqwest(server: Server) -> Any:
    rust = import_module("pyqwest").HTTPTransport(tls_ca_cert=server.authority)
    transport = import_module("pyqwest.httpx2").AsyncPyqwestTransport(rust)
    return http_client("httpx2", "AsyncClient", server, transport=transport)


def sdk_client(kind: Any, http: Callable[[Server], Any], server: Server) -> Any:
    return kind(api_key="-", base_url=server.url, max_retries=0, http_client=http(server))


def _joined(texts: list[Any]) -> str:
    return "".join(text for text in texts if isinstance(text, str))


def chat(client: Any) -> str:
    stream = client.chat.completions.create(**_CHAT, stream=True)
    return _joined([chunk.choices[0].delta.content for chunk in stream if chunk.choices])


async def achat(client: Any) -> str:
    stream = await client.chat.completions.create(**_CHAT, stream=True)
    return _joined([chunk.choices[0].delta.content async for chunk in stream if chunk.choices])


async def achat_helper(client: Any) -> str:
    async with client.chat.completions.stream(**_CHAT) as stream:
        return "".join([event.delta async for event in stream if event.type == "content.delta"])


async def aresponses(client: Any) -> str:
    stream = await client.responses.create(**_RESPONSES, stream=True)
    return "".join([event.delta async for event in stream if event.type == _TEXT_DELTA])


async def aresponses_helper(client: Any) -> str:
    async with client.responses.stream(**_RESPONSES) as stream:
        return "".join([event.delta async for event in stream if event.type == _TEXT_DELTA])


def messages(client: Any) -> str:
    with client.messages.stream(**_CHAT, max_tokens=1) as stream:
        return "".join(stream.text_stream)


async def amessages(client: Any) -> str:
    async with client.messages.stream(**_CHAT, max_tokens=1) as stream:
        return "".join([text async for text in stream.text_stream])


def answer(http: Any) -> str:
    from ..llm import AnswerStream

    with http.stream("POST", "/", json=_CHAT) as body, AnswerStream(open_stream(body)) as stream:
        return "".join([delta.text for delta in stream if delta.kind == "text"])


async def aanswer(http: Any) -> str:
    from ..llm import AsyncAnswerStream

    async with (
        http.stream("POST", "/", json=_CHAT) as body,
        AsyncAnswerStream(await aopen_stream(body)) as stream,
    ):
        return "".join([delta.text async for delta in stream if delta.kind == "text"])


# The floor: these take the body's bytes from a socket, and parse neither HTTP nor SSE.


def socket(server: Server) -> Any:
    plain = create_connection((HOST, server.port), TIMEOUT)
    return server.tls.wrap_socket(plain, server_hostname=HOST)


def bare(sock: Any) -> bytearray:
    sock.sendall(_GET)
    received = bytearray()
    while not received.endswith(_END) and (data := sock.recv(2**16)):
        received += data
    return received.partition(b"\r\n\r\n")[2]


@asynccontextmanager
async def asocket(server: Server) -> AsyncIterator[Any]:
    reader, writer = await asyncio.open_connection(HOST, server.port, ssl=server.tls)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def abare(connection: Any) -> bytearray:
    reader, writer = connection
    writer.write(_GET)
    received = bytearray()
    while not received.endswith(_END) and (data := await reader.read(2**16)):
        received += data
    return received.partition(b"\r\n\r\n")[2]
