"""What upstreams send, as far as a relay reads it.

Nearly every field is optional, because some provider leaves each one out or sends it as null.
A field of the wrong type is what makes a frame the wrong shape.
"""

from typing import Any

from msgspec import Struct

Object = dict[str, Any]
Number = int | float | None

UNLIKELY = -9999.0  # OpenAI's logprob for a token that is too unlikely to measure.


class Wire(Struct, gc=False):
    """Decoded JSON has no cycles, so the collector need not track it."""


class Usage(Wire):
    """Token counts under the names of Chat, Responses and Anthropic, and vendors' additions."""

    prompt_tokens: Number = None
    completion_tokens: Number = None
    input_tokens: Number = None
    output_tokens: Number = None
    total_tokens: Number = None
    prompt_tokens_details: Object | None = None
    completion_tokens_details: Object | None = None
    input_tokens_details: Object | None = None
    output_tokens_details: Object | None = None
    cached_tokens: Number = None
    prompt_cache_hit_tokens: Number = None
    cache_read_input_tokens: Number = None
    cache_creation_input_tokens: Number = None
    reasoning_tokens: Number = None


class Citation(Wire):
    url: str
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None

    def shifted(self, by: int) -> Object:
        """The fields of both protocols, for text that starts `by` characters later."""
        return {
            "url": self.url,
            "title": self.title or "",
            "start_index": max((self.start_index or 0) + by, 0),
            "end_index": max((self.end_index or 0) + by, 0),
        }


class Logprob(Wire):
    token: str | None = None
    logprob: float | None = None  # Some servers write minus infinity as null.
    bytes: list[int] | None = None
    top_logprobs: "list[Logprob] | None" = None

    def filled(self) -> Object:
        """The fields of both protocols."""
        logprob = UNLIKELY if self.logprob is None else self.logprob
        return {"token": self.token or "", "logprob": logprob, "bytes": self.bytes}


# Chat Completions


class Function(Wire):
    name: str | None = None
    arguments: str | Object | None = None
    input: str | None = None  # Of a custom tool.


class ToolCall(Wire):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None
    # Where providers put a signature that they want back with the call.
    extra_content: Any = None
    provider_specific_fields: Any = None
    thought_signature: Any = None


class ContentPart(Wire):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: "list[ContentPart] | str | None" = None
    summary: "list[ContentPart] | None" = None
    signature: str | None = None


class Delta(Wire):
    content: str | list[ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[Object] | None = None
    tool_calls: list[ToolCall] | None = None
    function_call: Function | None = None
    annotations: list[Object] | None = None
    extra_content: Any = None
    reasoning_opaque: Any = None

    def thought(self) -> str | None:
        """The reasoning's text, under whichever name this provider gives it."""
        return self.reasoning_content or self.reasoning or self.reasoning_text


class Logprobs(Wire):
    content: list[Logprob] | None = None


class Choice(Wire):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None  # In a whole completion.
    finish_reason: str | None = None
    logprobs: Logprobs | float | None = None
    error: Any = None


class Chunk(Wire):
    id: str | None = None
    model: str | None = None
    created: Number = None
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None


# Responses


class Part(Wire):
    type: str = "output_text"
    text: str | None = None
    refusal: str | None = None
    annotations: list[Object] | None = None
    logprobs: list[Logprob] | None = None


class Item(Wire):
    type: str
    id: str | None = None
    status: str | None = None
    content: list[Part] | None = None
    summary: list[Part] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    input: str | None = None


class IncompleteDetails(Wire):
    reason: str | None = None


class Response(Wire):
    id: str | None = None
    model: str | None = None
    created_at: Number = None
    status: str | None = None
    output: list[Object] | None = None  # An `Item` once its type is known: others have any shape.
    usage: Usage | None = None
    incomplete_details: IncompleteDetails | None = None
    error: Any = None


class Event(Wire):
    type: str | None = None
    delta: str | None = None
    item_id: str | None = None
    output_index: int | None = None
    content_index: int | None = None
    summary_index: int | None = None
    logprobs: list[Logprob] | None = None
    text: str | None = None
    refusal: str | None = None
    arguments: str | None = None
    input: str | None = None
    name: str | None = None
    part: Part | None = None
    annotation: Object | None = None
    item: Object | None = None
    response: Response | None = None
    error: Any = None


# Anthropic and Gemini, which are watched and never converted


class AnthropicMessage(Wire):
    id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    stop_reason: str | None = None


class AnthropicEvent(Wire):
    type: str | None = None
    message: AnthropicMessage | None = None
    delta: AnthropicMessage | None = None
    usage: Usage | None = None


class GeminiUsage(Wire, rename="camel"):
    prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    total_token_count: int | None = None
    cached_content_token_count: int | None = None
    thoughts_token_count: int | None = None


class GeminiPart(Wire):
    pass


class GeminiContent(Wire):
    parts: list[GeminiPart] | None = None


class GeminiCandidate(Wire, rename="camel"):
    content: GeminiContent | None = None
    finish_reason: str | None = None


class GeminiFeedback(Wire, rename="camel"):
    block_reason: str | None = None


class GeminiChunk(Wire, rename="camel"):
    response_id: str | None = None
    model_version: str | None = None
    candidates: list[GeminiCandidate] | None = None
    prompt_feedback: GeminiFeedback | None = None
    usage_metadata: GeminiUsage | None = None
    error: Any = None
