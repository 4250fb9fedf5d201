"""The converters' runs: deltas that have text and nothing else, written as they are read."""

from operator import attrgetter
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.json import Decoder

from ._responses_items import Sent, Tracked
from ._runs import Run
from ._wire import Event, Number, Wire
from ._writer import Send

_Text = Annotated[str, Meta(min_length=1)]
_NoText = Literal[""] | None
_NoItems = tuple[()] | None


class _TextDelta(Wire, forbid_unknown_fields=True):
    content: _Text
    role: str | None = None
    refusal: _NoText = None
    reasoning_content: _NoText = None
    reasoning: _NoText = None
    reasoning_text: _NoText = None
    reasoning_details: _NoItems = None
    tool_calls: _NoItems = None
    function_call: None = None


class _TextChoice(Wire):
    delta: _TextDelta
    index: Literal[0] | None = None
    message: None = None
    logprobs: None = None
    finish_reason: _NoText = None
    error: None = None


class _TextChunk(Wire):
    choices: tuple[_TextChoice]
    id: str | None = None
    model: str | None = None
    created: Number = None
    usage: None = None
    error: None = None


class _TextEvent(Wire):
    type: str
    delta: _Text
    item_id: str | None = None
    output_index: int | None = None
    content_index: int | None = None
    summary_index: int | None = None
    logprobs: _NoItems = None
    text: None = None
    refusal: None = None
    arguments: None = None
    input: None = None
    name: None = None
    part: None = None
    annotation: None = None
    item: None = None
    response: None = None


_decode_text_chunk = Decoder(_TextChunk).decode
_decode_text_event = Decoder(_TextEvent).decode
_place = attrgetter("type", "item_id", "output_index", "content_index", "summary_index")


def chat_text_run(send: Send) -> Run:
    """Chunks that have text and nothing else."""
    return lambda data: send(_decode_text_chunk(data).choices[0].delta.content)


def responses_text_run(first: Event, item: Tracked, sent: Sent, send: Send) -> Run:
    """Deltas of the same part as `first`."""
    place, keep = _place(first), sent.text.write

    def take(data: str) -> bool:
        event = _decode_text_event(data)
        if _place(event) == place and send(event.delta):
            item.length += keep(event.delta)
            return True
        return False

    return take
