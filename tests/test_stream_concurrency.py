"""Closing from another thread or task, and closing under cancellation."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import ContextVar

import anyio
import pytest

from sse_events import AsyncStream, Stream
from tests.twins import collect, on_loop

A = b"data: a\n\n"

each_loop = pytest.mark.parametrize("kind", ["asyncio", "trio"])
each_waking = pytest.mark.parametrize("woken_by", ["chunk", "error", "end"])


@each_waking
@pytest.mark.parametrize("close_wakes", [True, False])
def test_another_thread_may_close_while_a_generator_waits(woken_by, close_wakes):
    waiting, wake, calls = threading.Event(), threading.Event(), []

    def chunks():
        try:
            yield A + b"data: cut"
            waiting.set()
            assert wake.wait(10)
            if woken_by == "error":
                raise OSError
            if woken_by == "chunk":
                yield b"\n\n"
                calls.append("read again")
        finally:
            calls.append("finalised")

    stream = Stream(chunks(), close=wake.set if close_wakes else None)
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(list, stream.map(lambda frame: frame.text, require_done=True))
        assert waiting.wait(10)
        stream.close()
        assert wake.is_set() == close_wakes
        wake.set()
        assert reader.result(10) == ["a"]
    assert calls == ["finalised"]


def test_racing_threads_close_once():
    def race(pool):
        closes, start = [], threading.Barrier(3)
        stream = Stream((A for _ in range(200)), close=lambda: closes.append(1))
        frames = iter(stream)
        jobs = [lambda: list(frames), stream.close, stream.close]
        list(pool.map(lambda job: (start.wait(10), job()), jobs))
        return closes

    with ThreadPoolExecutor(3) as pool:
        assert [race(pool) for _ in range(200)] == [[1]] * 200


def test_dropping_a_view_closes_its_stream():
    closes = []
    for _ in Stream([A, A], close=lambda: closes.append(1)):
        break
    assert closes == [1]


class Stalling:
    """One frame, then silence, and a close that takes several turns of the loop."""

    def __init__(self, close_error=None):
        self.waiting, self.closing, self.wake = anyio.Event(), anyio.Event(), anyio.Event()
        self.close_error = close_error
        self.calls = []

    async def chunks(self, woken_by="end"):
        try:
            yield A + b"data: cut"
            self.waiting.set()
            await self.wake.wait()
            if woken_by == "error":
                raise OSError
            if woken_by == "chunk":
                yield b"\n\n"
                self.calls.append("read again")
        finally:
            self.calls.append("finalised")

    async def close(self):
        self.closing.set()
        await anyio.sleep(0.01)
        self.calls.append("closed")
        if self.close_error:
            raise self.close_error


@each_loop
@each_waking
@on_loop
async def test_another_task_may_close_while_a_generator_waits(kind, woken_by):
    source, got = Stalling(), []
    stream = AsyncStream(source.chunks(woken_by), close=source.close)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(collect, stream.map(lambda frame: frame.text, require_done=True), got)
        await source.waiting.wait()
        await stream.aclose()
        assert source.calls == ["closed"]
        source.wake.set()
    assert (got, source.calls) == (["a"], ["closed", "finalised"])


@each_loop
@pytest.mark.parametrize("close_error", [None, KeyError()])
@on_loop
async def test_a_cancelled_scope_lets_the_close_finish(kind, close_error):
    source = Stalling(close_error)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(collect, AsyncStream(source.chunks(), close=source.close))
        await source.waiting.wait()
        tasks.cancel_scope.cancel()
    assert source.calls == ["finalised", "closed"]


@each_loop
@on_loop
async def test_cancellation_between_reads_closes_on_the_way_out(kind):
    source = Stalling()
    with anyio.CancelScope() as scope:
        async with AsyncStream(source.chunks(), close=source.close) as stream:
            async for _ in stream:
                scope.cancel()
                await anyio.sleep_forever()
    assert (scope.cancelled_caught, source.calls) == (True, ["closed", "finalised"])


@pytest.mark.parametrize("close_error", [None, KeyError()])
def test_cancelling_an_asyncio_task_again_and_again_lets_the_close_finish(close_error, caplog):
    async def main():
        source = Stalling(close_error)
        task = asyncio.create_task(collect(AsyncStream(source.chunks(), close=source.close)))
        await source.waiting.wait()
        while task.cancel():  # noqa: ASYNC110
            await asyncio.sleep(0)
        return task.cancelled(), source.calls

    assert asyncio.run(main()) == (True, ["finalised", "closed"])
    assert [r.exc_info[1] for r in caplog.records] == ([close_error] if close_error else [])


def test_a_cancellation_during_the_close_is_not_lost():
    async def main():
        source = Stalling()
        task = asyncio.create_task(AsyncStream(source.chunks(), close=source.close).aclose())
        await source.closing.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), source.calls

    assert asyncio.run(main()) == (True, ["closed"])


@each_loop
@on_loop
async def test_a_second_reader_is_refused_without_harm_to_the_first(kind):
    source, got = Stalling(), []
    frames = aiter(AsyncStream(source.chunks("chunk")))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(collect, frames, got)
        await source.waiting.wait()
        with pytest.raises(RuntimeError, match="already reading"):
            await anext(frames)
        source.wake.set()
    assert [frame.text for frame in got] == ["a", "cut"]


@each_loop
@on_loop
async def test_closing_a_view_closes_its_stream(kind):
    source = Stalling()
    async with aclosing(AsyncStream(source.chunks(), close=source.close).events()) as events:
        await anext(events)
    assert source.calls == ["closed", "finalised"]


@each_loop
@on_loop
async def test_a_generator_is_finalised_in_the_context_that_read_it(kind):
    span = ContextVar("span", default=None)

    async def traced():
        token = span.set("reading")
        try:
            yield A
        finally:
            span.reset(token)

    async with AsyncStream(traced()) as stream:
        await anext(aiter(stream))
        assert span.get() == "reading"
    assert span.get() is None


@each_loop
@on_loop
async def test_a_cancelled_scope_lets_a_generator_finish(kind):
    source = Stalling()

    async def chunks():
        try:
            yield A
        finally:
            await source.close()

    with anyio.CancelScope() as scope:
        async with AsyncStream(chunks()) as stream:
            await anext(aiter(stream))
            scope.cancel()
    assert source.calls == ["closed"]


def test_a_generator_that_fails_to_close_does_not_hide_a_cancellation(caplog):
    async def chunks():
        try:
            yield A
        finally:
            raise KeyError

    async def main():
        source = Stalling()
        stream = AsyncStream(chunks(), close=source.close)
        await anext(aiter(stream))
        task = asyncio.create_task(stream.aclose())
        await source.closing.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main())
    assert [record.exc_info[0] for record in caplog.records] == [KeyError]


def test_a_source_that_never_waits_and_gives_no_event_can_be_closed():
    pings = itertools.repeat(b": ping\n\n", 10**9)
    stream = Stream(pings)
    events = stream.events()
    threading.Timer(0.01, stream.close).start()
    assert list(events) == []
    assert next(pings)  # It had not run out.
