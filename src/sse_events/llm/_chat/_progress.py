"""What Chat's chunks tell the judge."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import UNSET, Raw
from msgspec.json import Decoder

from .._ending._errors import is_error, outline_with
from .._ending._judge import Judge
from .._ending._stray import see_framework_error
from .._json._codec import BLANK, is_empty, load_field, loads
from .._json._sparse import Head, Shallow, scalars, sparse
from .._json._wire import TokenCounts
from .._reading._fast_path import FastPathRule, Hooks
from .._reading._progress import Progress
from .._reading._protocol import WHITE_SPACE, Protocol, usage_hook
from ._reasoning import TEXT_FIELDS
from ._shapes import CHUNK, WATCHED_CHAT_SHAPE, WatchedChoice, WatchedChunk

_OUTPUT_FIELDS = frozenset(
    ("content", "refusal", "reasoning_details", "tool_calls", "function_call", *TEXT_FIELDS)
)
_MEDIA_FIELDS = ("audio", "images")
_LABELS = frozenset(("role", "name", "channel", "phase", "status", "index", "token_id"))
_TEXT = rb'"%b[^"]' % BLANK  # A JSON string that is not blank.
_is_text = re.compile(_TEXT + rb"|[-\dt]").match  # Some servers send the token 6 as a number.
_holds_text = re.compile(rb'"(?:arguments|input|text|thinking|summary|refusal)"\s*+:\s*+' + _TEXT)
_holds_more = re.compile(rb'"(?:signature|data)"\s*+:\s*+"[^"]|"arguments"\s*+:\s*+\{')
_holds_a_string = re.compile(rb'(?:\A|[:\[]\s*+)"[^"]')
_is_end_of_audio = re.compile(rb'\{\s*+(?:"id"\s*+:\s*+"[^"]*+"\s*+,\s*+)?"expires_at"').match
_is_an_id: Any = re.compile(rb'"').match
_USAGE = Decoder(TokenCounts)
_USAGE_HOLDERS = Decoder(dict[str, sparse(usage=Raw)])  # type: ignore[misc]
_MAX_MEMBERS = 100_000  # Each top-level member is built in the search for a vendor's usage.


def _recognises(outline: Any, event: str | None, is_expected: bool) -> bool:
    match outline:
        case {"object": "chat.completion.chunk"}:
            return True
        case {"choices": Head({"delta": {}} | {"message": {}} | {"finish_reason": str() | None})}:
            return True
        case {"choices": Head({"text": str()})}:
            return is_expected
        case {"choices": Head() as choices, "model": _} | {
            "choices": Head() as choices,
            "usage": {},
        }:
            return not choices
    return False


def see_chunk(
    progress: Progress,
    chunk: WatchedChunk,
    data: bytes,
    event: str | None = None,
    first_only: bool = False,
) -> None:
    """With `first_only`, the other choices must finish, but how they do so does not matter."""
    judge = progress.judge
    if not (progress.response_id and progress.model):
        progress.see_identity(chunk.id, chunk.model)
    if chunk.service_tier and chunk.service_tier != progress.service_tier:
        progress.see_service_tier(chunk.service_tier)
    had_output, restarts = judge.has_output, judge.restarts
    for position, choice in enumerate(chunk.choices or ()):
        index = 0 if progress.one_choice else position if choice.index is None else choice.index
        if not (had_output and judge.promises_reason and index == judge.choices.last):
            judge.see_choice(index, promises_reason=choice.finish_reason is not UNSET)
        has_output = choice.delta != {} and _see_delta(judge, choice, index)
        is_news = restarts.suspect or (chunk.id != restarts.first and (has_output or had_output))
        if is_news and chunk.id and not restarts.ids_vary:
            _see_id(progress, chunk, chunk.id, choice, has_output)
        if choice.finish_reason or choice.native_finish_reason or choice.error:
            _see_end_of_choice(judge, choice, index, matters=not (first_only and index))
    if chunk.usage:
        progress.usage.see(chunk.usage, data, "usage")
    elif (judge.finish_reason or not chunk.choices) and b'"prompt_tokens"' in data:
        _see_vendor_usage(progress, data)
    if progress.usage.has_counts and (chunk.usage or not chunk.choices):
        judge.see_usage(is_alone=not chunk.choices, follows_output=had_output)
    if chunk.object == "error" or chunk.type == "error":
        judge.see_error()
    if chunk.error and (is_error(chunk.error) or not (chunk.choices or chunk.usage)):
        judge.see_error()


def _watch_chunk(progress: Progress, chunk: WatchedChunk, data: bytes, event: str | None) -> None:
    """A reader fails on a payload that is nothing of Chat's, and then looks for an error in it."""
    see_chunk(progress, chunk, data)
    if not (chunk.choices or chunk.id or chunk.type or event or progress.judge.finish_reason):
        see_framework_error(progress.judge, data)


def _see_delta(judge: Judge, choice: WatchedChoice, index: int) -> bool:
    """Return whether the choice has output. Its values are only searched, and never built."""
    if (fields := choice.delta) is None:
        if isinstance(text := choice.text, str) and text:
            judge.see_output(not text.strip(WHITE_SPACE), index)
            return True
        if judge.finish_reason:
            return False  # A whole message here only repeats the deltas.
        fields = choice.message or {}
    has_output = has_text = False
    for name, raw in fields.items():
        if name in _LABELS or is_empty(raw):
            continue
        if name in _OUTPUT_FIELDS:
            is_text = _is_text(raw)
            if not is_text and _holds_more.search(raw):
                judge.see_progress()
            has_output, has_text = True, has_text or bool(is_text or _holds_text.search(raw))
        elif name == "audio" and _is_end_of_audio(raw):
            judge.see_finish_reason("stop", index=index)  # OpenAI gives a spoken answer no other.
        elif _holds_a_string.search(raw):
            judge.see_progress()
            has_output |= name in _MEDIA_FIELDS
    if has_output:
        judge.see_output(not has_text, index)
    return has_output


def _see_id(
    progress: Progress, chunk: WatchedChunk, id: str, choice: WatchedChoice, has_output: bool
) -> None:
    role = choice.delta.get("role") if choice.delta else None
    # Some servers make each chunk's id of the time, so that it changes once a second.
    has_role = role is not None and not (is_empty(role) or _is_the_time(id, chunk.created))
    position = progress.stats.progress_frames or 0
    judge = progress.judge
    opens = has_role or (has_output and judge.choices.has_finished)
    is_whole_answer = has_role and has_output and bool(choice.finish_reason)
    is_second = judge.restarts.see(id, opens, has_output, position)
    if is_second or (is_whole_answer and judge.restarts.suspect):
        judge.see_opening()


def _is_the_time(id: str, created: float | None) -> bool:
    return (created or 0) > 10**9 and id.endswith(str(created))


def _see_end_of_choice(judge: Judge, choice: WatchedChoice, index: int, matters: bool) -> None:
    if choice.finish_reason:
        judge.see_finish_reason(choice.finish_reason if matters else "stop", index=index)
    if matters and choice.native_finish_reason:
        judge.see_other_reason(choice.native_finish_reason)
    if choice.error and is_error(choice.error):
        judge.see_error()


def _see_vendor_usage(progress: Progress, data: bytes) -> None:
    """Some servers give usage only under a key of their own, or inside a choice."""
    if data.count(b":") > _MAX_MEMBERS:
        return
    with suppress(ValueError):  # An unknown field is never an error.
        for holder in loads(data, _USAGE_HOLDERS).values():
            match holder:
                case {"usage": raw} | Head({"usage": raw}) if not is_empty(raw):
                    if (usage := load_field(raw, _USAGE)).prompt_tokens is not None:
                        progress.usage.see(usage, bytes(raw))


def _is_mid_answer(progress: Progress, chunk: WatchedChunk) -> bool:
    """Chunks near the end are read in full, because usage may be in their unknown fields."""
    return bool(chunk.choices) and progress.judge.has_output and not progress.judge.finish_reason


def _hooks(progress: Progress, chunk: WatchedChunk) -> Hooks:
    hooks: Hooks = {"usage": usage_hook(progress, _USAGE)} if chunk.usage else {}
    if chunk.id and progress.judge.restarts.ids_vary:
        hooks["id"] = _is_an_id
    return hooks


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> None:
    judge = progress.judge
    match outline:
        case {"choices": Head(dict() as choice)}:
            judge.see_choice(0, promises_reason=False)
            judge.see_progress()
            if isinstance(reason := choice.get("finish_reason"), str):
                judge.see_finish_reason(reason)
            judge.see_other_reason(choice.get("native_finish_reason"))
            if is_error(choice.get("error")):
                judge.see_error()


CHAT = Protocol(
    name="chat",
    paths=("/completions",),
    outline=outline_with(
        **scalars("model", "usage"),
        choices=sparse(
            **scalars("delta", "message", "text", "finish_reason", "native_finish_reason"),
            error=Shallow,
        ),
    ),
    recognises=_recognises,
    decoder=Decoder(WatchedChunk),
    see=_watch_chunk,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_mid_answer,
    hooks=_hooks,
    watching=FastPathRule(WATCHED_CHAT_SHAPE),
    ends_with_done=True,
)
CHAT_IN_FULL = replace(CHAT, decoder=CHUNK, see=see_chunk)
FIRST_CHOICE = replace(CHAT_IN_FULL, see=partial(see_chunk, first_only=True))
