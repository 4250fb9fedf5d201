"""Over real sockets, with every client."""

import anyio
import pytest

from sse_events import Stream
from sse_events.llm import AnswerError, AnswerStream, AsyncAnswerStream
from tests.clients.drivers import each_client, each_client_but, opener
from tests.clients.server import HANG, Reply, Server
from tests.llm.wire import DONE, chunk, lifecycle, sse, text_delta
from tests.twins import settle


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Server() as server:
        yield server


def run(kind, main):
    anyio.run(main, backend="trio" if "trio" in kind else "asyncio")


async def ask(open, url):
    stream = await open(url)
    reader = AnswerStream if isinstance(stream, Stream) else AsyncAnswerStream
    return await settle(reader(stream).answer())


@each_client_but("urllib")
@pytest.mark.parametrize(
    "body",
    [sse(chunk("stop", content="Hi"), DONE), sse(text_delta("Hi"), lifecycle("completed"))],
    ids=["chat", "responses"],
)
def test_the_connection_is_used_again_after_the_terminal(kind, body, server, monkeypatch):
    monkeypatch.setattr("sse_events.clients._open.DRAIN_SECONDS", 15)  # For a loaded machine.

    async def main():
        async with opener(kind) as open:
            for _ in range(2):
                assert (await ask(open, server.script(Reply([body, 0.02])))).text == "Hi"

    run(kind, main)
    assert len(set(server.peers)) == 1


@pytest.mark.slow
@each_client
def test_neither_a_terminal_nor_a_failure_waits_for_a_body_that_never_ends(kind, server):
    async def main():
        async with opener(kind) as open:
            whole = Reply([sse(chunk("stop", content="Hi"), DONE), HANG])
            assert (await ask(open, server.script(whole))).text == "Hi"
            with pytest.raises(AnswerError, match="malformed"):
                await ask(open, server.script(Reply([sse(chunk(content="Hi"), "{"), HANG])))
            # The pool has one connection, so this shows that the last was given up.
            assert (await ask(open, server.script(whole))).text == "Hi"

    run(kind, main)


@pytest.mark.parametrize("kind", ["httpx asyncio", "httpx trio", "aiohttp"])
def test_cancelling_a_read_closes_the_stream(kind, server):
    async def main():
        async with opener(kind) as open:
            inner = await open(server.script(Reply([sse(chunk(content="Hi")), HANG])))
            stream = AsyncAnswerStream(inner)
            with anyio.CancelScope() as scope:
                async for _ in stream:
                    scope.cancel()
            assert (scope.cancelled_caught, inner.closed) == (True, True)
            with pytest.raises(AnswerError, match="cancelled"):
                await stream.answer()

    run(kind, main)
