"""What Gemini's chunks tell the judge."""

import re
from dataclasses import replace
from typing import Any

from msgspec.json import Decoder

from .._ending._errors import is_error, outline_with
from .._ending._judge import Judge
from .._ending._stray import see_framework_error
from .._json._codec import BLANK, dumps, is_blank_string, is_empty
from .._json._sparse import Head, Scalar, scalars, sparse
from .._json._wire import TokenCounts
from .._reading._fast_path import FastPathRule, Hooks
from .._reading._progress import Progress
from .._reading._protocol import Protocol, usage_hook
from .._usage import google_counts
from ._shapes import WATCHED_TEXT_SHAPE, Chunk, UsageMetadata, WatchedCandidate, WatchedChunk

_USAGE = Decoder(UsageMetadata)
_call_has_news = re.compile(rb'"(?:name|args|(?:number|bool|null)Value)"').search
_call_has_text = re.compile(rb'"stringValue"\s*+:\s*+"%b[^"]' % BLANK).search


def _recognises(outline: Any, event: str | None, is_expected: bool) -> bool:
    match outline:
        case {"candidates": Head({"content": {}} | {"finishReason": str()})}:
            return True
        case {"candidates": Head({}), "modelVersion": str()}:
            return True
        case {"promptFeedback": {"blockReason": _} | {"safetyRatings": _}}:
            return True
        case {"usageMetadata": {}} if not outline.keys() & {"author", "content"}:  # An agent's.
            return is_expected or "responseId" in outline
    return False


def _see_chunk(progress: Progress, chunk: WatchedChunk, data: bytes, event: str | None) -> None:
    judge = progress.judge
    is_another = chunk.response_id and progress.response_id not in ("", chunk.response_id)
    if is_another and chunk.candidates and judge.choices.is_settled:
        return judge.see_terminal()  # As in a capture of several answers.
    progress.see_identity(chunk.response_id, chunk.model_version)
    if chunk.usage_metadata:
        progress.usage.see(_counts(chunk.usage_metadata), data, "usageMetadata")
    blocked = chunk.prompt_feedback and chunk.prompt_feedback.block_reason
    if blocked and not blocked.endswith("_UNSPECIFIED"):
        judge.see_finish_reason("content_filter")
    if (chunk.error and is_error(chunk.error)) or chunk.object == "error":
        judge.see_report(data)
    elif not (chunk.candidates or chunk.usage_metadata or chunk.prompt_feedback or event):
        see_framework_error(judge, data)
    for position, candidate in enumerate(chunk.candidates or ()):
        has_output = _see_candidate(judge, candidate, candidate.index or position)
        id, moves = chunk.response_id, progress.stats.progress_frames or 0
        if id and not judge.restarts.ids_vary and judge.restarts.see(id, True, has_output, moves):
            judge.see_opening()


def _see_candidate(judge: Judge, candidate: WatchedCandidate, index: int) -> bool:
    """Return whether it has output."""
    has_output = awaits_result = False
    for part in (candidate.content and candidate.content.parts) or ():
        for name, raw in part.items():
            if name == "thought" or is_empty(raw):
                continue
            has_news = name != "text" and (name != "functionCall" or _call_has_news(raw))
            if has_news:
                judge.see_progress()
            if name != "thoughtSignature":
                has_output, awaits_result = True, name == "executableCode"
                if name == "text":
                    judge.see_output(bool(is_blank_string(raw)), index)
                else:
                    judge.see_output(not (has_news or _call_has_text(raw)), index)
    reason = candidate.finish_reason
    # Gemini also says STOP between the rounds of its own tools. Only STOP means a whole answer.
    if reason and not (awaits_result and reason == "STOP"):
        judge.see_finish_reason(reason, unknown="length", index=index)
        if judge.failed:
            judge.see_report(
                dumps({"error": {"code": reason, "message": candidate.finish_message}})
            )
    return has_output


def _counts(usage: UsageMetadata) -> TokenCounts:
    return google_counts(
        usage.prompt_token_count,
        usage.tool_use_prompt_token_count,
        usage.cached_content_token_count,
        usage.candidates_token_count,
        usage.thoughts_token_count,
        usage.total_token_count,
    )


def _is_routine(progress: Progress, chunk: WatchedChunk) -> bool:
    return progress.judge.has_output


def _see_wrong_shape(progress: Progress, outline: Any, kind: str | None) -> None:
    match outline:
        case {"candidates": Head({"finishReason": str(reason)})}:
            progress.judge.see_finish_reason(reason, unknown="length")
        case {"candidates": Head({})}:
            progress.judge.see_progress()


def _hooks(progress: Progress, chunk: WatchedChunk) -> Hooks:
    return {"usageMetadata": usage_hook(progress, _USAGE, _counts)} if chunk.usage_metadata else {}


GEMINI = Protocol(
    name="gemini",
    paths=(":streamGenerateContent", ":generateContent"),
    outline=outline_with(
        **scalars("usageMetadata", "modelVersion", "responseId", "author", "content"),
        candidates=sparse(content=Scalar, finishReason=Scalar),
        promptFeedback=sparse(blockReason=Scalar, safetyRatings=Scalar),
    ),
    recognises=_recognises,
    decoder=Decoder(WatchedChunk),
    see=_see_chunk,
    see_wrong_shape=_see_wrong_shape,
    is_routine=_is_routine,
    hooks=_hooks,
    watching=FastPathRule(WATCHED_TEXT_SHAPE),
    reads_unfinished_frame=True,
)
GEMINI_IN_FULL = replace(GEMINI, decoder=Decoder(Chunk))
