"""Everything that asks the judge. Each takes chunks and how they stop, and gives its verdict."""

import asyncio
from collections import deque
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from io import BytesIO, StringIO, TextIOWrapper
from unittest.mock import patch

import httpx

from sse_events import IncompleteStreamError, Stream
from sse_events._streams import _idle
from sse_events.cli import main
from sse_events.clients import install, uninstall
from sse_events.llm import (
    AnswerError,
    AnswerStream,
    ChatToResponses,
    Passthrough,
    Reason,
    ResponsesToChat,
    pump,
)
from sse_events.llm._watcher import Watcher
from tests.gateway.process import Gateway
from tests.gateway.upstream import Upstream

WHOLE = "whole"
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:streamGenerateContent",
    "interactions": "/v1beta/interactions",
}
CONVERTERS = {"chat": ChatToResponses, "responses": ResponsesToChat}
LIMIT = 2_000_000  # Above any frame of a recording.


def _answer(chunks, cause):
    def source():
        yield from chunks
        if cause:
            raise _idle.StalledError if cause is Reason.TIMEOUT else ConnectionResetError

    with patch.object(_idle._Watchdog, "add"), suppress(ConnectionResetError):
        try:
            AnswerStream(Stream(source(), max_frame_bytes=LIMIT)).answer()
        except AnswerError as error:
            return error.reason
        return WHOLE
    return Reason.BROKEN


def _watched(watcher, chunks, cause):
    for chunk in chunks:
        watcher.feed(chunk)
    failure = watcher.end(cause)
    return failure.reason if failure else WHOLE


def _relayed(relay, chunks, cause):
    for chunk in chunks:
        relay.feed(chunk)
    relay.fail(cause) if cause else relay.finish()
    return WHOLE if relay.outcome.status == 200 else relay.outcome.reason


def verdicts(protocol, chunks, cause=None):
    """The verdicts of those that read an answer, and those of the relays."""
    path = PATHS[protocol]
    relays = [Passthrough(path=path, max_frame_bytes=LIMIT)]
    if protocol in CONVERTERS:
        relays.append(CONVERTERS[protocol](max_frame_bytes=LIMIT))
    readers = {_answer(chunks, cause), _watched(Watcher(path, LIMIT), chunks, cause)}
    return readers, {_relayed(relay, chunks, cause) for relay in relays}


def verdict(protocol, *chunks, cause=None):
    """The one verdict, which all must share."""
    [only] = set.union(*verdicts(protocol, chunks, cause))
    return only


OTHERS = "guard", "pump", "gateway", "command"


@contextmanager
def over_http():
    """Gives a function that asks the rest whether a body is a whole answer, on real sockets."""
    with Upstream() as upstream, Gateway(upstream.url) as gateway, httpx.Client() as client:

        def ask(protocol, chunks):
            upstream.plays(lambda turn: turn.stream(*filter(None, chunks)))
            path = f"/v1/unconverted{PATHS[protocol]}"
            url = upstream.url.removesuffix("/v1") + path
            client.post(f"http://127.0.0.1:{gateway.port}{path}", json={})
            with redirect_stdout(TextIOWrapper(BytesIO())), redirect_stderr(StringIO()):
                status = main(["inspect", "--stats", url, "-d", "{}"])
            return {
                "guard": _is_let_through(client, url),
                "pump": asyncio.run(_pumped(Passthrough(path=path), chunks)) == 200,
                "gateway": gateway.ended()[0] == 200,
                "command": status == 0,
            }

        yield ask


def _is_let_through(client, url):
    install("httpx")
    try:
        with client.stream("POST", url) as response:
            deque(response.iter_bytes(), maxlen=0)
    except IncompleteStreamError:
        return False
    finally:
        uninstall()
    return True


async def _pumped(relay, chunks):
    async def source():
        for chunk in chunks:
            yield chunk

    async for _ in pump(relay, source()):
        pass
    return relay.outcome.status
