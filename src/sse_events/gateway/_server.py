"""Listens until a signal comes, then lets the requests in flight end."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from aiohttp import ClientSession, web
from yarl import URL

from ._call import Call
from ._headers import MAX_HEADER_BYTES
from ._log import server_logger
from ._settings import Settings, StartError
from ._upstream import open_session

if sys.platform != "win32":
    import resource

    import uvloop

BACKLOG = 4096
# After the grace period, how long a client has to read its failure.
LAST_WORDS_SECONDS = 1


class _Calls:
    """The requests in flight."""

    def __init__(self, session: ClientSession, settings: Settings) -> None:
        self._session, self._settings = session, settings
        self._open: dict[web.RequestHandler, Call] = {}  # By connection.
        self._draining = False
        self._wake = asyncio.Event()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._open[request.protocol] = call = Call(request, self._session, self._settings)
        if self._draining:  # Its connection was being accepted as the listener closed.
            call.close_afterwards()
        try:
            return await call.run()
        finally:
            del self._open[request.protocol]
            if not self._open:
                self.hurry()

    def hurry(self) -> None:
        """End the present wait of `drain`."""
        self._wake.set()

    async def drain(self, connections: list[web.RequestHandler]) -> None:
        self._draining = True
        # A load balancer goes on sending requests here for as long as it has a connection.
        for connection in connections:
            if call := self._open.get(connection):
                call.close_afterwards()
            else:
                connection.force_close()
        await self._wait(self._settings.grace_period)
        for end in Call.interrupt, Call.abandon:
            for call in self._open.values():
                end(call)
            await self._wait(LAST_WORDS_SECONDS)

    async def _wait(self, seconds: float) -> None:
        self._wake.clear()
        if self._open:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), seconds)


async def _serve(settings: Settings, note: Callable[[str], None]) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    async with open_session() as session:
        calls = _Calls(session, settings)

        def on_signal() -> None:
            stop.set()
            calls.hurry()  # Of no effect until the second signal.

        for number in signal.SIGINT, signal.SIGTERM:
            if sys.platform == "win32":
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(on_signal))
            else:
                loop.add_signal_handler(number, on_signal)

        server = web.Server(
            calls.handle,
            handler_cancellation=True,
            auto_decompress=False,
            max_field_size=MAX_HEADER_BYTES,
            access_log=None,
            logger=server_logger(),
        )
        try:
            listener = await loop.create_server(
                server, settings.host, settings.port, backlog=BACKLOG
            )
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not a host name"
            raise StartError(
                f"cannot listen on {settings.host}, port {settings.port}: {cause or error}"
            ) from None
        host, port, *_ = listener.sockets[0].getsockname()
        url = URL.build(scheme="http", host=host, port=port, path="/v1")
        note(f"listening on {url} for the {settings.protocol} upstream {settings.upstream}")

        await stop.wait()
        listener.close()
        note(f"stopping: open requests have {settings.grace_period:g} s to finish")
        await calls.drain(server.connections)
        server.pre_shutdown()
        await server.shutdown(LAST_WORDS_SECONDS)


def serve(settings: Settings, note: Callable[[str], None]) -> None:
    """Run the gateway until SIGTERM or SIGINT. `note` gets the lines that are for a person."""
    if sys.platform == "win32":
        asyncio.run(_serve(settings, note))
    else:
        # A stream takes two sockets, and the usual soft limit is 1,024 or less.
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        uvloop.run(_serve(settings, note))
