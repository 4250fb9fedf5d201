"""Who reads a guarded response, and which errors they expect of a connection.

An SDK replaces its HTTP client's error with a new one, which would be no `IncompleteStreamError`
and would not say what happened. So the guard raises the SDK's class itself. A response does not
know which library reads it, but the stack does.
"""

import sys
from functools import cache
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import FrameType
from typing import Any

from ..._streams._base import MissingDoneError
from ._patch import sdk_of

_GENAI = "google.genai._api_client"
_INTERACTIONS = "google.genai._gaos.lib.compat_errors"  # Where it translates errors for that API.
# What each client raises in a body, for a broken connection and for a read that timed out.
_CLIENT_ERRORS = {
    "httpx": ("RemoteProtocolError", "ReadTimeout"),
    "httpx2": ("RemoteProtocolError", "ReadTimeout"),
    "aiohttp": ("ClientPayloadError", "SocketTimeoutError"),
    "requests.exceptions": ("ChunkedEncodingError", "ConnectionError"),
}
_SDK_ERRORS = ("APIConnectionError", "APITimeoutError")


def reading_frame() -> FrameType | None:
    """The frame of the SDK, or of our own reader, that is asking for a chunk through generators."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = module_of(frame)
        if not module.startswith(f"{__package__}."):
            if _is_sdk(module) or is_ours(module):
                return frame
            if not frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):
                break
        frame = frame.f_back
    return None


def module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def is_generated_sdk(module: str) -> bool:
    """Whether an SDK that is generated as openai's is reads its streams in this module."""
    return module.endswith("._streaming") and sdk_of(module) is not None


def _is_sdk(module: str) -> bool:
    return module in (_GENAI, _INTERACTIONS) or is_generated_sdk(module)


def is_ours(module: str) -> bool:
    return module.startswith("sse_events.")


class Caller:
    """Makes the errors for code in `module`, which reads a response of the HTTP `client`."""

    def __init__(self, module: str, client: str, request: Any = None) -> None:
        self.reads_last_frame = module == _GENAI  # Even if its blank line never comes.
        # An SDK that translates these errors has imported its own classes for them.
        self._sdk = sys.modules.get(module) if _is_sdk(module) else None
        self._client = client
        self._request = request

    def timeout(self, message: str) -> Exception:
        return self._error(message, is_timeout=True)

    def broken_connection(self, message: str | None, **attributes: object) -> Exception:
        message = message or str(MissingDoneError(0))
        plain = self._error(message, is_timeout=False)
        error = _incomplete(type(plain), message)
        vars(error).update(vars(plain), **attributes)
        error.__cause__ = plain.__cause__
        return error

    def _error(self, message: str, *, is_timeout: bool) -> Exception:
        kind = getattr(sys.modules[self._client], _CLIENT_ERRORS[self._client][is_timeout])
        cause: Any = kind(message)
        if self._request is not None:
            cause.request = self._request
        if (connection_error := getattr(self._sdk, _SDK_ERRORS[0], None)) is None:
            error = cause
        else:
            kind = getattr(sys.modules[connection_error.__module__], _SDK_ERRORS[is_timeout])
            error = kind(request=self._request)
            error.args, error.message, error.__cause__ = (message,), message, cause
        assert isinstance(error, Exception)
        return error


def _incomplete(kind: Any, message: str) -> Exception:
    """An `IncompleteStreamError` that is a `kind` too. Pickles name this function."""
    error: Exception = kind.__new__(_joined(kind))
    error.args = (message,)
    return error


@cache
def _joined(kind: type[Exception]) -> type[Exception]:
    def reduce(self: Exception) -> tuple[Any, ...]:
        return _incomplete, (kind, str(self)), vars(self)

    methods = {"__init__": kind.__init__, "__str__": Exception.__str__, "__reduce__": reduce}
    return type(kind.__name__, (MissingDoneError, kind), {"__module__": kind.__module__, **methods})


_incomplete.__module__ = "sse_events.clients"
