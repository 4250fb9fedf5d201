import asyncio
import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import anyio.lowlevel
import httpx
import pytest
import trio
from trio.testing import MockClock

from sse_events import AsyncStream, Stream
from sse_events._streams import _idle
from sse_events.clients import aopen_stream, open_stream
from sse_events.llm import AnswerError, AnswerStream, AsyncAnswerStream, Reason
from tests.gateway.upstream import PATIENCE, Upstream
from tests.llm.answer.drive import Source, each_stream, read_chunks, run_async
from tests.llm.answer.protocols import (
    Anthropic,
    Chat,
    Gemini,
    Responses,
    block_delta,
    candidate,
    each_protocol,
    named,
)
from tests.llm.wire import event, sse

each_loop = pytest.mark.parametrize("way", ["asyncio", "trio"])
START = Chat.opening + Chat.text("Hi")


class Clock:
    """Time that passes only when a test says so. No real timer of 100 seconds ever fires."""

    now = 0.0

    def wait(self, seconds):
        self.now += seconds

    def paced(self, seconds, chunks):
        for chunk in chunks:
            self.wait(seconds)
            yield chunk


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    stuck = property(lambda self: lambda: clock.now, lambda self, value: None)
    for timer in _idle.Timer, _idle.AsyncTimer:
        monkeypatch.setattr(timer, "now", stuck, raising=False)
    monkeypatch.setattr(trio, "current_time", lambda: clock.now)
    monkeypatch.setattr(trio, "move_on_at", lambda deadline: trio.CancelScope())
    monkeypatch.setattr(_idle.Deadline, "set", lambda self, at: None)
    monkeypatch.setattr(_idle._Watchdog, "add", lambda self, timer: None)
    return clock


@pytest.fixture(scope="module")
def _running():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def upstream(_running):
    _running.reset()
    return _running


@each_stream
@each_protocol
def test_comments_pings_and_empty_deltas_are_no_movement(clock, protocol, way):
    start = protocol.opening + protocol.text("Hi")
    source = Source(clock.paced(30, [start, *[protocol.heartbeats] * 9, protocol.ending()]))
    deltas, _, error = read_chunks(source, way, idle_timeout=100)
    assert (error.reason, error.retryable, error.partial.text) == (Reason.TIMEOUT, True, "Hi")
    assert (len(deltas), source.reads) == (1, 5)
    assert error.message == "The answer did not move for 100 s."


@each_stream
def test_heartbeats_before_any_answer_are_no_movement(clock, way):
    chunks = clock.paced(30, [named("ping")] * 99)
    assert read_chunks(chunks, way, idle_timeout=100).error.reason is Reason.TIMEOUT


@each_stream
@each_protocol
def test_an_answer_that_moves_may_take_any_time(clock, protocol, way):
    chunks = [protocol.opening, *[protocol.text("a"), protocol.heartbeats] * 9, protocol.ending()]
    assert read_chunks(clock.paced(30, chunks), way, idle_timeout=100).answer.text == "a" * 9


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
CODE = {"executableCode": {"language": "PYTHON", "code": "1"}}


@pytest.mark.parametrize(
    ("protocol", "start", "work"),
    [
        (Responses, b"", sse(event("web_search_call.searching", output_index=1, item_id="s"))),
        (Responses, b"", sse(event("code_interpreter_call_code.delta", output_index=1, delta="1"))),
        (
            Anthropic,
            named("content_block_start", index=1, content_block=SEARCH),
            block_delta(1, "input_json_delta", partial_json="1"),
        ),
        (Gemini, b"", candidate(CODE)),
    ],
    ids=["search", "code", "anthropic", "gemini"],
)
def test_a_servers_own_tool_at_work_is_movement(clock, protocol, start, work):
    chunks = clock.paced(30, [protocol.opening + start, *[work] * 20])
    assert read_chunks(chunks, idle_timeout=100).error.reason is Reason.TRUNCATED


@each_stream
def test_by_default_an_answer_may_stand_still_for_ten_minutes(clock, way):
    source = Source(clock.paced(60, [START, *[Chat.heartbeats] * 99]))
    assert read_chunks(source, way).error.message == "The answer did not move for 600 s."
    assert source.reads == 11


@each_stream
def test_time_in_on_frame_does_not_count(clock, way):
    chunks = [START, Chat.heartbeats, Chat.ending()]
    read = read_chunks(chunks, way, idle_timeout=100, on_frame=lambda frame: clock.wait(500))
    assert read.answer.text == "Hi"


def test_the_callers_time_between_reads_does_not_count():
    chunks = [START, Chat.heartbeats, Chat.text("!"), Chat.ending()]
    stream = AnswerStream(Stream(chunks), idle_timeout=0.25)
    for delta in stream:
        time.sleep(0.4 if delta.text == "Hi" else 0)
    assert stream.answer().text == "Hi!"


@each_loop
def test_time_between_reads_does_not_count_when_the_reading_task_changes(way):
    async def chunks():
        yield START
        await anyio.lowlevel.checkpoint()
        yield Chat.text("!")
        await anyio.sleep(PATIENCE)

    async def main():
        stream = AsyncAnswerStream(AsyncStream(chunks()), idle_timeout=0.2)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stream.__anext__)
        await anyio.sleep(0.3)
        with pytest.raises(AnswerError, match="timeout") as caught:
            await stream.answer()
        await anyio.lowlevel.checkpoint()  # The task is not left cancelled.
        return caught.value.partial.text

    assert run_async(way, main) == "Hi!"


@each_stream
@pytest.mark.parametrize("last", [b"", b'data: {"cho'], ids=["between frames", "inside one"])
def test_total_silence_on_a_socket_is_timed_out_and_the_upstream_closed(upstream, way, last):
    upstream.plays(lambda turn: (turn.start(START + last), turn.hold()))

    async def main():
        async with (
            httpx.AsyncClient(timeout=None, verify=False) as client,
            client.stream("POST", upstream.url) as response,
        ):
            await AsyncAnswerStream(await aopen_stream(response), idle_timeout=0.2).answer()

    def sync():
        with httpx.stream("POST", upstream.url, timeout=None, verify=False) as response:
            AnswerStream(open_stream(response), idle_timeout=0.2).answer()

    started = time.monotonic()
    with pytest.raises(AnswerError, match="timeout") as caught:
        sync() if way == "sync" else run_async(way, main)
    assert caught.value.partial.text == "Hi"
    assert 0.2 <= time.monotonic() - started < PATIENCE / 2
    upstream.wait_for("closed")


def test_a_read_that_cannot_be_woken_times_out_at_its_next_chunk():
    def trickle():
        yield START + b"data: "
        while True:
            time.sleep(0.01)
            yield b" "

    with pytest.raises(AnswerError, match="timeout"):
        AnswerStream(Stream(trickle()), idle_timeout=0.1).answer()


@each_stream
def test_a_flood_of_heartbeats_that_never_waits_is_timed_out(way):
    error = read_chunks(itertools.repeat(b": ping\n\n"), way, idle_timeout=0.05).error
    assert error.reason is Reason.TIMEOUT


def test_one_thread_serves_every_stream_and_ends_soon_after_the_last(monkeypatch):
    monkeypatch.setattr(_idle, "_watchdog", _idle._Watchdog())
    monkeypatch.setattr(_idle, "_LONGEST_SLEEP", 0.01)
    before = set(threading.enumerate())
    loops = [iter(AnswerStream(Stream([START] * 9))) for _ in range(20)]
    assert [next(loop).text for loop in loops] == ["Hi"] * 20
    [thread] = set(threading.enumerate()) - before
    del loops
    thread.join(PATIENCE)
    assert not thread.is_alive()


def test_a_close_that_blocks_holds_up_no_other_streams_timeout():
    stuck, woken = threading.Event(), threading.Event()

    def read(seconds, wait, close):
        def chunks():
            yield START
            wait(PATIENCE)

        with pytest.raises(AnswerError, match="timeout"):
            AnswerStream(Stream(chunks(), close=close), idle_timeout=seconds).answer()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(read, 0.01, stuck.wait, lambda: stuck.wait(PATIENCE))
        read(0.1, woken.wait, woken.set)
        assert not first.done()
        stuck.set()
        first.result()


def test_one_timer_serves_every_read_and_ends_with_the_answer():
    async def main():
        loop, timers = asyncio.get_running_loop(), []
        call_at = loop.call_at
        loop.call_at = lambda *args: timers.append(call_at(*args)) or timers[-1]
        chunks = [*[START] * 50, Chat.ending()]
        await AsyncAnswerStream(AsyncStream(chunks)).answer()
        return [timer.cancelled() for timer in timers]

    assert asyncio.run(main()) == [True]


async def silence():
    yield START
    await anyio.sleep(PATIENCE)


@each_loop
def test_the_callers_own_cancellation_stays_one(way):
    async def main():
        stream = AsyncAnswerStream(AsyncStream(silence()), idle_timeout=100)
        with pytest.raises(TimeoutError), anyio.fail_after(0.02):
            await stream.answer()
        with pytest.raises(AnswerError, match="cancelled"):
            await stream.answer()

    run_async(way, main)


def test_the_callers_cancellation_wins_if_it_comes_together_with_the_timeout():
    async def chunks():
        try:
            yield START
            await asyncio.sleep(PATIENCE)
        finally:
            asyncio.current_task().cancel()

    async def main():
        await AsyncAnswerStream(AsyncStream(chunks()), idle_timeout=0.02).answer()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())


def test_a_timer_that_is_due_while_the_stream_closes_cancels_nothing():
    async def chunks():
        time.sleep(0.03)  # noqa: ASYNC251 - A late heartbeat, before the loop can run the timer.
        yield b": ping\n\n"

    async def main():
        stream = AsyncStream(chunks(), close=lambda: asyncio.sleep(0.01))
        await AsyncAnswerStream(stream, idle_timeout=0.02).answer()

    with pytest.raises(AnswerError, match="timeout"):
        asyncio.run(main())


def test_an_outer_asyncio_timeout_works_after_ours():
    async def main():
        async with asyncio.timeout(None) as outer:
            with pytest.raises(AnswerError, match="timeout"):
                await AsyncAnswerStream(AsyncStream(silence()), idle_timeout=0.02).answer()
            outer.reschedule(0)
            await asyncio.sleep(PATIENCE)

    with pytest.raises(TimeoutError):
        asyncio.run(main())


def test_a_second_reader_is_refused_and_the_first_still_times_out():
    async def main():
        stream = AsyncAnswerStream(AsyncStream(silence()), idle_timeout=0.1)
        return await asyncio.gather(stream.answer(), stream.answer(), return_exceptions=True)

    first, second = asyncio.run(main())
    assert (first.reason, type(second)) == (Reason.TIMEOUT, RuntimeError)


def test_it_follows_trios_clock():
    async def main():
        with pytest.raises(AnswerError, match="timeout"):
            await AsyncAnswerStream(AsyncStream(silence()), idle_timeout=7).answer()
        return trio.current_time()

    assert trio.run(main, clock=MockClock(autojump_threshold=0)) == 7


@each_stream
def test_infinity_is_no_limit(way):
    assert read_chunks([START, Chat.ending()], way, idle_timeout=math.inf).answer.text == "Hi"


@each_stream
@pytest.mark.parametrize("seconds", [0, -1, math.nan, "5", True])
def test_any_other_value_is_refused_and_the_stream_closed(way, seconds):
    source = Source([START])
    with pytest.raises((TypeError, ValueError), match="idle_timeout must be"):
        read_chunks(source, way, idle_timeout=seconds)
    assert source.closes == 1
