"""The one request of `inspect URL`. No message here quotes the URL or a header's value."""

import re
import sys
import zlib
from collections.abc import Iterator
from http.client import HTTPException, IncompleteRead, InvalidURL, RemoteDisconnected
from pathlib import Path
from string import punctuation
from urllib.error import URLError
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit
from urllib.request import Request

from .._http import EVENT_STREAM
from .._urllib import basic_authorization, plain_opener
from ._response import Response
from ._shell import READ_BYTES, CommandError, UsageError

# A proxy compresses only for a client that offers to read it, as every browser does.
_BROWSER_HEADERS = {
    "accept": EVENT_STREAM,
    "accept-encoding": "gzip",
    "cache-control": "no-cache",
    "user-agent": "Mozilla/5.0 (compatible; sse-events)",
}
_header_in = re.compile(r"([\w!#$%&'*+.^`|~-]+):([\t -~]*)", re.ASCII).fullmatch
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def fetch(url: str, headers: list[str], data: str | None, response: Response) -> Iterator[bytes]:
    """The decoded body. An empty chunk stands for bytes that came and added nothing to it."""
    try:
        parts = urlsplit(url.strip())
        parts.port  # noqa: B018 - It raises if the port is no number.
    except ValueError:
        raise UsageError("the URL's host or port is not valid") from None
    body = None if data is None else _read_body(data)
    sent = _headers(parts, headers, body)
    query = parse_qsl(parts.query.replace("+", "%2B"))  # A key may have a plus of its own.
    password = unquote(parts.password or parts.username or "")
    for name, value in *sent.items(), *query, ("password", password):
        response.see_request(name, value)
    response.path = None if body is None else parts.path
    target = parts._replace(
        netloc=parts.netloc.rpartition("@")[2],
        path=quote(parts.path, safe=punctuation),
        query=quote(parts.query, safe=punctuation),
    )
    return _send(Request(target.geturl(), body, sent), response)


def _headers(url: SplitResult, lines: list[str], body: bytes | None) -> dict[str, str]:
    headers = dict(_BROWSER_HEADERS)
    if body and body.lstrip().startswith((b"{", b"[")):  # Any other is a form, as with curl.
        headers["content-type"] = "application/json"
    if url.username is not None:
        headers["authorization"] = basic_authorization(url)
    for number, line in enumerate(lines, 1):
        if not (header := _header_in(line.strip())):
            raise UsageError(f"-H number {number} is not 'Name: value' on one line of ASCII")
        headers[header[1].lower()] = header[2].strip()
    return {name: value for name, value in headers.items() if value}


def _send(request: Request, response: Response) -> Iterator[bytes]:
    opener = plain_opener()
    try:
        with opener.open(request) as reply:
            for name, value in reply.getheaders():
                response.add_header(name, value)
            response.status = reply.status
            yield b""
            chunks = iter(lambda: reply.read1(READ_BYTES), b"")
            yield from _decode(chunks, response.headers.get("content-encoding", "").lower())
            if reply.length:  # `read1` is silent about a body that is short of its length.
                raise EOFError
    except URLError as error:
        raise CommandError(f"the request could not be sent: {error.reason}") from None
    except (IncompleteRead, RemoteDisconnected, EOFError):
        response.broke = "closed early"
    except OSError as error:
        response.broke = error.strerror or str(error)
    except (InvalidURL, ValueError):
        raise UsageError("the URL's host, or the proxy's, is not valid") from None
    except HTTPException:
        raise CommandError("the response is not HTTP/1.1. Are the scheme and port right?") from None


def _read_body(data: str) -> bytes:
    if data == "@-":
        return sys.stdin.buffer.read()
    if data.startswith("@"):
        return Path(data[1:]).read_bytes()
    return data.encode(errors="surrogateescape")


def _decode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    if encoding in ("", "identity"):
        yield from chunks
        return
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise CommandError(f"the body's encoding is {encoding}, and this command reads only gzip")
    inflater = None
    for chunk in chunks:
        is_full = False
        while chunk or is_full:
            inflater = inflater or zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                plain = inflater.decompress(chunk, READ_BYTES)
            except zlib.error:
                raise CommandError(f"the body is not the {encoding} that its header says") from None
            yield plain
            chunk, is_full = inflater.unconsumed_tail, len(plain) == READ_BYTES
            if inflater.eof:  # Another member may follow.
                chunk, is_full, inflater = inflater.unused_data, False, None
    if inflater:
        raise EOFError
