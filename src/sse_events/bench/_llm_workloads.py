"""Whole LLM answers to race on, with what providers put around their deltas."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from typing import Any, NamedTuple

from .._backend import Assembler, Frame
from ..testing._answer import Kind, compact
from ._workloads import made_up

KINDS: tuple[Kind, ...] = ("text", "reasoning", "arguments")
PROTOCOLS = ("chat", "responses")

_TOKENS = re.findall(
    r"\s*\w+|\s*\S",
    'The sign at the café said "closed" — in Tokyo it would say 準備中, in Athens κλειστό.\n\n'
    "So we wrote the rest of it down and went home 🙂. The notes are in C:\\notes, a line a day.\n",
)


class LlmWorkload(NamedTuple):
    """One LLM stream, a frame a read."""

    name: str
    protocol: str
    chunks: list[bytes]
    payloads: list[bytes]  # The data of its events, without [DONE].
    text: str  # What its deltas add up to, of the kinds that a race checks.
    kinds: tuple[str, ...] = KINDS
    is_whole: bool = True  # False for a capture that was cut, or that ends in an error.


def built_in(protocol: str, kind: Kind, count: int, vendor_fields: bool = False) -> LlmWorkload:
    """An answer of about `count` deltas of one kind.

    With `vendor_fields`, each delta also has a field of no standard, whose value keeps changing.
    """
    pieces = list(islice(cycle(_TOKENS), count))
    if kind == "arguments":
        pieces = ['{"text":"', *(compact(token)[1:-1] for token in pieces), '"}']
    answer = made_up(protocol, kind, pieces)
    chunks = []
    for number, event in enumerate(answer.events()):
        if vendor_fields and event.deltas and isinstance(payload := event.payload, dict):
            if protocol == "chat":
                payload["choices"][0]["delta"]["token_id"] = 1 + number * 7919 % 100_000
            else:
                payload["x_node"] = f"gpu-{number % 8}"
        chunks.append(answer.frame(event))
    payloads = _payloads(Assembler(max_frame_bytes=None).feed(b"".join(chunks)))
    return LlmWorkload(kind, protocol, chunks, payloads, "".join(pieces))


def captured(name: str, frames: list[Frame]) -> LlmWorkload | None:
    """A user's capture, if it is an LLM's stream that can be read to its end.

    Only its text is checked, since no two libraries agree on the rest of every provider's stream.
    """
    from ..llm import ChatToResponses, Passthrough, Reason, ResponsesToChat

    chunks = [frame.raw for frame in frames]
    watched = Passthrough()
    watched.feed(b"".join(chunks))
    protocol, text = watched.stats.protocol, ""
    if protocol is None or watched.stats.stopped_watching:
        return None
    if protocol in PROTOCOLS:
        relay = ChatToResponses() if protocol == "chat" else ResponsesToChat()
        text = text_of([relay.feed(b"".join(chunks)), relay.finish()], ["text"])
        if relay.outcome and relay.outcome.reason in (Reason.MALFORMED, Reason.OUTPUT_LIMIT):
            return None  # Giving up early would pass for speed.
    elif protocol == "anthropic":
        text = text_of(chunks, ["text"])
    watched.finish()
    is_whole = watched.outcome is not None and watched.outcome.status == 200
    return LlmWorkload(name, protocol, chunks, _payloads(frames), text, ("text",), is_whole)


def _payloads(frames: Iterable[Frame]) -> list[bytes]:
    return [data for frame in frames if (data := frame.data) and data.strip() != b"[DONE]"]


def deltas_of(payload: Any) -> Iterator[tuple[str, str]]:
    """The kind and text of each delta in a decoded payload. Of Anthropic's, only the text."""
    match payload:
        case {"type": "response.output_text.delta", "delta": str(text)}:
            yield "text", text
        case {"type": "response.function_call_arguments.delta", "delta": str(text)}:
            yield "arguments", text
        case {"type": str(kind), "delta": str(text)} if "reasoning" in kind:
            yield "reasoning", text
        case {"delta": {"type": "text_delta", "text": str(text)}}:
            yield "text", text
        case {"choices": [{"delta": dict(delta)}, *_]}:
            yield "reasoning", delta.get("reasoning_content") or ""
            yield "text", delta.get("content") or ""
            for call in delta.get("tool_calls") or ():
                yield "arguments", (call.get("function") or {}).get("arguments") or ""


def text_of(output: list[bytes], kinds: Iterable[str]) -> str:
    """What the deltas of these kinds add up to."""
    frames = Assembler(max_frame_bytes=None).feed(b"".join(output))
    deltas = (delta for data in _payloads(frames) for delta in deltas_of(json.loads(data)))
    return "".join(text for kind, text in deltas if kind in kinds)
