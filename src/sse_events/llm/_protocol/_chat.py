"""What a Chat Completions upstream sends."""

from typing import Any

from ._common import Logprob, Number, Object, Usage, Wire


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
