"""What a Responses upstream sends."""

from typing import Any

from ._common import Logprob, Number, Object, Usage, Wire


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
