"""The few things that asyncio and trio do differently. Neither is imported until it runs."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from ._base import T, report_close_failure, take


def running_trio() -> Any:
    """The trio module if this is a trio task, else None."""
    if trio := sys.modules.get("trio"):
        with suppress(RuntimeError):
            trio.lowlevel.current_task()
            return trio
    return None


class Interruptible:
    """Runs one wait at a time, which another task may cancel."""

    def __init__(self) -> None:
        self._cancel: list[Callable[[], None]] = []

    def interrupt(self) -> None:
        if cancel := take(self._cancel):
            cancel()

    async def run(self, work: Awaitable[T]) -> T | None:
        """The result of `work`, or None if it was interrupted."""
        try:
            if trio := running_trio():
                with trio.CancelScope() as scope:
                    self._cancel = [scope.cancel]
                    return await work
                return None
            import asyncio

            timeout = asyncio.timeout(None)
            try:
                async with timeout:
                    self._cancel = [lambda: timeout.reschedule(0)]
                    return await work
            except TimeoutError:
                if not timeout.expired():
                    raise
                return None
        finally:
            self._cancel = []


async def sleep(seconds: float) -> None:
    if trio := running_trio():
        await trio.sleep(seconds)
    else:
        import asyncio

        await asyncio.sleep(seconds)


async def run_at_most(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    """Run `work`, and cancel it quietly when the time is up."""
    if trio := running_trio():
        with trio.move_on_after(seconds):
            await work()
    else:
        import asyncio

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await work()


def shield() -> AbstractContextManager[object]:
    """Keeps out a cancelled scope of trio or anyio, but not asyncio's `Task.cancel()`."""
    scopes = running_trio() or sys.modules.get("anyio")
    return scopes.CancelScope(shield=True) if scopes else nullcontext()


async def run_shielded(closing: Awaitable[object]) -> None:
    """Await `closing` to its end. A cancellation takes effect afterwards."""
    if running_trio():
        with shield():
            await closing
        return
    import asyncio

    # Only another task is out of reach of Task.cancel(). An anyio scope cancels again on every
    # turn of the loop, so without its own shield the wait would spin.
    task = asyncio.ensure_future(closing)
    cancelled = None
    with shield():
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled is None:
        task.result()
        return
    if not task.cancelled() and (failure := task.exception()):
        report_close_failure(failure, cancelled)
    raise cancelled
