"""Reads an answer through either stream, so that each test covers both."""

import asyncio
from typing import NamedTuple

import pytest
import trio

from sse_events import AsyncStream, Stream
from sse_events.llm import Answer, AnswerError, AnswerStream, AsyncAnswerStream
from tests.llm.wire import sse

each_stream = pytest.mark.parametrize("way", ["sync", "asyncio", "trio"])


class Read(NamedTuple):
    deltas: list
    answer: Answer | None
    error: Exception | None


class Source:
    """Chunks that count their reads and closes. An exception among them is raised."""

    def __init__(self, chunks):
        self.chunks, self.reads, self.closes = iter(chunks), 0, 0

    def __iter__(self):
        return self

    __aiter__ = __iter__

    def __next__(self):
        self.reads += 1
        if isinstance(chunk := next(self.chunks), Exception):
            raise chunk
        return chunk

    async def __anext__(self):
        for chunk in self:
            return chunk
        raise StopAsyncIteration

    def close(self):
        self.closes += 1


def run_async(way, main):
    return trio.run(main) if way == "trio" else asyncio.run(main())


def read_chunks(chunks, way="sync", max_frame_bytes=None, **options):
    """No `with` is used, so this also shows that the stream closes its source by itself, once."""
    source, deltas = chunks if isinstance(chunks, Source) else Source(chunks), []

    async def main():
        stream = AsyncAnswerStream(AsyncStream(source, max_frame_bytes=max_frame_bytes), **options)
        async for delta in stream:
            deltas.append(delta)
        return await stream.answer()

    try:
        if way == "sync":
            stream = AnswerStream(Stream(source, max_frame_bytes=max_frame_bytes), **options)
            for delta in stream:
                deltas.append(delta)
            result = Read(deltas, stream.answer(), None)
        else:
            result = Read(deltas, run_async(way, main), None)
    except (AnswerError, OSError) as error:
        result = Read(deltas, None, error)
    assert source.closes == 1
    return result


def read(*payloads, way="sync", **options):
    return read_chunks([sse(*payloads)], way, **options)


def answer_of(*payloads):
    _, answer, error = read(*payloads)
    assert error is None
    return answer
