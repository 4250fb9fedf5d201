"""Keeps a request off a pooled connection that the upstream is about to close.

Some servers, llama-server among them, offer keep-alive and then close just after each stream. A
POST that crosses that close is lost, and cannot be sent again, since it may have run. So the pool
puts a connection on trial for 0.25 s after a response, to learn whether the server closes it. A
request that draws a connection which is still on trial:

- waits for the trial to end, if nothing is known about the server yet;
- uses it at once, if the server keeps its connections;
- takes another, if the server closes them.
"""

import asyncio
from functools import partial
from typing import Any, NamedTuple

from aiohttp import ClientRequest, ClientResponse, TCPConnector
from aiohttp.connector import Connection

from ..._http import is_event_stream

TRIAL_SECONDS = 0.25
# Many servers close a connection that idles for 5 s, so the pool closes it first.
IDLE_SECONDS = 4
# After a close, this many connections in a row must pass their trial before one is used at once.
_TRIALS_AFTER_A_CLOSE = 100


class _Trial(NamedTuple):
    response: ClientResponse  # A short one frees its connection before its headers are set.
    ends: float
    timer: asyncio.TimerHandle

    @property
    def after_stream(self) -> bool:
        """Some servers close only after streams, so those are counted apart from the rest."""
        response, label = self.response, self.response.headers.get("Content-Type", "").lower()
        is_unlabelled = response.method == "POST" and response.ok and "json" not in label
        return is_unlabelled or is_event_stream(label)


class Pool(TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_SECONDS)
        self._event_loop = asyncio.get_running_loop()
        self._trials: dict[asyncio.Transport, _Trial] = {}
        # By `after_stream`: how many more trials must end with the connection still open.
        self._trials_needed: dict[bool, int] = {}

    async def connect(self, req: ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        while True:
            connection = await super().connect(req, *args, **kwargs)
            transport = connection.transport
            trial = self._trials.get(transport) if transport else None
            if transport is None or trial is None:
                break
            needed = self._trials_needed.get(trial.after_stream)
            if needed == 0:
                self._trials.pop(transport).timer.cancel()
                break
            if needed:
                self._event_loop.call_at(trial.ends, connection.release)
                continue
            try:
                await asyncio.sleep(trial.ends - self._event_loop.time())
                await asyncio.sleep(0.001)  # For a busy loop to see a close that has come.
            finally:
                connection.release()
        connection.add_callback(partial(self._on_release, connection, transport, req))
        return connection

    def _on_release(
        self,
        connection: Connection,
        transport: asyncio.Transport | None,
        request: ClientRequest,
    ) -> None:
        response, protocol = request.response, connection.protocol
        if transport is None or response is None or protocol is None:
            return
        if transport.is_closing():
            if response.status is None:  # The server closed it with a request on its way.
                self._trials_needed = dict.fromkeys(self._trials_needed, _TRIALS_AFTER_A_CLOSE)
        elif not (protocol.should_close or self._has_enough_trials()):
            ends = self._event_loop.time() + TRIAL_SECONDS
            timer = self._event_loop.call_at(ends, self._end_trial, transport)
            self._trials[transport] = _Trial(response, ends, timer)

    def _has_enough_trials(self) -> bool:
        """For a server that keeps its connections, one trial at a time is enough."""
        needed = self._trials_needed
        return bool(self._trials) and needed.get(True) == 0 and not needed.get(False)

    def _end_trial(self, transport: asyncio.Transport) -> None:
        trial = self._trials.pop(transport)
        if trial.response.status is not None:  # None means that we closed it, as its client left.
            kind, closed = trial.after_stream, transport.is_closing()
            needed = max(self._trials_needed.get(kind, 0) - 1, 0)
            self._trials_needed[kind] = _TRIALS_AFTER_A_CLOSE if closed else needed
