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
_TRIALS_AFTER_A_CLOSE = 100


class _Trial(NamedTuple):
    response: ClientResponse  # A short one lets its connection go before its headers are set.
    ends: float
    timer: asyncio.TimerHandle

    @property
    def after_stream(self) -> bool:
        """Some servers close only after streams, so those are judged apart from the rest."""
        response, label = self.response, self.response.headers.get("Content-Type", "").lower()
        is_unlabelled = response.method == "POST" and response.ok and "json" not in label
        return is_unlabelled or "event-stream" in label


class Pool(TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_SECONDS)
        self._event_loop = asyncio.get_running_loop()
        self._trials: dict[asyncio.Transport, _Trial] = {}
        # How many more trials must pass before the upstream is trusted, by `after_stream`.
        self._trials_owed: dict[bool, int] = {}

    async def connect(self, req: ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        while True:
            connection = await super().connect(req, *args, **kwargs)
            transport = connection.transport
            trial = self._trials.get(transport) if transport else None
            if transport is None or trial is None:
                break
            owed = self._trials_owed.get(trial.after_stream)
            if owed == 0:
                self._trials.pop(transport).timer.cancel()
                break
            if owed:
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
            if response.status is None:  # It closed on a request, so any trust was misplaced.
                self._trials_owed = dict.fromkeys(self._trials_owed, _TRIALS_AFTER_A_CLOSE)
        elif not (protocol.should_close or self._has_enough_trials()):
            ends = self._event_loop.time() + TRIAL_SECONDS
            timer = self._event_loop.call_at(ends, self._judge, transport)
            self._trials[transport] = _Trial(response, ends, timer)

    def _has_enough_trials(self) -> bool:
        """Once the upstream is trusted, one trial at a time is enough, and costs less."""
        owed = self._trials_owed
        return bool(self._trials) and owed.get(True) == 0 and not owed.get(False)

    def _judge(self, transport: asyncio.Transport) -> None:
        trial = self._trials.pop(transport)
        if trial.response.status is not None:  # None means that we closed it, as its client left.
            kind, closed = trial.after_stream, transport.is_closing()
            owed = max(self._trials_owed.get(kind, 0) - 1, 0)
            self._trials_owed[kind] = _TRIALS_AFTER_A_CLOSE if closed else owed
