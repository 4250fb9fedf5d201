"""Streams from HTTP clients. No client is imported here: each is recognised by its response."""

from .. import _pickles
from ._dropins._accelerate import accelerate
from ._dropins._callers import _incomplete  # noqa: F401  Pickles find it here.
from ._dropins._install import install, uninstall
from ._errors import ReconnectError, ResponseError, UnsupportedClientError
from ._failures import is_retryable
from ._feeds import AsyncFeed, Feed
from ._follow import afollow, follow
from ._open import aopen_stream, open_stream
from ._reconnect import areconnect, reconnect, resume_headers

__all__ = [
    "AsyncFeed",
    "Feed",
    "ReconnectError",
    "ResponseError",
    "UnsupportedClientError",
    "accelerate",
    "afollow",
    "aopen_stream",
    "areconnect",
    "follow",
    "install",
    "is_retryable",
    "open_stream",
    "reconnect",
    "resume_headers",
    "uninstall",
]

_pickles.name_publicly(__name__, __all__)
