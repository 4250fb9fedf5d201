"""Runs: nearly every frame of an LLM stream is a delta like the one before it.

Once a delta has been read in full, the next frames are tried against a narrow struct, which leaves
nearly all checks to msgspec. A frame that does not fit is read in full, so a run only saves time.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, defstruct
from msgspec.json import Decoder

from .._protocol._anthropic import AnthropicEvent
from .._protocol._chat import Chunk
from .._protocol._common import Wire
from .._protocol._responses import Event
from ._progress import Progress

# Takes a payload and returns a true value. Or it changes nothing, and returns a false one or
# raises ValueError.
Run = Callable[[str], object]


class _Unfinished(Wire):
    finish_reason: Literal[""] | None = None
    error: None = None


class _UnfinishedChunk(Wire):
    choices: tuple[_Unfinished]
    usage: None = None
    error: None = None


def _of_type(kind: str, *absent: str) -> Run:
    fields: list[Any] = [("type", Literal[kind]), *((name, None, None) for name in absent)]
    return Decoder(defstruct("Delta", fields, bases=(Wire,))).decode


_decode_unfinished = Decoder(_UnfinishedChunk).decode
_EVENT_RUNS: dict[str | None, Run] = {
    kind: _of_type(kind, "response")
    for kind in (
        "response.output_text.delta",
        "response.reasoning_summary_text.delta",
        "response.reasoning_text.delta",
        "response.function_call_arguments.delta",
    )
}
_decode_block_delta = _of_type("content_block_delta", "message", "usage")


def is_mid_answer(account: Progress, chunk: Chunk) -> bool:
    """Whether chunks like this one have nothing more to tell the account."""
    stats = account.stats
    known = stats.saw_output and stats.response_id and stats.model
    return bool(known and not (account.finish_reason or chunk.usage))


def watching_run(account: Progress, payload: Any) -> Run | None:
    """The run that a payload starts when frames are only counted."""
    if isinstance(payload, Chunk):
        return _decode_unfinished if is_mid_answer(account, payload) else None
    if isinstance(payload, Event) and payload.delta:
        return _EVENT_RUNS.get(payload.type)
    if isinstance(payload, AnthropicEvent) and payload.type == "content_block_delta":
        return _decode_block_delta
    return None


SomeText = Annotated[str, Meta(min_length=1)]
NoText = Literal[""] | None
NoItems = tuple[()] | None
