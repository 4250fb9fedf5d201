"""Streams to race on. A built-in one is written from its events, so they are known beforehand."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

from .._backend import Frame
from ..testing._answer import Answer, Kind, Part, compact
from ..testing._anthropic import Anthropic
from ..testing._openai import Chat, Responses

Event = tuple[str, str]  # Name and text.

READ_BYTES = 16 * 1024
LARGE = "4 MiB frames, 16 KiB reads"
# A model's tokens: mostly ASCII, with the odd character that is not.
TOKENS = re.findall(
    r"\s*\w+|\s*\S",
    "A stream arrives in chunks, and a chunk may end anywhere. The reader keeps what is left "
    "over — even half of a letter in café — until the rest of it comes.\n\nThat is all it does.",
)
_PROTOCOLS: dict[str, type[Answer]] = {"chat": Chat, "responses": Responses, "anthropic": Anthropic}


class Workload(NamedTuple):
    name: str
    chunks: list[bytes]
    events: list[Event]


def cut(frames: Iterable[bytes], size: int = READ_BYTES) -> list[bytes]:
    """The stream in reads of `size` bytes."""
    stream = b"".join(frames)
    return [stream[start : start + size] for start in range(0, len(stream), size)]


def write(events: Iterable[Event], end: str = "\n") -> list[bytes]:
    """A frame for each event of one line, named unless it is a "message"."""
    return [
        (("" if name == "message" else f"event: {name}{end}") + f"data: {text}{end}{end}").encode()
        for name, text in events
    ]


def tokens(count: int) -> Iterator[str]:
    return islice(cycle(TOKENS), count)


def made_up(protocol: str, kind: Kind, pieces: list[str]) -> Answer:
    """What `FakeModel` would send, with these deltas."""
    parts = [Part(kind, pieces, "write")]
    return _PROTOCOLS[protocol](parts, "example-model-2026-01-01", 0, 20, len(pieces))


def text_events(protocol: str, count: int) -> list[Event]:
    """Only the deltas of a text. Chat's frames are about 320 bytes; the others have two lines."""
    events = made_up(protocol, "text", list(tokens(count))).events()
    return [(event.name or "message", compact(event.payload)) for event in events if event.deltas]


chat_events = partial(text_events, "chat")
responses_events = partial(text_events, "responses")


def built_in() -> Iterator[Workload]:
    """Seven workloads of small events, then LARGE."""
    chat = chat_events(2000)
    yield Workload("chat, a frame a read", write(chat), chat)
    yield Workload("chat, 16 KiB reads", cut(write(chat)), chat)
    yield Workload("chat, 64-byte reads", cut(write(chat), 64), chat)
    yield Workload("chat, CRLF, a frame a read", write(chat, "\r\n"), chat)
    responses = responses_events(2000)
    yield Workload("responses, a frame a read", write(responses), responses)
    yield Workload("responses, 16 KiB reads", cut(write(responses)), responses)
    tiny = [("message", compact(token)) for token in tokens(4000)]
    yield Workload("tiny, 16 KiB reads", cut(write(tiny)), tiny)
    images = [("message", compact({"b64_json": "iVBORw0K" * (4 * 1024 * 1024 // 8)}))] * 2
    yield Workload(LARGE, cut(write(images)), images)


def captured(name: str, frames: Sequence[Frame]) -> Iterator[Workload]:
    """A user's capture, as a live stream delivers it and as a backlog does."""
    events = [(f.event or "message", text) for f in frames if (text := f.text) is not None]
    raws = [frame.raw for frame in frames]
    # A transport cuts a large frame too, and a slow peer can be stopped only between reads.
    live = [chunk for raw in raws for chunk in cut([raw])]
    yield Workload(f"{name}, a frame a read", live, events)
    yield Workload(f"{name}, 16 KiB reads", cut(raws), events)
