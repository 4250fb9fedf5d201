"""Which headers cross the gateway."""

import re
from collections.abc import Iterable, Mapping, Set

from multidict import CIMultiDict, CIMultiDictProxy

from .._settings import Settings

Headers = CIMultiDict[str]

# aiohttp reads control characters and bytes that are not UTF-8, but cannot write them.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\udc80-\udcff]")
_HOP_BY_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection"),
    "alt-svc",  # It names the upstream's own address.
}
# The upstream's request is framed afresh, and the body is already here.
_FRAMING = {"content-length", "expect"}
# Servers and proxies obey these in place of the request line.
_ROUTING = {
    *("host", "forwarded", "x-forwarded-host", "x-forwarded-prefix", "x-forwarded-uri"),
    *("x-original-url", "x-rewrite-url"),
}
CREDENTIALS = {"authorization", "api-key", "x-api-key", "x-goog-api-key", "cookie"}
_DESCRIBE_BODY = {"content-encoding", "content-length", "content-type"}
# These are true only of the upstream's own bytes.
BODY_HEADERS = _DESCRIBE_BODY | {"content-digest", "content-md5", "digest", "etag", "repr-digest"}
# What the operator cannot set.
RESERVED = _HOP_BY_HOP | _FRAMING | {"host", "accept-encoding", "content-encoding", "content-type"}
_REQUEST_IDS = "x-request-id", "request-id", "apim-request-id", "x-amzn-requestid"


class HeaderRules:
    """The rules of one route, worked out once."""

    def __init__(self, settings: Settings, own: Mapping[str, str], dropped: Set[str]) -> None:
        self._secrets = settings.secrets
        self._added = Headers({"Accept-Encoding": "identity", **own})
        self._added.update(_with_one_spelling(settings.headers))
        added = {name.lower() for name in self._added}
        self._dropped_for_client = _HOP_BY_HOP.union(dropped)
        self._dropped_for_upstream = self._dropped_for_client | _FRAMING | _ROUTING | added
        if settings.api_key or settings.client_token or added & CREDENTIALS:
            self._dropped_for_upstream |= CREDENTIALS

    def for_upstream(self, headers: CIMultiDictProxy[str]) -> Headers:
        kept = _with_one_spelling(_end_to_end(headers, self._dropped_for_upstream))
        kept.extend(self._added)
        return kept

    def for_client(self, headers: CIMultiDictProxy[str], status: int) -> Headers:
        kept = _end_to_end(headers, self._dropped_for_client)
        if self._secrets.values:
            redact = self._secrets.redact
            # A short secret may be a word or a number that the client needs to read the body.
            kept = [(n, v if n.lower() in _DESCRIBE_BODY else redact(v, status)) for n, v in kept]
        return Headers(kept)


def client_keys(headers: CIMultiDictProxy[str]) -> list[str]:
    return [headers[name] for name in CREDENTIALS if name in headers]


def request_id(headers: CIMultiDictProxy[str]) -> str:
    """The upstream's own id for a request, by which its support can find it."""
    for name in _REQUEST_IDS:
        if name in headers:
            return headers[name]
    return ""


def _end_to_end(headers: CIMultiDictProxy[str], dropped: set[str]) -> list[tuple[str, str]]:
    named = ",".join(headers.getall("Connection", ()))
    if named not in ("", "keep-alive"):
        dropped = dropped | {name.strip() for name in named.lower().split(",")}
    return [
        (name, value)
        for name, value in headers.items()
        if name.lower() not in dropped and (value.isprintable() or not _UNWRITABLE.search(value))
    ]


def _with_one_spelling(pairs: Iterable[tuple[str, str]]) -> Headers:
    """aiohttp's client loses a repeated header that is spelt in another case."""
    spellings: dict[str, str] = {}
    return Headers([(spellings.setdefault(name.lower(), name), value) for name, value in pairs])
