"""Recognises a context overflow: an error that says the conversation is too long for the model.

Clients such as Codex shorten their history on one error code, and few servers use that code. A
wrong match costs the user history, so other limits on tokens, such as a rate, are ruled out.
"""

import re

CONTEXT_OVERFLOW = "context_length_exceeded"

# Each pattern is searched for in text of bounded length, and every gap in one is bounded too.
_MAX_TEXT = 2048
_CONTEXT = r"(context (length|window|size|limit)|max(imum)? (context|model len|seq\w{0,5} len))"
_INPUT = r"\b(prompt|inputs?|conversation|context)\b"
_MAX_TOKENS = r"max (completion |output |new )?tokens"
# vLLM sets an absent limit to what the prompt leaves of the context, and then refuses its own
# number. A limit of -1 is more likely a client's way to say "no limit".
_NO_ROOM_LEFT = r"must be at least 1, got -(?!1\b)\d"
_EXCEEDS = r"(exceed|overflow|too (long|large|big)|(longer|larger|greater|more) than)"
_OVERFLOW = re.compile(
    "|".join(
        [
            rf"{_EXCEEDS}.{{0,60}}{_CONTEXT}",  # "exceeds the available context size"
            rf"{_CONTEXT}.{{0,30}}(exceed|overflow|reached|is full)",
            rf"{_CONTEXT} (is|of) (only )?\d",  # "maximum context length is 8192 tokens"
            r"context (exceeded|overflow)|maximum (prompt|input) length",
            rf"{_INPUT}( \(.{{0,30}}\))? (is |was )?too long",
            rf"{_INPUT} (tokens?|length).{{0,40}}{_EXCEEDS}",  # "input token count (9) exceeds"
            rf"{_INPUT} {_EXCEEDS}.{{0,40}}(token|max\w{{0,4}} length)",
            rf"{_INPUT}.? tokens.{{0,30}}must be <|{_INPUT}.{{0,3}}must have less than \d+ tokens",
            r"too many (input|prompt) tokens|too many tokens: (size|total)",
            r"exceeded model token limit|more than max tokens allowed",
            r"reduce the length of the (messages|prompt|input)|range of input length",
            r"\b(messages?|total) tokens? (length|count).{0,20}exceed.{0,20}model",
            r"\bn (keep|prompt|tokens)\b.{0,20}>.{0,3}n ctx",  # "n_keep (9) >= n_ctx (8)"
            rf"{_MAX_TOKENS}\W{{0,3}}{_NO_ROOM_LEFT}",
            r"(request|payload|entity) too large",  # A 413, as a proxy passes it on.
        ]
    ),
    re.DOTALL,
)
_OTHER_LIMIT = re.compile(
    r"rate.?limit|throttl|quota|per (second|min|hour|day)|\btp[md]\b"
    rf"|^{_MAX_TOKENS}\W{{0,3}}\d{{0,12}}\W{{0,2}}(?!{_NO_ROOM_LEFT})(cannot|must)"
)
# A bad key, no credit, no access or too many requests: a shorter conversation cures none of them.
_OTHER_STATUSES = (401, 402, 403, 429)


def is_context_overflow(fields: dict[str, object], status: int | None) -> bool:
    """`fields` are those of an upstream's error, and `status` is its HTTP status, if any."""
    code = fields.get("code")
    if code == CONTEXT_OVERFLOW:
        return True
    statuses = (status, code)  # Inside a stream, servers give the status as the code.
    texts = [fields.get("type"), code, fields.get("message"), fields.get("error")]
    if isinstance(metadata := fields.get("metadata"), dict):
        texts.append(metadata.get("raw"))  # Where a router quotes the provider behind it.
    words = [text[:_MAX_TEXT].lower().replace("_", " ") for text in texts if isinstance(text, str)]
    if any(each in _OTHER_STATUSES for each in statuses) or any(map(_OTHER_LIMIT.search, words)):
        return False
    return 413 in statuses or "413" in statuses or any(map(_OVERFLOW.search, words))
