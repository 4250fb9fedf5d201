"""Which failures another request may cure, whichever client or SDK raised them.

A failure with an HTTP status goes by that status, and an error inside a model's stream goes by its
code. Any other failure of the network, TLS, a proxy or HTTP's framing is retried, unless it is one
of the few that are permanent. All else is a bug.
"""

import errno
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .._errors import IncompleteStreamError, SSEError
from .._http import is_retryable_status
from ._errors import (
    ReconnectError,
    ResponseError,
    has_cut_headers,
    is_retryable_response,
    read_retry_after,
)
from ._responses import is_a

_MAX_RETRY_AFTER_SECONDS = 3600.0

# The roots of each layer's errors, by module. A lower layer's often escape a client unwrapped.
_TRANSPORT_ERRORS = {
    "builtins": "ConnectionError TimeoutError",
    "socket": "gaierror herror",
    "ssl": "SSLError",
    "http.client": "HTTPException",
    "httpx httpx2": "RequestError",
    "httpcore httpcore2": "NetworkError ProtocolError ProxyError TimeoutException",
    "h11": "RemoteProtocolError",
    "h2.exceptions": "ProtocolError",
    "socksio": "ProtocolError",
    "anyio": "BrokenResourceError EndOfStream",
    "requests.exceptions": "RequestException",
    "urllib3.exceptions": "HTTPError",
    "aiohttp": "ClientError",
    "aiohttp.http_exceptions": "HttpProcessingError",
    "anthropic": "RetryableError",
}
# These have no class of their own, and a plain OSError could as well be about a file.
_NETWORK_ERRNOS = {
    errno.EADDRNOTAVAIL,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENETDOWN,
    errno.ENETRESET,
    errno.ENETUNREACH,
    errno.ENOTCONN,
}

# Those of the above that no retry cures: a bad URL or request, a loop of redirects, a misuse.
_PERMANENT_ERRORS = {
    "builtins": "TypeError ValueError",  # Clients mix these into an error for a bad argument.
    "http.client": "ImproperConnectionState InvalidURL NotConnected UnimplementedFileMode",
    "httpx httpx2": "LocalProtocolError SSEError TooManyRedirects UnsupportedProtocol",
    "httpcore httpcore2": "LocalProtocolError",
    "requests.exceptions": (
        "HTTPError InvalidJSONError TooManyRedirects UnrewindableBodyError URLRequired"
    ),
    "urllib3.exceptions": (
        "BodyNotHttplibCompatible ClosedPoolError HostChangedError TimeoutStateError "
        "UnrewindableBodyError"
    ),
    "aiohttp": "NonHttpUrlClientError RedirectClientError ServerFingerprintMismatch",
}
# Clients wrap these in a more general error, so look for each among the causes, by its message.
_PERMANENT_CAUSES = [
    ({"ssl": "SSLCertVerificationError", "socks": "SOCKS5AuthError"}, ""),
    ({"ssl": "SSLError"}, "CERTIFICATE|UNKNOWN_CA|PEM|KEY_VALUES"),  # Our own certificate is bad.
    ({"urllib3.exceptions": "SSLError"}, "^Fingerprint|doesn't match"),
    ({"urllib3.exceptions": "ResponseError"}, "too many redirects"),
    ({"httpx httpx2": "ProxyError", "socks": "SOCKS5Error"}, "password|^Requested|not allowed"),
    # A header that HTTP/2 forbids.
    ({"h2.exceptions": "ProtocolError"}, "(TE|Host) header|pseudo-header"),
]
# A proxy's answer to CONNECT, and the status on which urllib3's Retry ran out, are only in text.
_STATUSES_IN_MESSAGES = [
    ({"httpx httpx2 httpcore httpcore2": "ProxyError"}, r"(\d{3})\b"),
    ({"builtins": "OSError"}, r"Tunnel connection failed: (\d{3})\b"),
    ({"urllib3.exceptions": "ResponseError"}, r"too many (\d{3}) error"),
]


def is_retryable(error: BaseException) -> bool:
    """Whether the request that raised this error may succeed if it is sent again.

    It knows the errors of this package, of the HTTP clients, and of the SDKs around them.
    """
    verdict = getattr(error, "retryable", None)
    if isinstance(error, SSEError) and verdict is not None:
        return bool(verdict)
    if isinstance(error, IncompleteStreamError | ReconnectError):
        return True
    if is_a(error, "sse_events.llm", "BrokenStreamError"):
        return _is_retryable_in_stream(error)
    # A framework's error goes by the one that it wraps. LiteLLM keeps that in an attribute.
    inner: Any = error.__cause__ or getattr(error, "original_exception", None)
    if inner is not error and (_is_sdk_error(inner) or isinstance(inner, IncompleteStreamError)):
        return is_retryable(inner)
    if _is_sdk_error(error):
        return _is_retryable_for_sdk(error)
    if answer := _status_and_headers(error):
        # httpx and requests keep the body there once it is read. Reading it now could block.
        body = getattr(response_in(error), "_content", None)
        return is_retryable_response(*answer, body if isinstance(body, bytes) else b"")
    if (status := _status(error)) is not None:
        return is_retryable_status(status)
    if not _is_transport_error(error):
        return False
    causes = list(_causes(error))
    for classes, words in _PERMANENT_CAUSES:
        if any(_is_among(cause, classes) and re.search(words, str(cause)) for cause in causes):
            return False
    # httpx blames the request for all that h2 refuses, such as a frame that follows a GOAWAY.
    if any(is_a(cause, "h2.exceptions", "ProtocolError") for cause in causes):
        return True
    return not _is_among(error, _PERMANENT_ERRORS)


def _is_sdk_error(error: object) -> bool:
    """openai, anthropic and the SDKs that are made like them each have an `APIError`."""
    if is_a(error, "google.genai.errors", "APIError"):
        return True
    return _is_named(error, "APIError") and hasattr(error, "body") and hasattr(error, "request")


def _is_retryable_for_sdk(error: Any) -> bool:
    import json

    if _is_named(error, "APIConnectionError"):
        # The client's own error tells a bad certificate or URL from a broken connection.
        return not _is_transport_error(error.__cause__) or is_retryable(error.__cause__)
    if _is_named(error, "APIResponseValidationError"):
        return False
    said = error.body if hasattr(error, "body") else error.details
    body = json.dumps(said, default=str).encode()
    answer = _status_and_headers(error)
    if answer and answer[0] >= 300:
        return is_retryable_response(*answer, body)
    return _is_retryable_in_stream(body)


def _is_retryable_in_stream(failure: Any) -> bool:
    """Ask the rule that answers have, of a `BrokenStreamError` or the bytes of a model's error."""
    from ..llm import Reason
    from ..llm._answer._retryable import is_retryable
    from ..llm._ending._errors import read_error

    if not isinstance(failure, bytes):
        return is_retryable(failure.reason, None, None)
    reported = read_error(failure)
    return is_retryable(Reason.UPSTREAM_ERROR, reported.code, reported.type)


def describe(error: Exception | None) -> str:
    """The cause of a loss, for a log. A client's own message may hold a URL with its secrets."""
    if error is None:
        return "the server ended the response"
    if isinstance(error, ResponseError) and has_cut_headers(error):
        return "the connection ended inside the headers"
    if (status := _status(error)) is not None:
        return f"HTTP status {status}"
    reasons = [cause.strerror for cause in _causes(error) if isinstance(cause, OSError)]
    reason = next((each for each in reversed(reasons) if isinstance(each, str)), None)
    return type(error).__name__ + (f": {reason}" if reason else "")


def retry_after(error: Exception | None) -> float:
    """The seconds for which the server asked to be left alone, or 0."""
    _, headers = _status_and_headers(error) or (None, {})
    return min(read_retry_after(headers) or 0, _MAX_RETRY_AFTER_SECONDS)


def response_in(error: object) -> Any:
    """The response in an error from `raise_for_status`, or None. It still holds its connection."""
    response = getattr(error, "response", None)
    return response if hasattr(response, "status_code") else None


def _is_transport_error(error: Any) -> bool:
    if is_a(error, "urllib.error", "URLError"):
        return isinstance(error.reason, OSError)  # For a bad URL, the reason is a string.
    if isinstance(error, OSError) and error.errno in _NETWORK_ERRNOS:
        return True
    return _is_among(error, _TRANSPORT_ERRORS)


def _status(error: BaseException) -> int | None:
    """The status that the server or a proxy answered with, if that is what failed."""
    if answer := _status_and_headers(error):
        return answer[0]
    # Behind an error of the user's own, a status is not ours to judge.
    for cause in _causes(error) if _is_transport_error(error) else [error]:
        for classes, pattern in _STATUSES_IN_MESSAGES:
            if _is_among(cause, classes) and (found := re.match(pattern, str(cause))):
                return int(found[1])
    return None


def _status_and_headers(error: Any) -> tuple[int, Mapping[str, str]] | None:
    """What the server answered, if this is our error for a status or a client's own."""
    if isinstance(error, ResponseError) or is_a(error, "urllib.error", "HTTPError"):
        return error.status, error.headers or {}
    if is_a(error, "google.genai.errors", "APIError") and isinstance(error.code, int):
        return error.code, getattr(error.response, "headers", None) or {}
    if is_a(error, "aiohttp", "ClientResponseError"):
        # aiohttp makes up a 400 for a response that it cannot parse.
        is_made_up = is_a(error.__cause__, "aiohttp.http_exceptions", "HttpProcessingError")
        return None if is_made_up else (error.status, error.headers or {})
    if (response := response_in(error)) is not None:
        return response.status_code, response.headers
    return None


def _is_named(error: object, name: str) -> bool:
    return any(cls.__name__ == name for cls in type(error).__mro__)


def _is_among(error: object, classes: Mapping[str, str]) -> bool:
    return any(
        is_a(error, module, *names.split())
        for modules, names in classes.items()
        for module in modules.split()
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and each one behind it."""
    # A feed may be read inside an `except`, whose error is then the context of every other.
    seen = {id(sys.exception())}
    while error is not None:
        yield error
        seen.add(id(error))
        links = error.__cause__, getattr(error, "reason", None), *error.args, error.__context__
        behind = (link for link in links if isinstance(link, BaseException))
        error = next((link for link in behind if id(link) not in seen), None)
