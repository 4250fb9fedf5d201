"""Lets one `async def` test drive a sync API and its async twin, on asyncio and on trio."""

import inspect
from contextlib import asynccontextmanager
from functools import wraps

import anyio

END = object()


def on_loop(test):
    """Run an async test on the loop that its `kind` argument names: trio, or else asyncio."""

    @wraps(test)
    def run(**arguments):
        async def bounded():
            with anyio.fail_after(30):
                await test(**arguments)

        anyio.run(bounded, backend="trio" if "trio" in arguments["kind"] else "asyncio")

    return run


async def settle(value):
    return await value if inspect.isawaitable(value) else value


def iterate(view):
    return aiter(view) if hasattr(view, "__aiter__") else iter(view)


async def pull(iterator):
    """The next item, or END."""
    return await anext(iterator, END) if hasattr(iterator, "__anext__") else next(iterator, END)


async def collect(view, into=None):
    """Every item. `into` keeps those that came before an error."""
    items = [] if into is None else into
    iterator = iterate(view)
    while (item := await pull(iterator)) is not END:
        items.append(item)
    return items


async def close(thing):
    await thing.aclose() if hasattr(thing, "aclose") else await settle(thing.close())


async def close_during_read(thing, items, pause):
    """Close `thing` while another thread or task reads `items`, and return what that got."""
    got = []
    async with anyio.create_task_group() as tasks:
        if hasattr(items, "__aiter__"):
            tasks.start_soon(collect, items, got)
        else:
            tasks.start_soon(anyio.to_thread.run_sync, got.extend, items)
        await anyio.sleep(pause)
        await close(thing)
    return got


@asynccontextmanager
async def entered(manager):
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value
