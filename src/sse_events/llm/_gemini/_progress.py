"""What Gemini's chunks say about a response's progress."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec.json import Decoder

from .._ending._errors import is_error
from .._json._codec import dumps
from .._json._sparse import Head, Scalar, sparse
from .._json._wire import TokenCounts
from .._reading._fast_path import FastPathRule, Hooks, Shape, all_fixed
from .._reading._progress import Progress
from .._reading._protocol import Protocol, usage_hook
from ._shapes import Chunk, UsageMetadata, WatchedChunk

_USAGE = Decoder(UsageMetadata)
_ToCounts = Callable[[UsageMetadata], TokenCounts]


def _recognises(outline: Any, event: str | None) -> bool:
    match outline:
        case {"candidates": Head({"content": _} | {"finishReason": _})}:
            return True
        case {"candidates": Head({}), "modelVersion": str()}:
            return True
        case {"usageMetadata": {}} | {"promptFeedback": {"blockReason": _} | {"safetyRatings": _}}:
            return True
    return False


def _see_chunk(progress: Progress, chunk: WatchedChunk, data: bytes, to_counts: _ToCounts) -> None:
    progress.see_identity(chunk.response_id, chunk.model_version)
    if chunk.usage_metadata:
        progress.see_usage(to_counts(chunk.usage_metadata), data, "usageMetadata")
    if (chunk.error and is_error(chunk.error)) or chunk.object == "error":
        progress.see_error()
    blocked = chunk.prompt_feedback and chunk.prompt_feedback.block_reason
    if blocked and not blocked.endswith("_UNSPECIFIED"):
        progress.see_finish_reason("content_filter")
    for candidate in chunk.candidates or ():
        if candidate.content and candidate.content.parts:
            progress.see_output()
        if candidate.finish_reason:  # Only STOP means a whole answer.
            progress.see_finish_reason(candidate.finish_reason, unknown="length")


def _watch_chunk(progress: Progress, chunk: WatchedChunk, data: bytes, event: str | None) -> None:
    _see_chunk(progress, chunk, data, _own_counts)
    if progress.finish_reason:
        progress.see_terminal()


def _see_in_full(progress: Progress, chunk: Chunk, data: bytes, event: str | None) -> None:
    is_another = chunk.response_id and progress.response_id not in ("", chunk.response_id)
    if is_another and chunk.candidates and progress.finish_reason:  # As in a capture of several.
        return progress.see_terminal()
    _see_chunk(progress, chunk, data, _answer_counts)
    for candidate in chunk.candidates or ():
        if progress.failed and candidate.finish_reason and not chunk.error:
            error = {"code": candidate.finish_reason, "message": candidate.finish_message}
            progress.see_report(dumps({"error": error}))
    if progress.finish_reason:
        progress.see_content()  # So that a proxy's [DONE] may end the stream.


def _own_counts(usage: UsageMetadata) -> TokenCounts:
    return TokenCounts(
        input_tokens=usage.prompt_token_count,
        output_tokens=usage.candidates_token_count,
        total_tokens=usage.total_token_count,
        cached_tokens=usage.cached_content_token_count,
        reasoning_tokens=usage.thoughts_token_count,
    )


def _answer_counts(usage: UsageMetadata) -> TokenCounts:
    """As in every protocol, the input has the results of server tools, and the output thoughts."""
    counts = _own_counts(usage)
    if usage.tool_use_prompt_token_count:
        counts.input_tokens = (usage.prompt_token_count or 0) + usage.tool_use_prompt_token_count
    if usage.thoughts_token_count:
        counts.output_tokens = (usage.candidates_token_count or 0) + usage.thoughts_token_count
    return counts


def _had_output(progress: Progress, chunk: WatchedChunk) -> bool:
    return progress.has_output


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> None:
    match outline:
        case {"candidates": Head({"finishReason": str(reason)})}:
            progress.see_finish_reason(reason, unknown="length")
            if progress.finish_reason:
                progress.see_terminal()


def _hooks(to_counts: _ToCounts, progress: Progress, chunk: WatchedChunk) -> Hooks:
    if not chunk.usage_metadata:
        return {}
    return {"usageMetadata": usage_hook(progress, _USAGE, to_counts)}


GEMINI = Protocol(
    name="gemini",
    outline={
        "candidates": sparse(content=Scalar, finishReason=Scalar),
        "promptFeedback": sparse(blockReason=Scalar, safetyRatings=Scalar),
        "usageMetadata": Scalar,
        "modelVersion": Scalar,
    },
    recognises=_recognises,
    decoder=Decoder(WatchedChunk),
    see=_watch_chunk,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_had_output,
    hooks=partial(_hooks, _own_counts),
    watching=FastPathRule(Shape(all_fixed(WatchedChunk) | {"candidates.content.parts": "free"})),
)
# An answer ends with the body, as Chat's may. Gemini also gives a finish reason between the rounds
# of its own tools, and usage or sources may come after the last one.
GEMINI_IN_FULL = replace(
    GEMINI,
    decoder=Decoder(Chunk),
    see=_see_in_full,
    hooks=partial(_hooks, _answer_counts),
    ends_with_done=True,
)
