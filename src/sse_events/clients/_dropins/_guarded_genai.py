"""Guards google-genai off httpx. It prefers aiohttp, and uses requests for some credentials."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from .._responses import is_a
from ._callers import Caller
from ._guarded import Claim, aread, has_event_stream, new_guard, read
from ._patch import Patch, without_patch


def genai_patches(package: str, idle_timeout: float | None) -> list[Patch]:
    module = f"{package}._api_client"
    owner = import_module(module).HttpResponse
    own, own_async = (without_patch(vars(owner)[name]) for name in ("segments", "async_segments"))

    def segments(self: Any) -> Any:
        response = self.response_stream
        if is_a(response, "requests", "Response") and has_event_stream(response):
            caller = Caller(module, "requests.exceptions", response.request)
            claim = partial(new_guard, caller, response.url.partition("?")[0], idle_timeout)

            def stream(*args: Any, **kwargs: Any) -> Iterator[bytes]:
                del response.raw.stream
                return read(claim, response.raw.stream(*args, **kwargs), response.close)

            response.raw.stream = stream  # Above this, requests may give text in place of bytes.
        return own(self)

    def async_segments(self: Any) -> Any:
        response = self.response_stream
        if is_a(response, "aiohttp", "ClientResponse") and has_event_stream(response):
            claim = partial(new_guard, Caller(module, "aiohttp"), response.url.path, idle_timeout)
            response.content = _GuardedContent(response.content, claim)
        return own_async(self)

    return [Patch(owner, "segments", segments), Patch(owner, "async_segments", async_segments)]


class _GuardedContent:
    """Stands in for the body of an aiohttp response. google-genai releases the response itself."""

    def __init__(self, content: Any, claim: Claim) -> None:
        self._content = content
        self._claim = claim
        self._lines: AsyncIterator[bytes] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    def iter_any(self) -> AsyncIterator[bytes]:
        return aread(self._claim, self._content.iter_any())

    async def readline(self, **options: Any) -> bytes:
        """How versions before 3 read it."""
        self._lines = self._lines or aread(self._claim, _lines(self._content, options))
        return await anext(self._lines, b"")


async def _lines(content: Any, options: dict[str, Any]) -> AsyncIterator[bytes]:
    while line := await content.readline(**options):
        yield line
