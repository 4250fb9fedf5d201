"""The few things that asyncio and trio do differently. Neither is imported until it runs."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from ._base import report_close_failure


def running_trio() -> Any:
    """The trio module if this is a trio task, else None."""
    if trio := sys.modules.get("trio"):
        with suppress(RuntimeError):
            trio.lowlevel.current_task()
            return trio
    return None


def new_event() -> Any:
    """An event of the running loop, with `set` and `wait`."""
    if trio := running_trio():
        return trio.Event()
    import asyncio

    return asyncio.Event()


async def run_at_most(seconds: float, work: Callable[[], Awaitable[object]]) -> None:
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
