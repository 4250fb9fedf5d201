"""Keeps a request off a pooled connection that the upstream is about to close.

Some servers, llama-server among them, offer keep-alive and then close just after each stream. A
POST that crosses that close is lost, and cannot be sent again, since it may have run. So a
connection is on trial for a moment after each response, and the verdicts teach the pool:

- Before the first verdict, a request waits for it.
- If the upstream keeps its connections, one on trial is used at once.
- If it closes them, one on trial is passed over.
"""

import asyncio
from functools import partial
from typing import Any, NamedTuple

from aiohttp import ClientRequest, ClientResponse, TCPConnector
from aiohttp.connector import Connection

TRIAL_SECONDS = 0.25
# Many servers close a connection that idles for 5 s, so the pool lets go first.
IDLE_SECONDS = 4
# After a close, this many connections in a row must outlast their trials to win the trust back.
_DOUBT = 100


class _Trial(NamedTuple):
    response: ClientResponse  # A short one lets its connection go before its headers are set.
    ends: float
    timer: asyncio.TimerHandle

    @property
    def after_json(self) -> bool:
        """A server may close after streams alone, so each kind of response has its own verdicts."""
        return "json" in self.response.headers.get("Content-Type", "")


class Pool(TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_SECONDS)
        self._events = asyncio.get_running_loop()
        self._trials: dict[asyncio.Transport, _Trial] = {}
        self._doubt: dict[bool, int] = {}  # By `after_json`. It is 0 for a trusted upstream.

    async def connect(self, req: ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        while True:
            connection = await super().connect(req, *args, **kwargs)
            transport = connection.transport
            trial = self._trials.get(transport) if transport else None
            if transport is None or trial is None:
                break
            doubt = self._doubt.get(trial.after_json)
            if doubt == 0:
                self._trials.pop(transport).timer.cancel()
                break
            if doubt:
                self._events.call_at(trial.ends, connection.release)
                continue
            try:
                await asyncio.sleep(trial.ends - self._events.time())
                await asyncio.sleep(0.001)  # For a busy loop to see a close that has come.
            finally:
                connection.release()
        connection.add_callback(partial(self._on_release, connection, transport, req, trial))
        return connection

    def _on_release(
        self,
        connection: Connection,
        transport: asyncio.Transport | None,
        request: ClientRequest,
        cut_short: _Trial | None,
    ) -> None:
        response, protocol = request.response, connection.protocol
        if transport is None or response is None or protocol is None:
            return
        if transport.is_closing():
            if cut_short and response.status is None:  # The trust was misplaced.
                self._doubt[cut_short.after_json] = _DOUBT
        elif not protocol.should_close:
            ends = self._events.time() + TRIAL_SECONDS
            timer = self._events.call_at(ends, self._judge, transport)
            self._trials[transport] = _Trial(response, ends, timer)

    def _judge(self, transport: asyncio.Transport) -> None:
        trial = self._trials.pop(transport)
        if trial.response.status is not None:  # Or else we closed it, for a client that left.
            doubt = _DOUBT if transport.is_closing() else self._doubt.get(trial.after_json, 0) - 1
            self._doubt[trial.after_json] = max(doubt, 0)
