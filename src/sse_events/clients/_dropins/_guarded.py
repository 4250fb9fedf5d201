"""Puts a guard on each response that may hold an answer: the loops, and httpx's patches."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ..._http import is_event_stream
from ..._streams._idle import check_seconds
from .._responses import is_a
from ._callers import Caller, is_generated_sdk, is_ours, module_of, reading_frame
from ._patch import Patch, without_patch
from ._shortcuts import first_step

if TYPE_CHECKING:
    from ._guard import Guard

Claim = Callable[[], "Guard | None"]  # Called for the first chunk, when the reader is known.

# Each response that someone has begun to read. An attribute would keep it from being pickled.
_guards: "WeakKeyDictionary[Any, Guard | None]" = WeakKeyDictionary()


def prepare_guard(idle_timeout: float | None) -> None:
    """Refuse a bad timeout, and import `llm` now rather than during the first answer."""
    check_seconds("idle_timeout", idle_timeout)
    import_module("._guard", __package__)


def guard_of(response: Any) -> "Guard | None":
    """The guard of a response of httpx or httpx2, once its first chunk has been asked for."""
    return _guards.get(response)


def guarded(response: Any, chunks: Iterator[bytes], idle_timeout: float | None) -> Iterator[bytes]:
    """The chunks of a response of httpx or httpx2, through its guard if it needs one."""
    return read(partial(_claim, response, idle_timeout), chunks, response.close)


def aguarded(
    response: Any, chunks: AsyncIterator[bytes], idle_timeout: float | None
) -> AsyncIterator[bytes]:
    return aread(partial(_claim, response, idle_timeout), chunks, response.aclose)


# These two keep no state of their own. So a faster loop may leave one suspended, give chunks to the
# guard itself, and resume it for the end.


def read(claim: Claim, chunks: Iterator[bytes], close: Callable[[], object]) -> Iterator[bytes]:
    if (guard := claim()) is None:
        yield from chunks
        return
    while not guard.is_over:
        start = monotonic()
        try:
            chunk = next(chunks)
        except Exception as error:
            if isinstance(error, StopIteration) or guard.excuses(error):
                break
            raise
        if chunk := guard.see(chunk, monotonic() - start):
            yield chunk
    close()
    yield from guard.end()


async def aread(
    claim: Claim, chunks: AsyncIterator[bytes], close: Callable[[], Awaitable[object]] | None = None
) -> AsyncIterator[bytes]:
    step: Callable[..., Any] = first_step
    try:
        guard = claim()
        while not (guard and guard.is_over):
            start = monotonic()
            try:
                chunk, step = await step(chunks, None), anext
            except Exception as error:
                if guard and guard.excuses(error):
                    break
                raise
            if chunk is None:
                break
            if guard is None or (chunk := guard.see(chunk, monotonic() - start)):
                yield chunk
    finally:
        if isinstance(chunks, AsyncGenerator):
            await chunks.aclose()  # Left to the garbage collector, it makes trio warn.
    if guard:
        if close:
            await close()
        for chunk in guard.end():
            yield chunk


def _claim(response: Any, idle_timeout: float | None) -> "Guard | None":
    """A new guard, unless the response has one. Our own readers judge an answer themselves."""
    if response in _guards:
        return None
    _guards[response] = None
    # anthropic puts a layer of its own under a response, which raises the SDK's errors to anyone.
    frame, request = reading_frame(), response._request
    module = module_of(frame) or type(response.stream).__module__
    if is_ours(module) or not response.is_success:
        return None
    client = "httpx" if is_a(response, "httpx", "Response") else "httpx2"
    path = request.url.path if request and request.method == "POST" else None
    guard = new_guard(Caller(module, client, request), path, idle_timeout)
    # These SDKs parse a stream whatever its content type.
    if has_event_stream(response) or (is_generated_sdk(module_of(frame)) and guard.has_answer):
        _guards[response] = guard
    return _guards[response]


def new_guard(caller: Caller, path: str | None, idle_timeout: float | None) -> "Guard":
    from ._guard import Guard

    return Guard(caller, path, idle_timeout)


def has_event_stream(response: Any) -> bool:
    return is_event_stream(response.headers.get("content-type", ""))


def httpx_patches(package: str, idle_timeout: float | None) -> list[Patch]:
    """For `httpx` or `httpx2`. Every way to read a response goes through one of these methods."""
    http = import_module(package)

    def patch(name: str, guard: Any) -> Patch:
        own = without_patch(vars(http.Response)[name])

        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            chunks = own(self, *args, **kwargs)
            if (
                not (has_event_stream(self) or reading_frame())
                or self in _guards  # `iter_bytes` may call `iter_raw`.
                or (name.endswith("raw") and "content-encoding" in self.headers)
                or isinstance(self.stream, http.ByteStream)  # Its constructor is reading it.
            ):
                return chunks
            return guard(self, chunks, idle_timeout)

        return Patch(http.Response, name, method)

    return [
        *(patch(name, guarded) for name in ("iter_bytes", "iter_raw")),
        *(patch(name, aguarded) for name in ("aiter_bytes", "aiter_raw")),
    ]
