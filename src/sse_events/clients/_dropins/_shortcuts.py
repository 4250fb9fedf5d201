"""Takes usual items from under a client's chain of generators, and leaves it all the others.

A live token finds the caches cold, so every layer that it passes is dear. The client's own chain
is started, and left suspended after an item. A shortcut then reads on from under it. For anything
unusual the chain is resumed, and finds that waiting for it: an odd frame, an error, the body's end.

Invariants:
- A layer is skipped only if it is its library's own. One that someone has wrapped runs.
- A suspended layer holds no bytes, so that it does not matter who reads the next.
"""

import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import closing
from importlib import import_module
from types import AsyncGeneratorType, FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any

from ..._backend import BACKEND

__all__ = ["first_step", "is_own", "load", "loop", "with_shortcut"]

# Gives a `Pieces`, a `Models` or None. It is called once the chain has given its first item.
Find = Callable[[], Any]
_END = object()
_OURS = __name__.partition(".")[0]


def load(name: str) -> Any:
    """A module of this package that setup.py compiles, in the form that the backend has."""
    return import_module(f"{_OURS if BACKEND == 'native' else __package__}.{name}")


if TYPE_CHECKING:
    from . import _loop as loop
else:
    loop = load("_loop")


def is_own(function: Any, *packages: str) -> bool:
    """Whether a function or method, and all that it wraps, is ours or from these packages."""
    function = getattr(function, "__func__", function)
    # `functools.wraps` copies a function's `__module__`, but its globals tell where it is from.
    while type(function) is FunctionType:
        if function.__globals__.get("__name__", "").partition(".")[0] not in (*packages, _OURS):
            return False
        if (function := vars(function).get("__wrapped__")) is None:
            return True
    return False


def with_shortcut(chain: Any, find: Find) -> Any:
    """The items of `chain`, which is sync or async. What is no generator is not a library's own."""
    if type(chain) is GeneratorType:
        return _read(chain, find)
    return _aread(chain, find) if type(chain) is AsyncGeneratorType else chain


def _read(chain: Generator[Any, None, None], find: Find) -> Iterator[Any]:
    with closing(chain):
        item = next(chain, _END)
        shortcut = None if item is _END else find()
        while item is not _END:
            take = shortcut.take if shortcut and shortcut.resume(item) else None
            yield item
            while take and (item := take()) is not None:
                yield item
            item = next(chain, _END)


async def _aread(chain: AsyncGenerator[Any, None], find: Find) -> AsyncGenerator[Any, None]:
    from asyncio import Future

    try:
        item = await first_step(chain, _END)
        shortcut: Any = None if item is _END else find()
        while item is not _END:
            take = shortcut.take if shortcut and shortcut.resume(item) else None
            yield item
            while take and (item := take()) is not None:
                if type(item) is not Future:
                    yield item
                    continue
                try:
                    await item
                except BaseException as error:
                    shortcut.fail(error)
                    break
            item = await anext(chain, _END)
    finally:
        await chain.aclose()


def first_step(chain: Any, default: object) -> Any:
    """`anext`, for a generator that the caller will close. The event loop must not do so too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda chain: None)
    try:
        return anext(chain, default)
    finally:
        sys.set_asyncgen_hooks(*hooks)
