"""`encode` against the formatters of web frameworks, and an f-string that checks nothing."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from .._encode import encode
from .._streams._sync import Stream
from ._race import Contender, Race, Suite
from ._workloads import Event, chat_events, responses_events, write


def _contenders(events: list[Event], named: bool) -> dict[str, Contender]:
    """Each writes the events, and has no use for the chunks that a race offers."""
    fields = [(name if named else None, text) for name, text in events]

    def ours(chunks: Any) -> Iterator[bytes]:
        return (encode(text, event=name) for name, text in fields)

    def f_string(chunks: Any) -> Iterator[bytes]:
        if named:
            return (f"event: {name}\ndata: {text}\n\n".encode() for name, text in fields)
        return (f"data: {text}\n\n".encode() for _, text in fields)

    def fastapi(module: Any, chunks: Any) -> Iterator[bytes]:
        write = module.format_sse_event
        return (write(data_str=text, event=name) for name, text in fields)

    def sse_starlette(module: Any, chunks: Any) -> Iterator[bytes]:
        kind = module.ServerSentEvent
        return (kind(text, event=name).encode() for name, text in fields)

    contenders: dict[str, Contender] = {"encode": ours}
    with suppress(ImportError):
        contenders["fastapi"] = partial(fastapi, import_module("fastapi.sse"))
    with suppress(ImportError):
        contenders["sse-starlette"] = partial(sse_starlette, import_module("sse_starlette"))
    return contenders | {"f-string": f_string}


def _race(workload: str, events: list[Event], named: bool) -> Race:
    def check(frames: list[bytes]) -> bool:
        return [(event.type, event.data) for event in Stream(frames).events()] == events

    return Race(workload, write(events), len(events), _contenders(events, named), check, PEERS)


def races() -> Iterator[Race]:
    yield _race("data only", chat_events(2000), named=False)
    yield _race("a name and data", responses_events(2000), named=True)


PEERS = ["fastapi", "sse-starlette"]
SUITE = Suite("encode", races, 0.3, PEERS)
