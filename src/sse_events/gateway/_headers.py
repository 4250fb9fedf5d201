"""Which headers cross the gateway."""

import re

from multidict import CIMultiDict, CIMultiDictProxy

from ._settings import Settings

Headers = CIMultiDict[str]

MAX_HEADER_BYTES = 64 * 1024  # A token or a cookie can pass aiohttp's default of 8 KiB.

# aiohttp reads control characters and bytes that are not UTF-8, but cannot write them.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\udc80-\udcff]")
_HOP_BY_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection"),
    "alt-svc",  # It speaks of the upstream's own address.
}
# The upstream's request is framed afresh, and the body is already here.
_FRAMING = {"content-length", "expect"}
# Servers and proxies obey these in place of the request line.
_ROUTING = {
    *("host", "forwarded", "x-forwarded-host", "x-forwarded-prefix", "x-forwarded-uri"),
    *("x-original-url", "x-rewrite-url"),
}
_CREDENTIALS = {"authorization", "api-key", "x-api-key", "x-goog-api-key", "cookie"}
# These describe bytes that conversion replaces.
_OF_THE_BODY = {
    *("content-digest", "content-encoding", "content-length", "content-md5", "content-type"),
    *("digest", "etag", "repr-digest"),
}


def for_upstream(headers: CIMultiDictProxy[str], settings: Settings, *, converted: bool) -> Headers:
    dropped = _FRAMING | _ROUTING
    if settings.api_key or settings.client_token:
        dropped |= _CREDENTIALS
    kept = _end_to_end(headers, dropped | _OF_THE_BODY if converted else dropped)
    kept["Accept-Encoding"] = "identity"
    if converted:
        kept.update({"Content-Type": "application/json", "Accept": "text/event-stream"})
    if settings.api_key:
        kept["Authorization"] = f"Bearer {settings.api_key}"
    return kept


def for_client(headers: CIMultiDictProxy[str], *, converted: bool) -> Headers:
    return _end_to_end(headers, _OF_THE_BODY if converted else set())


def _end_to_end(headers: CIMultiDictProxy[str], dropped: set[str]) -> Headers:
    named = ",".join(headers.getall("Connection", ())).lower().split(",")
    dropped = dropped | _HOP_BY_HOP | {name.strip() for name in named}
    spellings: dict[str, str] = {}  # aiohttp's client loses a repeat that is spelt in another case.
    return CIMultiDict(
        (spellings.setdefault(name.lower(), name), value)
        for name, value in headers.items()
        if name.lower() not in dropped and not _UNWRITABLE.search(value)
    )
