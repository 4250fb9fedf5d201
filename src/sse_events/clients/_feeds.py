"""Feeds: iterators of events over one connection after another, which anyone may close.

Invariants:
- A loop stores its stream and then tests `closed`; `close` does the reverse. So one always sees the
  other, and no stream outlives a close.
- A loop does not refer to its feed, so that a sync feed that is dropped closes at once.
- Callbacks run outside the handlers of a connection's errors, so what they raise is never retried.
- A loop that returns or fails is `closed`. One that is cancelled or interrupted is not, so the next
  read raises: a clean end would hide that the rest of the feed is lost.
"""

import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass
from types import AsyncGeneratorType
from typing import Any, NoReturn, Self, cast

from .._events import Event
from .._streams._base import BaseStream, StreamConsumedError
from .._streams._idle import check_seconds
from .._streams._loops import Interruptible, run_shielded, sleep
from ._attempts import Attempts
from ._failures import response_in
from ._idle import AsyncTimedEvents, timed_events
from ._open import NO_CONTENT, AsyncResponseStream, Options, ResponseStream
from ._responses import adapt, adapt_async, is_a

_LONGEST_WAIT_SECONDS = 0.5  # On Windows, Ctrl-C takes effect only between waits for a lock.


@dataclass(frozen=True)
class FeedSettings:
    """The arguments of `reconnect`, but for those that `Attempts` holds."""

    connect: Callable[[str], Any]
    idle_timeout: float | None
    retry_if: Callable[[Exception], Any] | None
    on_open: Callable[[], object] | None
    on_loss: Callable[[Exception | None, float | None], object] | None
    check_content_type: bool
    options: Options

    def __post_init__(self) -> None:
        check_seconds("idle_timeout", self.idle_timeout)


class _BaseFeed:
    _loop: "_BaseLoop"

    @property
    def last_event_id(self) -> str:
        """The id that the feed would resume from. A frame with an id and no event moves it too."""
        return self._loop.attempts.decoder.last_event_id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._loop.state}, last_event_id={self.last_event_id!r}>"


class Feed(_BaseFeed, Iterator[Event]):
    """What `follow` and `reconnect` return: an iterator of events, and a context manager."""

    def __init__(self, settings: FeedSettings, attempts: Attempts) -> None:
        self._loop: _Loop = _Loop(settings, attempts)
        self._events = self._loop.events()

    def __next__(self) -> Event:
        try:
            return next(self._events)
        except StopIteration:
            if self._loop.closed:
                raise
        raise StreamConsumedError("a read was interrupted, as by Ctrl-C, which ended this feed")

    def close(self) -> None:
        """End the feed with no error. Any thread or signal handler may call this, at any time."""
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._loop.close(error)


class AsyncFeed(_BaseFeed, AsyncIterator[Event]):
    """What `afollow` and `areconnect` return. Use `async with`, since `break` does not close it."""

    def __init__(self, settings: FeedSettings, attempts: Attempts) -> None:
        self._loop: _AsyncLoop = _AsyncLoop(settings, attempts)
        self._events: AsyncGeneratorType[Event, None] = cast(Any, self._loop.events())

    def __anext__(self) -> Coroutine[Any, Any, Event]:
        # `ag_frame` alone would tell, but is too slow to read for every event.
        if self._loop.running or self._loop.closed or self._events.ag_frame:
            return self._events.__anext__()
        return _refuse_read()

    async def aclose(self) -> None:
        """End the feed with no error. Any task may call this, at any time."""
        await self.__aexit__(None, None, None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._loop.close(error)
        if not self._events.ag_running:  # Otherwise the task that reads it sees it end.
            await self._events.aclose()


class _BaseLoop:
    _stream: BaseStream | None

    def __init__(self, settings: FeedSettings, attempts: Attempts) -> None:
        self._settings = settings
        self.attempts = attempts
        self.running = False
        self.closed = False

    @property
    def state(self) -> str:
        if self.closed:
            return "closed"
        return "connected" if self._stream and not self._stream.closed else "not connected"

    def __enter__(self) -> None:
        self.running = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.running = False
        if error is None or isinstance(error, Exception):
            self.closed = True


class _Loop(_BaseLoop):
    def __init__(self, settings: FeedSettings, attempts: Attempts) -> None:
        super().__init__(settings, attempts)
        self._stream: ResponseStream | None = None
        # Held until the close. An Event could deadlock when a signal handler sets it.
        self._open = threading.Lock()
        self._open.acquire()

    def close(self, in_flight: BaseException | None = None) -> None:
        self.closed = True
        with suppress(RuntimeError):  # It was closed before.
            self._open.release()
        if stream := self._stream:
            stream._release_quietly(in_flight)

    def events(self) -> Iterator[Event]:
        settings, attempts = self._settings, self.attempts
        with self:
            while not self.closed:
                failure = None
                try:
                    stream = self._connect()
                except Exception as error:
                    failure = error
                    if (unread := response_in(error)) is not None:
                        with suppress(Exception):
                            unread.close()
                else:
                    with stream:
                        self._stream = stream
                        if self.closed or stream.status == NO_CONTENT:
                            return
                        attempts.opened()
                        if settings.on_open:
                            settings.on_open()
                        try:
                            for event in self._read(stream):
                                attempts.delivered = True
                                yield event
                        except Exception as error:
                            failure = error
                retry = None
                if settings.retry_if and failure is not None and not self.closed:
                    retry = settings.retry_if(failure)
                if self.closed:
                    return
                pause = attempts.lost(failure, retry)
                if settings.on_loss:
                    settings.on_loss(failure, pause)
                if pause is None:
                    attempts.give_up(failure)
                self._wait(pause)

    def _connect(self) -> ResponseStream:
        settings = self._settings
        try:
            response = settings.connect(self.attempts.begin())
        except OSError as error:
            if not is_a(error, "urllib.error", "HTTPError"):
                raise
            response = error  # urllib raises the response itself, and it is still open.
        stream = ResponseStream(adapt(response), settings.options)
        return stream.checked(settings.check_content_type)

    def _read(self, stream: ResponseStream) -> Iterator[Event]:
        decoder, seconds = self.attempts.decoder, self._settings.idle_timeout
        return timed_events(stream, decoder, seconds) if seconds else stream.events(decoder)

    def _wait(self, seconds: float) -> None:
        while seconds > 0 and not self._open.acquire(timeout=min(seconds, _LONGEST_WAIT_SECONDS)):
            seconds -= _LONGEST_WAIT_SECONDS


class _AsyncLoop(_BaseLoop):
    def __init__(self, settings: FeedSettings, attempts: Attempts) -> None:
        super().__init__(settings, attempts)
        self._stream: AsyncResponseStream | None = None
        self._waits = Interruptible()  # For a connection, or through a pause.

    async def close(self, in_flight: BaseException | None) -> None:
        self.closed = True
        self._waits.interrupt()
        if stream := self._stream:
            await stream._release_quietly(in_flight)

    async def events(self) -> AsyncGenerator[Event, None]:
        settings, attempts = self._settings, self.attempts
        with self:
            while not self.closed:
                failure = None
                try:
                    stream = await self._waits.run(self._connect())
                except Exception as error:
                    failure = error
                    if (unread := response_in(error)) is not None:
                        with suppress(Exception):
                            await run_shielded(unread.aclose())
                else:
                    if stream is None:
                        return
                    async with stream:
                        self._stream = stream
                        if self.closed or stream.status == NO_CONTENT:
                            return
                        attempts.opened()
                        await _call(settings.on_open)
                        try:
                            with self._read(stream) as events:
                                async for event in events:
                                    attempts.delivered = True
                                    yield event
                        except Exception as error:
                            failure = error
                retry = None
                if failure is not None and not self.closed:
                    retry = await _call(settings.retry_if, failure)
                if self.closed:
                    return
                pause = attempts.lost(failure, retry)
                await _call(settings.on_loss, failure, pause)
                if pause is None:
                    attempts.give_up(failure)
                if not self.closed:
                    await self._waits.run(sleep(pause))

    async def _connect(self) -> AsyncResponseStream:
        settings = self._settings
        response = adapt_async(await settings.connect(self.attempts.begin()))
        stream = AsyncResponseStream(response, settings.options)
        return await stream.checked(settings.check_content_type)

    def _read(self, stream: AsyncResponseStream) -> AbstractContextManager[AsyncIterator[Event]]:
        events, seconds = stream.events(self.attempts.decoder), self._settings.idle_timeout
        return closing(AsyncTimedEvents(events, seconds)) if seconds else nullcontext(events)


async def _call(callback: Callable[..., object] | None, *args: object) -> Any:
    result = callback(*args) if callback else None
    return await result if isinstance(result, Awaitable) else result


async def _refuse_read() -> NoReturn:
    raise StreamConsumedError(
        "a read was cancelled, as by a timeout, which ended this feed; to stop waiting and lose "
        "nothing, read in a task of its own, and wait for that with asyncio.wait"
    )
