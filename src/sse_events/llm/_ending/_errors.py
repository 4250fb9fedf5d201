"""The errors that an upstream reports: which payloads are one, and what each says.

A body gives one message and code wherever it comes: in an HTTP error, in `data:`, in an `error:`
field or on a bare line. An error may come before the protocol is known, and proxies pass one API's
errors on in another's stream, so this one parser knows every layout.
"""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Raw, Struct
from msgspec.json import Decoder

from .._json._codec import dumps, is_empty, loads, pick, present
from .._json._sparse import Head, Scalar, Shallow, scalars, sparse
from .._json._wire import Object
from ._overflow import CONTEXT_OVERFLOW, is_context_overflow

MAX_MESSAGE_LENGTH = 1024
MAX_CODE_LENGTH = 128
_MAX_TEXT_LENGTH = 4096  # Of an HTTP error's body, where it stands in for a message.

# The members of an outline that `reports_error` and `is_framework_error` look at.
_ERROR_MEMBERS = {
    **scalars("type", "object", "message", "detail", "code", "sequence_number", "error_type"),
    "error": Shallow,
}
_FIELDS = {**scalars("message", "code", "type", "status"), "metadata": sparse(raw=Scalar)}
_ERROR = sparse(**_FIELDS, error=sparse(**_FIELDS))
_HOLDER = sparse(error=_ERROR)
_BODY = Decoder(sparse(**_FIELDS, error=_ERROR, detail=_ERROR, response=_HOLDER, choices=_HOLDER))
_MAX_NESTING = 2  # As far as `_BODY` goes.
is_name = re.compile(r"[\w.:-]{1,64}", re.ASCII).fullmatch


class ReportedError(NamedTuple):
    """The upstream's own words, bounded. The message may be content, so the stats never have it."""

    message: str | None
    code: str | None
    type: str | None
    status: str | None
    is_overflow: bool  # It says that the conversation is too long for the model.

    @property
    def name(self) -> str | None:
        """What to log. A word says more than a number, and some servers put prose in any field."""
        names = [name for name in (self.code, self.type, self.status) if name and is_name(name)]
        return min(names, key=str.isdigit, default=None)


class ErrorResponse(NamedTuple):
    """The status and JSON body to answer with. `code` is the upstream's name for the error."""

    status: int
    body: bytes
    code: str | None


def error_body(
    message: str, type: str, code: str | None = None, param: str | None = None
) -> dict[str, Any]:
    """An error in the shape of the OpenAI API."""
    return {"error": {"message": message, "type": type, "param": param, "code": code}}


# What an error says


def read_error(body: bytes) -> ReportedError:
    """The error in a stream's payload that reported one. Little of the payload is built."""
    text = body[:_MAX_TEXT_LENGTH].decode(errors="replace").strip()
    try:
        value = loads(body, _BODY)
    except ValueError:
        value = _unless_json(text)
    return _read(value, text, None)[0]


def translate_error(status: int, body: bytes) -> ErrorResponse:
    """Translate an upstream's error response, whether its body is JSON of any shape or text.

    A context overflow becomes the status and code on which clients shorten their history.
    """
    whole = body.decode("utf-8-sig", "replace").strip()
    text = whole[:_MAX_TEXT_LENGTH]
    try:
        value = json.loads(whole)
    except (ValueError, RecursionError):
        value = _unless_json(text)
    reported, fields = _read(value, text, status)
    kind = "invalid_request_error" if status < 500 else "server_error"
    error = error_body(text or f"The upstream answered {status}.", kind)["error"] | fields
    if reported.is_overflow:
        status = 400
        error |= {"type": "invalid_request_error", "code": CONTEXT_OVERFLOW}
    return ErrorResponse(status, dumps({"error": error}), reported.name)


def _unless_json(text: str) -> str | None:
    """A body in plain text is its own message. Broken JSON is none."""
    return None if text.startswith(("{", "[")) else text


def _read(value: Any, text: str, status: int | None) -> tuple[ReportedError, Object]:
    """The error in a decoded body that starts with `text`, and the fields that it has."""
    fields = _error_fields(value, _MAX_NESTING)
    message = fields.get("message")
    # With no message, the body's own text may tell, unless it has a model's output too.
    words = message or (None if _is_part_of_an_answer(value) else text)
    is_overflow = is_context_overflow(fields | {"message": words}, status)
    code, kind, word = (_bounded(fields.get(name)) for name in ("code", "type", "status"))
    error = ReportedError(_bounded(message, MAX_MESSAGE_LENGTH), code, kind, word, is_overflow)
    return error, fields


def _error_fields(value: Any, nesting: int) -> Object:
    """The fields of the error that a value is or holds. A `message` among them is text."""
    value = _first(value)
    if not isinstance(value, dict):
        return {"message": value} if value and isinstance(value, str) else {}
    own = dict(value)
    if own.get("type") == "error" or _is_part_of_an_answer(own):
        own.pop("type", None)  # These describe the event, and not the error.
        own.pop("status", None)
    inner = _inner_error(value) if nesting else None
    found = _error_fields(inner, nesting - 1)
    is_only_text = isinstance(inner, str)
    if "message" in found and not is_only_text:
        return found
    if own.get("message") and isinstance(own["message"], str):
        return found | present(**own)  # A text beside it is a title, such as "Bad Request".
    return found | pick(own, "code", "type") if is_only_text else found or _names(own)


def _names(fields: Object) -> Object:
    return pick(fields, "code", "type", "status", "metadata")


def _inner_error(body: Object) -> Any:
    for holder in body.get("response"), body, _first(body.get("choices")):
        if isinstance(holder, dict) and _says_something(error := holder.get("error")):
            return error
    return body.get("detail")


def _is_part_of_an_answer(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return (
        "response" in value or "choices" in value or str(value.get("type")).startswith("response.")
    )


def _first(value: Any) -> Any:
    """Some servers put their error in an array."""
    match value:
        case Head(first) | [first, *_]:
            return first
    return value


def _says_something(error: Any) -> bool:
    return any(error.values()) if isinstance(error, dict) else bool(error)


def _bounded(field: object, limit: int = MAX_CODE_LENGTH) -> str | None:
    return str(field)[:limit] or None if type(field) in (str, int) else None


# Whether a payload is an error


def outline_with(**members: Any) -> Decoder[Any]:
    """Decodes any JSON to its *outline*: only these members, and those that show an error."""
    return Decoder(sparse(**_ERROR_MEMBERS | members))


OUTLINE = outline_with()


def is_error(error: Any) -> bool:
    """Whether a `Shallow` value is an error. Some servers always send one, with empty fields."""
    return not all(map(is_empty, error.values())) if isinstance(error, dict) else bool(error)


class _OnlyError(Struct, forbid_unknown_fields=True):
    error: Raw


_ONLY_ERROR = Decoder(_OnlyError)


def reports_error(outline: Any, payload: bytes, is_llm: bool) -> bool:
    """Unless the stream is known to be an LLM's, only what looks like an LLM API's error counts."""
    match outline:
        case {"error": error} | Head({"error": error}) if is_llm and is_error(error):
            return True
        case {"type": "error"} | {"object": "error"} if is_llm:
            return True
        case {"type": "error", "error": {"message": _}} | {"type": "error", "sequence_number": _}:
            return True
        case {"object": "error", "message": _} | {"error": str(), "error_type": str()}:
            return True
        case {"error": {"message": _}}:  # Beside other members, it may be JSON-RPC's.
            with suppress(ValueError):
                return bool(loads(payload, _ONLY_ERROR))
    return False


def is_framework_error(outline: Any, in_data: bool) -> bool:
    """Web frameworks and API gateways write an error with no `error`, only one of these.

    In a frame's data, a `message` alone may be any feed's event, so there it needs a `code`.
    """
    match outline:
        case {"detail": detail} if detail or detail == {}:  # Any object is read as {}.
            return True
        case {"message": str(text)} if text:
            return not in_data or "code" in outline
    return False
