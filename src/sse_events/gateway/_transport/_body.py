"""Reads a client's body within the limit."""

import asyncio
import gzip
import sys
import zlib
from collections.abc import Callable
from io import BufferedIOBase, BytesIO

from aiohttp import HttpVersion11
from aiohttp.http import HttpProcessingError
from aiohttp.web import BaseRequest, RequestPayloadError

from .._errors import RefusalError
from .._settings import Settings
from ._budget import Reservation

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STEP_BYTES = 1024 * 1024


def _read(file: BufferedIOBase, size: int) -> bytes:
    """In steps, since one read would take all of `size` in memory at once."""
    plain = BytesIO()
    while step := file.read(min(size - plain.tell(), _STEP_BYTES)):
        plain.write(step)
    return plain.getvalue()


def _inflate(body: bytes, size: int) -> bytes:
    plain = (decoder := zlib.decompressobj()).decompress(body, size)
    if decoder.unused_data:
        raise zlib.error("more follows the end")
    return plain


# Each stops at `size` bytes of output, however much the input would make.
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": lambda body, size: _read(gzip.GzipFile(fileobj=BytesIO(body)), size),
    "deflate": _inflate,
    "zstd": lambda body, size: _read(zstd.ZstdFile(BytesIO(body)), size),
}


async def receive(request: BaseRequest, settings: Settings, reservation: Reservation) -> bytes:
    """The body as it was sent."""
    limit, content = settings.max_body_bytes, request.content
    _check_size(request.content_length or 0, limit)
    expects = request.headers.get("Expect", "").lower() == "100-continue"
    if expects and request.version >= HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = BytesIO()
    try:
        while not content.at_eof():
            if not (chunk := content.read_nowait()):
                async with asyncio.timeout(settings.idle_timeout):
                    chunk = await content.readany()
            size = body.tell() + len(chunk)
            _check_size(size, limit)
            reservation.resize(size)
            body.write(chunk)
    except TimeoutError:
        raise RefusalError(408, "client_timeout", "The body stopped arriving.") from None
    except (RequestPayloadError, HttpProcessingError):
        raise RefusalError(400, "bad_http", "The body's chunks are malformed.") from None
    return body.getvalue()


def compression(request: BaseRequest) -> str | None:
    encoding = request.headers.get("Content-Encoding", "").lower()
    if encoding in ("", "identity"):
        return None
    if encoding not in _DECODERS:
        message = f"The body's Content-Encoding must be one of: {', '.join(_DECODERS)}."
        raise RefusalError(415, "bad_encoding", message)
    return encoding


def decompress(body: bytes, encoding: str, limit: int) -> bytes:
    try:
        plain = _DECODERS[encoding](body, limit + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise RefusalError(400, "bad_encoding", f"The body is not valid {encoding}.") from None
    _check_size(len(plain), limit)
    return plain


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RefusalError(413, "body_too_large", f"The body is over the limit of {limit} bytes.")
