"""Our ways to read events, on both backends, against the other Python parsers.

Each takes its shortest path from chunks of bytes to every event's name and text, as str. A peer is
driven through its decoder, without the HTTP client around it. Most of those decoders are private,
so a release that moves one shows as a failed row.
"""

import codecs
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any, TypeVar

from .._backend import Reader, load
from .._streams._async import AsyncStream
from .._streams._sync import Stream
from ._race import Contender, Race, Result, Row, Suite, installed_version
from ._workloads import LARGE, Event, Workload, built_in

Chunks = Iterable[bytes]
AnyStream = TypeVar("AnyStream", Stream, AsyncStream)


def _on_backend(module: Any, stream: AnyStream) -> AnyStream:
    """A process has one backend, so the other is raced by giving a stream that one's reader."""
    if module.Reader is not Reader:
        stream._reader = module.Reader(module.Assembler(max_frame_bytes=None))
    return stream


def _events(module: Any, chunks: Chunks) -> Iterator[Event]:
    with _on_backend(module, Stream(chunks, max_frame_bytes=None)) as stream:
        for event in stream.events():
            yield event.type, event.data


def _async_events(module: Any, chunks: Chunks) -> list[Event]:
    async def source() -> AsyncIterator[bytes]:
        for chunk in chunks:
            yield chunk

    async def read() -> None:
        async with _on_backend(module, AsyncStream(source(), max_frame_bytes=None)) as stream:
            async for event in stream.events():
                events.append((event.type, event.data))

    events: list[Event] = []
    with suppress(StopIteration):
        read().send(None)  # The source never waits, so an event loop would have nothing to do.
    return events


def _feed(module: Any, chunks: Chunks) -> Iterator[Event]:
    assembler = module.Assembler(max_frame_bytes=None)
    for chunk in chunks:
        for frame in assembler.feed(chunk):
            if (text := frame.text) is not None:
                yield frame.event or "message", text
    for frame in assembler.finish().frames:
        if (text := frame.text) is not None:
            yield frame.event or "message", text


def _sdk(module: Any, chunks: Chunks) -> Iterator[Event]:
    for event in module.SSEDecoder().iter_bytes(chunks):
        yield event.event or "message", event.data


def _text_decoders(lines: Any, events: Any, chunks: Chunks) -> Iterator[Event]:
    """These two read text, which their clients make with this incremental decoder."""
    to_text = codecs.getincrementaldecoder("utf-8")("replace").decode
    for chunk in chunks:
        for line in lines.decode(to_text(chunk)):
            if (event := events.decode(line)) is not None:
                yield event.event, event.data
    for line in lines.flush():
        if (event := events.decode(line)) is not None:
            yield event.event, event.data


def _httpx_sse(module: Any, chunks: Chunks) -> Iterator[Event]:
    return _text_decoders(module.SSELineDecoder(), module.SSEDecoder(), chunks)


def _httpx2(module: Any, chunks: Chunks) -> Iterator[Event]:
    return _text_decoders(module._SSELineDecoder(), module._SSEEventDecoder(), chunks)


def _sseclient(module: Any, chunks: Chunks) -> Iterator[Event]:
    for event in module.SSEClient(chunks).events():
        yield event.event, event.data


def _launchdarkly(module: Any, chunks: Chunks) -> Iterator[Event]:
    lines, comment = module._BufferedLineReader.lines_from(chunks), module.Comment
    for event in module._SSEReader(lines).events_and_comments():
        if type(event) is not comment:
            yield event.event, event.data


# Distribution: the module of its decoder, and how to read with it.
PEERS: dict[str, tuple[str, Callable[[Any, Chunks], Iterator[Event]]]] = {
    "openai": ("openai._streaming", _sdk),
    "anthropic": ("anthropic._streaming", _sdk),
    "httpx-sse": ("httpx_sse._decoders", _httpx_sse),
    "httpx2": ("httpx2._sse", _httpx2),
    "sseclient-py": ("sseclient", _sseclient),
    "launchdarkly-eventsource": ("ld_eventsource.reader", _launchdarkly),
}


# The ways to read with this package. The first is the one that the README teaches.
CALLS: dict[str, Callable[[Any, Chunks], Iterable[Event]]] = {
    "Stream.events": _events,
    "AsyncStream.events": _async_events,
    "feed": _feed,
}


def ours(*calls: str) -> dict[str, Contender]:
    """These calls on both backends, whichever is in use; on the pure one without the extension."""
    readers: dict[str, Contender] = {}
    for backend in ("native", "pure"):
        with suppress(ImportError):
            module = load(backend)
            readers |= {f"{call} ({backend})": partial(CALLS[call], module) for call in calls}
    return readers


def peers() -> dict[str, Contender]:
    """The peers that are installed."""
    readers: dict[str, Contender] = {}
    for name, (module, read) in PEERS.items():
        if installed_version(name):
            try:
                readers[name] = partial(read, import_module(module))
            except Exception as error:
                readers[name] = partial(_fail, error)
    return readers


def _fail(error: Exception, chunks: Chunks) -> Iterator[Event]:
    raise error


def floor(events: Iterable[Event]) -> Contender:
    """The least that any parser must do: decode payloads that were cut beforehand."""
    ready = [(name, text.encode()) for name, text in events]
    return lambda chunks: ((name, payload.decode()) for name, payload in ready)


def races(workloads: Iterable[Workload]) -> Iterator[Race]:
    own, others = ours(*CALLS), peers()
    for name, chunks, events in workloads:
        contenders = {**own, **others, "floor": floor(events)}
        yield Race(name, chunks, len(events), contenders, events.__eq__, others)


def summarize(results: list[Result]) -> list[Row]:
    """Our ratios: the mean and the worst over the small events, and that on the large ones."""
    rows: list[Row] = []
    for name in dict.fromkeys(result.contender for result in results if not result.peer):
        ratios = {r.workload: r.ratio for r in results if r.contender == name}
        large = {"large_frames": ratios.pop(LARGE)} if LARGE in ratios else {}
        small = [ratio for ratio in ratios.values() if ratio]
        if small and len(small) == len(ratios):  # Leaving a workload out would flatter the mean.
            mean = geometric_mean(small)
            rows.append({"contender": name, "geometric_mean": mean, "worst": min(small), **large})
    return rows


SUITE = Suite("parsers", lambda: races(built_in()), 0.5, list(PEERS), summarize)


def on_captures(workloads: Iterable[Workload]) -> Suite:
    return replace(SUITE, name="captures", races=lambda: races(workloads))
