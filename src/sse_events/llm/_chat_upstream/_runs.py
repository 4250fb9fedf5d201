"""Chat deltas that have text and nothing else, written as they are read."""

from typing import Literal

from msgspec.json import Decoder

from .._converting._writer import Send
from .._protocol._common import Number, Wire
from .._reading._runs import NoItems, NoText, Run, SomeText


class _TextDelta(Wire, forbid_unknown_fields=True):
    content: SomeText
    role: str | None = None
    refusal: NoText = None
    reasoning_content: NoText = None
    reasoning: NoText = None
    reasoning_text: NoText = None
    reasoning_details: NoItems = None
    tool_calls: NoItems = None
    function_call: None = None


class _TextChoice(Wire):
    delta: _TextDelta
    index: Literal[0] | None = None
    message: None = None
    logprobs: None = None
    finish_reason: NoText = None
    error: None = None


class _TextChunk(Wire):
    choices: tuple[_TextChoice]
    id: str | None = None
    model: str | None = None
    created: Number = None
    usage: None = None
    error: None = None


_decode_text_chunk = Decoder(_TextChunk).decode


def chat_text_run(send: Send) -> Run:
    """Chunks that have text and nothing else."""
    return lambda data: send(_decode_text_chunk(data).choices[0].delta.content)
