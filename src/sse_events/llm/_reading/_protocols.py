"""How to tell each protocol by its shape, and what its payloads say about a response's progress."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.json import Decoder

from .._protocol._anthropic import AnthropicEvent
from .._protocol._chat import CHUNK, Choice, Chunk
from .._protocol._common import Usage
from .._protocol._gemini import GeminiChunk
from .._protocol._json import ANY, is_empty, loads
from .._protocol._reasoning import TEXT_FIELDS
from .._protocol._responses import EVENT, TERMINALS, Event, Response
from ._fast_path import ANTHROPIC_SHAPE, ANY_ITEM_SHAPE, CHAT_SHAPE, Repeat
from ._progress import FILTER_REASONS, Progress

_OUTPUT_FIELDS = frozenset(
    ("content", "refusal", "reasoning_details", "tool_calls", "function_call", *TEXT_FIELDS)
)


def recognise(value: Any) -> str | None:
    """The protocol that a payload's shape belongs to."""
    match value:
        case {"type": str(kind)} if kind.startswith("response."):
            return "responses"
        case {"type": "message_start", "message": {}} | {"type": "content_block_start"}:
            return "anthropic"
        case {"choices": [{"delta": _} | {"finish_reason": _}, *_]}:
            return "chat"
        case {"choices": [], "model": _} | {"object": "chat.completion.chunk"}:
            return "chat"
        case {"candidates": [{"content": _} | {"finishReason": _}, *_]} | {"usageMetadata": {}}:
            return "gemini"
    return None


def is_llm_error(value: Any) -> bool:
    """Whether a payload is an LLM API's error, with nothing before it to say which API."""
    match value:
        case {"type": "error", "error": {"message": _}} | {"type": "error", "sequence_number": _}:
            return True
        case {"error": {"message": _}}:
            return len(value) == 1
    return False


def _is_error(error: Any) -> bool:
    """Servers that cannot leave a struct out send an error with every field empty."""
    return any(error.values()) if isinstance(error, dict) else bool(error)


def see_wrong_shape(progress: Progress, value: Any) -> str | None:
    """A payload with one unreadable field still has its type, and may be an error or a terminal."""
    protocol = progress.protocol
    kind = value.get("type") if isinstance(value, dict) else None
    kind = kind if isinstance(kind, str) and protocol in ("responses", "anthropic") else None
    if is_llm_error(value):
        progress.see_error()
    elif kind in TERMINALS and protocol == "responses":
        see_response(progress, Response(), kind)
    return kind


def _see_unknown(progress: Progress, value: Any, data: bytes, event: str | None) -> None:
    if is_llm_error(value):
        progress.see_error()


# Chat Completions


def see_chunk(progress: Progress, chunk: Chunk, data: bytes, event: str | None = None) -> None:
    if not (progress.response_id and progress.model):
        progress.see_identity(chunk.id, chunk.model)
    for choice in chunk.choices or ():
        if not progress.has_output and _has_output(choice):
            progress.see_output()
        if choice.finish_reason and (progress.one_choice or not choice.index):
            progress.see_finish_reason(choice.finish_reason)
        if choice.error and _is_error(choice.error):
            progress.see_error()
    if chunk.usage:
        progress.see_usage(chunk.usage)
    elif progress.finish_reason or not chunk.choices:
        if "error" in (chunk.object, chunk.type):
            progress.see_error()
        if b'"prompt_tokens"' in data:
            _see_vendor_usage(progress, data)
    if chunk.error and (_is_error(chunk.error) or not (chunk.choices or chunk.usage)):
        progress.see_error()


def _has_output(choice: Choice) -> bool:
    fields = choice.delta or choice.message or {}
    for name, raw in fields.items():  # noqa: SIM110 (a generator costs more than the loop)
        if name in _OUTPUT_FIELDS and not is_empty(raw):
            return True
    return False


def _see_vendor_usage(progress: Progress, data: bytes) -> None:
    """Some servers give usage only under a key of their own, or inside a choice."""
    with suppress(ValueError):  # An unknown field is never an error.
        chunk = loads(data, ANY)
        for holder in (*chunk.values(), *(chunk.get("choices") or ())):
            match holder:
                case {"usage": {"prompt_tokens": int()} as usage}:
                    progress.see_usage(convert(usage, Usage))


def _is_mid_answer(progress: Progress, chunk: Chunk) -> bool:
    """Only near the end is usage looked for in unknown fields, which a template leaves free."""
    return bool(chunk.choices) and not progress.finish_reason


# Responses


def _see_event(progress: Progress, event: Event, data: bytes, name: str | None) -> str | None:
    is_bare_error = event.error and not event.type
    if not event.type:  # Only the frame's event field says what it is.
        event.type = name
    kind = event.type
    if event.delta:
        progress.see_output()
    elif event.response and kind != "error":
        see_response(progress, event.response, kind)
    elif kind in ("error", "response.error", "response.failed") or is_bare_error:
        progress.see_error()
    elif kind == "response.output_item.done":
        progress.see_output()
    return kind


def see_response(progress: Progress, response: Response, kind: str | None) -> None:
    """`kind` is the type of the event that has the response."""
    progress.see_identity(response.id, response.model)
    if response.usage:
        progress.see_usage(response.usage)
    if not (kind and kind in TERMINALS):
        return
    if response.output:
        progress.see_output()
    ends = kind.removeprefix("response."), response.status
    if _is_error(response.error) or "failed" in ends or "cancelled" in ends:
        progress.see_error()
    elif "incomplete" in ends:
        why = response.incomplete_details and response.incomplete_details.reason
        progress.see_finish_reason("content_filter" if why in FILTER_REASONS else "length")
    progress.see_terminal()


def _is_delta(progress: Progress, event: Event | AnthropicEvent) -> bool:
    return bool(event.delta)


# Anthropic and Gemini


def _see_anthropic(
    progress: Progress, event: AnthropicEvent, data: bytes, name: str | None
) -> str | None:
    if event.type == "content_block_delta":
        progress.see_output()
    elif event.type == "message_stop":
        progress.see_terminal()
    elif event.type == "error":
        progress.see_error()
    elif event.message:
        progress.see_identity(event.message.id, event.message.model)
    elif event.delta and event.delta.stop_reason:
        progress.see_finish_reason(event.delta.stop_reason)
    if usage := (event.message or event).usage:
        progress.see_usage(usage)
    return event.type


def _see_gemini(progress: Progress, chunk: GeminiChunk, data: bytes, event: str | None) -> None:
    progress.see_identity(chunk.response_id, chunk.model_version)
    if usage := chunk.usage_metadata:
        progress.see_usage(
            Usage(
                input_tokens=usage.prompt_token_count,
                output_tokens=usage.candidates_token_count,
                total_tokens=usage.total_token_count,
                cached_tokens=usage.cached_content_token_count,
                reasoning_tokens=usage.thoughts_token_count,
            )
        )
    if chunk.error:
        progress.see_error()
    if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
        progress.see_finish_reason("content_filter")
    for candidate in chunk.candidates or ():
        if candidate.content and candidate.content.parts:
            progress.see_output()
        if candidate.finish_reason:
            progress.see_finish_reason(candidate.finish_reason)
    if progress.finish_reason:
        progress.see_terminal()


def _never(progress: Progress, payload: Any) -> bool:
    return False


class Protocol(NamedTuple):
    decoder: Decoder[Any]
    # Tells progress of a payload, given also its bytes and its frame's event field. Returns the
    # event type that the payload gives itself.
    see: Callable[[Progress, Any, bytes, str | None], str | None]
    # Whether frames that fit this payload's template can tell progress nothing new.
    is_routine: Callable[[Progress, Any], bool] = _never
    watching: Repeat | None = None  # How a relay that only counts them takes such frames.


PROTOCOLS: dict[str | None, Protocol] = {
    None: Protocol(ANY, _see_unknown),
    "chat": Protocol(CHUNK, see_chunk, _is_mid_answer, (CHAT_SHAPE, None, "")),
    "responses": Protocol(EVENT, _see_event, _is_delta, (ANY_ITEM_SHAPE, None, "")),
    "anthropic": Protocol(
        Decoder(AnthropicEvent), _see_anthropic, _is_delta, (ANTHROPIC_SHAPE, None, "")
    ),
    "gemini": Protocol(Decoder(GeminiChunk), _see_gemini),
}
