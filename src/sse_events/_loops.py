"""The few things that asyncio and trio do differently. Neither is imported until it runs."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from typing import Any

from ._views import log_close_failure


def running_trio() -> Any:
    """The trio module if this is a trio task, else None."""
    if trio := sys.modules.get("trio"):
        with suppress(RuntimeError):
            trio.lowlevel.current_task()
            return trio
    return None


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


async def run_shielded(close: Callable[[], Awaitable[None]]) -> None:
    """Run `close` to its end. A cancellation takes effect afterwards."""
    if trio := running_trio():
        with trio.CancelScope(shield=True):
            await close()
        return
    import asyncio

    # Only another task is out of reach of Task.cancel(). An anyio scope cancels again on every
    # turn of the loop, so without its own shield the wait would spin.
    task = asyncio.ensure_future(close())
    anyio = sys.modules.get("anyio")
    cancelled = None
    with anyio.CancelScope(shield=True) if anyio else nullcontext():
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled is None:
        return task.result()
    if not task.cancelled() and (failure := task.exception()):
        log_close_failure(failure)
    raise cancelled
