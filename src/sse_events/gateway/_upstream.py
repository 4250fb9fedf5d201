"""Sends a request to the upstream as given, and reads the answer to its last byte."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from io import BytesIO

import aiohttp
from yarl import URL

from ..llm import BrokenStreamError, ErrorResponse, Reason, translate_error
from ._headers import MAX_HEADER_BYTES, Headers
from ._refusal import RefusalError
from ._settings import Settings

CONNECT_SECONDS = 10
# Many servers close a connection that idles for 5 s. A POST that crosses that close is lost, and
# cannot be sent again, since it may have run. So the pool lets go first.
POOL_SECONDS = 4
READ_BYTES = 64 * 1024
MAX_ERROR_BYTES = 1024 * 1024
# After a client has left with its whole answer, how long the body may take to end for reuse.
LINGER_SECONDS = 0.25


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=POOL_SECONDS),
        timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        read_bufsize=READ_BYTES,
        max_field_size=MAX_HEADER_BYTES,
    )


async def send(
    session: aiohttp.ClientSession,
    settings: Settings,
    method: str,
    target: str,
    headers: Headers,
    body: bytes,
    *,
    decode: bool,
) -> aiohttp.ClientResponse:
    """Send a request for `target`, a path and query that follow the base URL as they are."""
    base = settings.upstream
    path, _, query = target.partition("?")
    url = URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=base.raw_path.rstrip("/") + path,
        query_string=query,
        encoded=True,
    )
    try:
        async with asyncio.timeout(settings.idle_timeout):
            return await session.request(
                method,
                url,
                headers=headers,
                data=BytesIO(body) if body else None,
                allow_redirects=False,
                auto_decompress=decode,
            )
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        # Only the first one's text is sure to hold no more of the URL than its host.
        detail = str(error) if isinstance(error, aiohttp.ClientConnectorError) else "timed out"
        message = "The upstream cannot be reached."
        raise RefusalError(502, "unreachable", message, detail=detail) from None
    except TimeoutError:
        raise RefusalError(504, Reason.TIMEOUT, "The upstream did not answer in time.") from None
    except aiohttp.ClientError as error:
        message = "The upstream gave no valid HTTP response."
        raise RefusalError(502, Reason.BROKEN, message, detail=type(error).__name__) from None


async def chunks(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    """The body as it arrives. If it breaks, what came before the break is not lost."""
    content = response.content
    try:
        while chunk := await content.readany():
            yield chunk
    except Exception as error:
        # Every public read raises as soon as the connection breaks, with bytes still unread.
        if content.exception() and (rest := content._read_nowait(-1)):
            yield rest
        if isinstance(error, BrokenStreamError):
            raise
        raise BrokenStreamError(Reason.BROKEN) from error


async def timed_chunks(
    response: aiohttp.ClientResponse, idle_timeout: float
) -> AsyncGenerator[bytes, None]:
    """For a body that no relay reads, and so no pump times."""
    async with aclosing(chunks(response)) as source:
        while True:
            try:
                async with asyncio.timeout(idle_timeout):
                    chunk = await anext(source, None)
            except TimeoutError:
                raise BrokenStreamError(Reason.TIMEOUT) from None
            if chunk is None:
                return
            yield chunk


def ends_by_closing(response: aiohttp.ClientResponse) -> bool:
    """Whether HTTP has no way to tell this body's end from a break."""
    return not ("Content-Length" in response.headers or "Transfer-Encoding" in response.headers)


async def linger(response: aiohttp.ClientResponse) -> None:
    if not response.content.exception():
        with suppress(TimeoutError, aiohttp.ClientError, BrokenStreamError):
            await asyncio.wait_for(response.content.wait_eof(), LINGER_SECONDS)


async def read_error(response: aiohttp.ClientResponse, idle_timeout: float) -> ErrorResponse:
    """An error response's body in the API's shape, whichever shape it came in."""
    body = bytearray()
    with suppress(BrokenStreamError):  # The status is worth more than the rest of the message.
        async with aclosing(timed_chunks(response, idle_timeout)) as source:
            async for chunk in source:
                body += chunk
                if len(body) > MAX_ERROR_BYTES:
                    break
    return translate_error(response.status, bytes(body))
