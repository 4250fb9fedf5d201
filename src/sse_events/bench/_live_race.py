"""The timer of the live race: this process's CPU, while a server in another one sends streams.

Each stream has a client and a connection of its own, which first reads one stream untimed. The
clock then runs from before the requests until every response has been read. So the request is
timed, as in a program that keeps its client. Connecting is too, if the client drops connections.
"""

import asyncio
import gc
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, nullcontext
from dataclasses import dataclass
from inspect import iscoroutinefunction
from statistics import median
from time import perf_counter, process_time
from typing import Any, NamedTuple

from ._race import MIN_ROUNDS, Result, results_of
from ._tls_server import Server, serve

TIMEOUT = 60  # Seconds that a contender's client waits for the server.


class LiveContender(NamedTuple):
    connect: Callable[[Server], Any]  # Gives a client, as a context manager of `read`'s own kind.
    read: Callable[[Any], Any]  # Reads one stream with it: in a task if async, else in a thread.
    expected: object  # What `read` must return, for every stream.
    setting: Callable[[], AbstractContextManager[object]] = nullcontext  # Surrounds each turn.


@dataclass(frozen=True)
class LiveRace:
    workload: str
    chunks: Sequence[bytes]  # Of one stream.
    contenders: Mapping[str, LiveContender]
    peers: Collection[str]
    streams: int = 1
    gap: float = 0  # Seconds between a stream's chunks. With 0, the body comes at once.
    rounds: int = MIN_ROUNDS  # At least.
    once: Collection[str] = ()  # The contenders that take one turn only, to save time.

    @property
    def events(self) -> int:
        return len(self.chunks)


class _MisreadError(Exception):
    pass


def run(race: LiveRace, seconds: float) -> list[Result]:
    """Each contender's median turn. The best would favour one that fell behind and read in bulk."""
    turns: dict[str, list[float]] = {name: [] for name in race.contenders}
    failures: dict[str, str] = {}
    with serve(race.chunks) as server:
        deadline = perf_counter() + seconds
        rounds = 0
        while turns and (rounds < race.rounds or perf_counter() < deadline):
            for name in [name for name in turns if not (rounds and name in race.once)]:
                try:
                    turns[name].append(_take_turn(race.contenders[name], server, race))
                except Exception as error:
                    failures[name] = _describe(error)
                    del turns[name]
            rounds += 1
    return results_of(race, {name: median(each) for name, each in turns.items()}, failures)


def _describe(error: Exception) -> str:
    if isinstance(error, _MisreadError):
        return "misread the stream"
    return f"raised {type(error).__name__}"  # Its message may quote the stream.


def _take_turn(contender: LiveContender, server: Server, race: LiveRace) -> float:
    """The seconds of CPU for each stream."""
    connect, read, streams = contender.connect, contender.read, race.streams

    def start_clock() -> float:
        server.set_pace(race.gap, streams)
        if streams > 1:
            gc.collect()  # No contender should pay for the clients that another left.
        return process_time()

    async def in_tasks() -> tuple[list[object], float]:
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(connect(server)) for _ in range(streams)]
            for client in clients:
                await read(client)
            started = start_clock()
            return await asyncio.gather(*map(read, clients)), process_time() - started

    def in_threads() -> tuple[list[object], float]:
        with ThreadPoolExecutor(streams) as pool, ExitStack() as stack:
            clients = [stack.enter_context(connect(server)) for _ in range(streams)]
            list(pool.map(read, clients))
            started = start_clock()
            return list(pool.map(read, clients)), process_time() - started

    server.set_pace(0, 1)
    with contender.setting():
        results, seconds = asyncio.run(in_tasks()) if iscoroutinefunction(read) else in_threads()
    if results != [contender.expected] * streams:
        raise _MisreadError
    return seconds / streams
