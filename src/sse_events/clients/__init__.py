"""Streams from HTTP clients. No client is imported here: each is recognised by its response."""

from ._accelerate import accelerate
from ._errors import ReconnectError, ResponseError, UnsupportedClientError
from ._open import aopen_stream, open_stream
from ._reconnect import areconnect, reconnect, resume_headers

__all__ = [
    "ReconnectError",
    "ResponseError",
    "UnsupportedClientError",
    "accelerate",
    "aopen_stream",
    "areconnect",
    "open_stream",
    "reconnect",
    "resume_headers",
]
