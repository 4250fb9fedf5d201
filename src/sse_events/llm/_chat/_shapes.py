"""What a Chat Completions upstream sends."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, DecodeError, Raw, UnsetType, ValidationError, structs
from msgspec.json import Decoder

from .._ending._failure import WrongShapeError, cause_of
from .._json._codec import is_empty, loads
from .._json._sparse import Scalar, Shallow
from .._json._wire import NULL, Logprob, Number, Object, TokenCounts, Wire, with_fields
from .._output._limits import Index
from .._output._verbatim import Fields
from .._reading._fast_path import Shape, all_fixed
from ._reasoning import CALL_FIELDS, DETAIL_TEXT, OPAQUE_FIELDS, TEXT_FIELDS


class Function(Wire):
    name: str | None = None
    arguments: Any = None  # Text, or from some servers the JSON value that it would spell.
    input: str | None = None  # Of a custom tool.


class CallEntry(with_fields(CALL_FIELDS, Any)):  # type: ignore[misc]
    index: Index | None = None
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class ContentPart(Wire):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: "list[ContentPart] | str | None" = None
    summary: "list[ContentPart] | None" = None
    signature: str | None = None
    image_url: Raw = NULL


_Reasoning = with_fields(TEXT_FIELDS, str | None)


class ChatDelta(with_fields(OPAQUE_FIELDS, Any, _Reasoning)):  # type: ignore[misc]
    content: str | list[ContentPart] | None = None
    refusal: str | None = None
    reasoning_details: list[Object] | None = None
    thinking_blocks: list[Object] | None = None
    tool_calls: list[CallEntry] | None = None
    function_call: Function | None = None
    annotations: list[Raw] | None = None
    images: list[Fields] | None = None
    audio: Fields | None = None


class Logprobs(Wire):
    content: list[Logprob] | None = None


class WatchedChoice(Wire):
    index: int | None = None
    delta: dict[str, Raw] | None = None  # A `ChatDelta`, once `decode_delta` has read its fields.
    message: dict[str, Raw] | None = None  # The same, in a whole completion.
    text: Scalar = None  # In place of those, in the older Completions API.
    finish_reason: str | UnsetType | None = UNSET
    native_finish_reason: Scalar = None  # From the provider behind a router. It may show a cut.
    error: Shallow = None


class Choice(WatchedChoice):
    logprobs: Logprobs | float | None = None


class WatchedChunk(Wire):
    """The fields of a Chat chunk that show a response's progress. A passthrough decodes no more."""

    id: str | None = None
    model: str | None = None
    created: Number = None
    choices: Sequence[WatchedChoice] | None = ()
    usage: TokenCounts | None = None
    service_tier: Scalar = None
    error: Shallow = None
    # By these, some servers mark an error or an event of their own.
    object: Scalar = None
    type: Scalar = None


class Chunk(WatchedChunk):
    choices: Sequence[Choice] | None = ()  # () if the key is absent, None if it is null.
    citations: Raw = NULL  # The answer's sources, as Perplexity and xAI list them.
    search_results: Raw = NULL  # Perplexity's newer list, which has their titles too.


CHUNK = Decoder(Chunk)
_DELTA_FIELDS = {field.name: Decoder(field.type) for field in structs.fields(ChatDelta)}


# How chunks may differ on the fast path. `Shape` explains the roles.
_DELTA_TEXTS = (
    *TEXT_FIELDS,
    *(f"reasoning_details.{key}" for key in DETAIL_TEXT.values()),
    "thinking_blocks.thinking",
    *("content", "content.text", "content.refusal", "refusal"),
    *("content.thinking", "content.thinking.text", "content.summary.text"),
    *("tool_calls.function.arguments", "tool_calls.custom.input", "function_call.arguments"),
)
_TEXT_ROLES: dict[str, Any] = {
    **{f"choices.delta.{path}": "text" for path in _DELTA_TEXTS},
    # After text in one of these, an empty delta says nothing. Empty arguments may start a call.
    **{f"choices.delta.{path}": "text or empty" for path in ("content", *TEXT_FIELDS)},
    "choices.delta": "filled",  # Its unknown fields count, unless they are empty.
    # Only the first model is used, and `created` only until the writer has started.
    "model": "filled",
    "created": "free",
}
_ROLES: dict[str, Any] = {
    **all_fixed(Chunk),
    **all_fixed(ChatDelta, "choices.delta"),
    **_TEXT_ROLES,
    "choices.text": "free",  # Beside a delta, it is only a copy.
    "choices.logprobs": "filled",  # A bare number here is counted too.
}
CHAT_SHAPE = Shape(_ROLES)
# Beside logprobs, even an empty text is sent.
CHAT_LOGPROBS_SHAPE = Shape({**_ROLES, "choices.delta.content": "text"})
# A watcher does not ask which call a piece belongs to. Any other string in a call may be output.
WATCHED_CHAT_SHAPE = Shape(
    {
        **all_fixed(WatchedChunk),
        **_TEXT_ROLES,
        **{f"choices.delta.tool_calls.{path}": "free" for path in ("index", "id", "function.name")},
        "choices.delta.tool_calls": "fixed",
        "choices.text": "text",
    }
)


def decode_delta(fields: dict[str, Raw]) -> tuple[ChatDelta, int]:
    """The delta, and how many of its fields hold something that we do not know.

    A struct does not say which keys it skipped, so a delta is decoded a field at a time. An unknown
    field, which may be a whole image, is never built.
    """
    delta, unknown = ChatDelta(), 0
    for name, raw in fields.items():
        if decoder := _DELTA_FIELDS.get(name):
            try:
                setattr(delta, name, decoder.decode(raw))
            except DecodeError:
                setattr(delta, name, _decode_leniently(name, bytes(raw)))
        elif name != "role" and not is_empty(raw):
            unknown += 1
    return delta, unknown


def _decode_leniently(name: str, raw: bytes) -> Any:
    """A string may have a lone surrogate. And some servers send the token `6` as that number."""
    is_number = raw[:1] in b"-0123456789"
    if name == "content" and (is_number or raw in (b"true", b"false")):
        return raw.decode()
    if name in TEXT_FIELDS and is_number:
        return raw.decode()
    if is_empty(raw):  # Some write a field that they do not use as an empty value of any type.
        return None
    try:
        return loads(raw, _DELTA_FIELDS[name])
    except ValidationError as error:
        raise WrongShapeError(cause_of(error, under=f"choices[0].delta.{name}")) from None
