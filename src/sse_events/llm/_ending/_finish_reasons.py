"""What each protocol's finish reasons say about an answer.

One table serves them all, since proxies pass one protocol's reasons on in another.
"""

import re
from typing import Literal

# "length" is any cut that is not a filter's, as Chat has no other word for one.
Finish = Literal["stop", "length", "content_filter", "error"]

_REASONS: dict[Finish | None, tuple[str, ...]] = {
    # What some servers write where there is no reason yet.
    None: ("", "null", "none", "finish_reason_unspecified", "not_finished"),
    "stop": ("stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use"),
    "length": (
        *("length", "model_length", "repetition", "token_limit", "time_limit"),  # Chat
        *("incomplete", "max_output_tokens", "max_messages", "steered"),  # Responses
        "reasoning_deadline_exceeded",
        *("max_tokens", "model_context_window_exceeded", "pause_turn", "compaction"),  # Anthropic
        *("continuation", "too_many_tool_calls", "other", "image_other"),  # Gemini
        "error_limit",  # Cohere
    ),
    "content_filter": (
        *("content_filter", "sensitive"),  # Chat
        "refusal",  # Anthropic
        *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii"),  # Gemini
        *("image_safety", "image_prohibited_content", "image_recitation"),
        *("escalation", "model_armor", "jailbreak"),
        *("content_filtered", "guardrail_intervened"),  # Bedrock
        "error_toxic",  # Cohere
    ),
    "error": (
        *("abort", "aborted", "insufficient_system_resource", "function_call_filter"),  # Chat
        *("cancelled", "canceled"),  # Responses
        *("schema_enforcement_failed", "server_timeout"),  # Anthropic
        *("unexpected_tool_call", "missing_thought_signature", "no_image"),  # Gemini
        "pup_limited_disabled",
        "user_cancel",  # Cohere
    ),
}
_FINISHES = {reason: finish for finish, reasons in _REASONS.items() for reason in reasons}
_BY_LETTERS = {reason.replace("_", ""): finish for reason, finish in _FINISHES.items()}
# What one word says of a reason that is not in the table, the worst first.
_KEYWORDS: dict[Finish, set[str]] = {
    "error": {
        *("error", "exception", "malformed", "failed", "failure", "timeout"),
        *("abort", "aborted", "cancelled", "canceled", "overloaded", "unavailable"),
    },
    "content_filter": {"filter", "filtered", "blocked", "safety", "moderation", "guardrail"},
    "length": {"length", "max", "limit", "exceeded", "truncated", "interrupted", "incomplete"},
}
_words = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall
_MAX_LENGTH = 64


def name_of(reason: str) -> str:
    """A reason without its explanation, as in "content_filter: RECITATION"."""
    return reason[:_MAX_LENGTH].partition(":")[0].strip()


def finish_of(reason: str, unknown: Finish) -> Finish | None:
    """What a reason means, or None if it is no reason at all."""
    if reason in _FINISHES:
        return _FINISHES[reason]
    name = name_of(reason)
    words = [word.lower() for word in _words(name)]
    if (letters := "".join(words) or name) in _BY_LETTERS:
        return _BY_LETTERS[letters]
    return next((each for each, keywords in _KEYWORDS.items() if keywords & {*words}), unknown)
