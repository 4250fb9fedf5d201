"""What Chat's chunks say about a response's progress."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from .._ending._errors import is_error
from .._ending._stray import see_framework_error
from .._json._codec import is_empty, load_field, loads
from .._json._sparse import Head, Shallow, scalars, sparse
from .._json._wire import TokenCounts
from .._reading._fast_path import FastPathRule, Hooks
from .._reading._progress import Progress
from .._reading._protocol import Protocol, usage_hook
from ._reasoning import TEXT_FIELDS
from ._shapes import CHUNK, WATCHED_CHAT_SHAPE, WatchedChoice, WatchedChunk

_OUTPUT_FIELDS = frozenset(
    ("content", "refusal", "reasoning_details", "tool_calls", "function_call", *TEXT_FIELDS)
)
_USAGE = Decoder(TokenCounts)
_USAGE_HOLDERS = Decoder(dict[str, sparse(usage=Raw)])  # type: ignore[misc]
_MAX_MEMBERS = 100_000  # Each top-level member is built in the search for a vendor's usage.


def _recognises(outline: Any, event: str | None) -> bool:
    match outline:
        case {"choices": Head({"delta": _} | {"finish_reason": _})}:
            return True
        case {"object": "chat.completion.chunk"}:
            return True
        case {"choices": Head() as choices, "model": _} | {
            "choices": Head() as choices,
            "usage": {},
        }:
            return not choices
    return False


def see_chunk(
    progress: Progress, chunk: WatchedChunk, data: bytes, event: str | None = None
) -> None:
    if not (progress.response_id and progress.model):
        progress.see_identity(chunk.id, chunk.model)
    for choice in chunk.choices or ():
        progress.see_content()
        if not progress.has_output and has_output(choice):
            progress.see_output()
        if choice.finish_reason or choice.native_finish_reason or choice.error:
            _see_end_of_choice(progress, choice)
    if chunk.usage:
        progress.see_usage(chunk.usage, data, "usage")
    elif (progress.finish_reason or not chunk.choices) and b'"prompt_tokens"' in data:
        _see_vendor_usage(progress, data)
    if chunk.object == "error" or chunk.type == "error":
        progress.see_error()
    if chunk.error and (is_error(chunk.error) or not (chunk.choices or chunk.usage)):
        progress.see_error()


def _watch_chunk(progress: Progress, chunk: WatchedChunk, data: bytes, event: str | None) -> None:
    """A passthrough carries every choice, so a bad ending of any is the response's."""
    see_chunk(progress, chunk, data)
    if not (chunk.choices or chunk.id or chunk.type or event or progress.finish_reason):
        see_framework_error(progress, data)
    for choice in chunk.choices or ():
        if choice.index:
            progress.record_if_abnormal(choice.finish_reason)
            progress.record_if_abnormal(choice.native_finish_reason)


def _see_end_of_choice(progress: Progress, choice: WatchedChoice) -> None:
    if progress.one_choice or not choice.index:
        progress.see_finish_reason(choice.finish_reason or "")
        if choice.native_finish_reason:
            progress.record_if_abnormal(choice.native_finish_reason)
    if choice.error and is_error(choice.error):
        progress.see_error()


def has_output(choice: WatchedChoice) -> bool:
    fields = choice.delta or choice.message or {}
    for name, raw in fields.items():  # noqa: SIM110 (a generator costs more than the loop)
        if name in _OUTPUT_FIELDS and not is_empty(raw):
            return True
    return False


def _see_vendor_usage(progress: Progress, data: bytes) -> None:
    """Some servers give usage only under a key of their own, or inside a choice."""
    if data.count(b":") > _MAX_MEMBERS:
        return
    with suppress(ValueError):  # An unknown field is never an error.
        for holder in loads(data, _USAGE_HOLDERS).values():
            match holder:
                case {"usage": raw} | Head({"usage": raw}) if not is_empty(raw):
                    if (usage := load_field(raw, _USAGE)).prompt_tokens is not None:
                        progress.see_usage(usage, bytes(raw))


def _is_mid_answer(progress: Progress, chunk: WatchedChunk) -> bool:
    """Chunks near the end are read in full, because usage may be in their unknown fields."""
    return bool(chunk.choices) and not progress.finish_reason


def _is_mid_output(progress: Progress, chunk: WatchedChunk) -> bool:
    return progress.has_output and _is_mid_answer(progress, chunk)


def _hooks(progress: Progress, chunk: WatchedChunk) -> Hooks:
    return {"usage": usage_hook(progress, _USAGE)} if chunk.usage else {}


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> None:
    match outline:
        case {"choices": Head(dict() as choice)}:
            progress.see_content()
            progress.record_if_abnormal(choice.get("finish_reason"))
            progress.record_if_abnormal(choice.get("native_finish_reason"))
            if is_error(choice.get("error")):
                progress.see_error()


CHAT = Protocol(
    name="chat",
    outline={
        **scalars("model", "usage"),
        "choices": sparse(
            **scalars("index", "delta", "message", "text", "finish_reason", "native_finish_reason"),
            error=Shallow,
        ),
    },
    recognises=_recognises,
    decoder=Decoder(WatchedChunk),
    see=_watch_chunk,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_mid_output,
    hooks=_hooks,
    watching=FastPathRule(WATCHED_CHAT_SHAPE),
    ends_with_done=True,
)
CHAT_IN_FULL = replace(CHAT, decoder=CHUNK, see=see_chunk, is_routine=_is_mid_answer)
