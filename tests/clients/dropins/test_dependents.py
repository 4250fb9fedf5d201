"""Libraries that reach a host by themselves, under `install`, over loopback."""

import socket
import threading

import httpx
import mcp
import pytest
import uvicorn
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

from sse_events.clients import install, uninstall
from sse_events.testing import FakeModel
from tests.twins import collect, on_loop

TRANSPORTS = {"/mcp": streamable_http_client, "/sse": sse_client}


@pytest.fixture(params=TRANSPORTS)
def connect(request):
    """Makes clients of the MCP SDK's own server, over one of its two transports that use SSE."""
    tools = MCPServer("letters", log_level="CRITICAL")

    @tools.tool(structured_output=False)
    async def letters(count: int, context: Context) -> str:
        await context.report_progress(1, 2)  # Without a notification, the answer is plain JSON.
        return "x" * count

    app = tools.sse_app() if request.param == "/sse" else tools.streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{request.param}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        yield lambda **options: mcp.Client(TRANSPORTS[request.param](url, **options))
        server.should_exit = True
        thread.join(20)


async def call(client, count):
    progress = []

    async def note(done, total, message):
        progress.append(done)

    async with client:
        result = await client.call_tool("letters", {"count": count}, progress_callback=note)
    return progress, result.content[0].text


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_mcp_gets_progress_and_a_tool_result_of_17_mb(kind, connect, parsed):
    install()
    assert await call(connect(), 5) == ([1], "xxxxx")
    progress, text = await call(connect(max_sse_event_size=None), 17_000_000)
    assert (progress, len(text), text.strip("x")) == ([1], 17_000_000, "")
    assert sum(parsed) > 17_000_000


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_mcp_keeps_its_own_limit(kind, connect):
    for change in uninstall, install:
        change("httpx2")
        with pytest.raises(ExceptionGroup) as raised:
            await call(connect(max_sse_event_size=10_000), 20_000)
        assert raised.group_contains(Exception, match="exceeded the 10000 byte limit")


@pytest.fixture
def twice():
    """A model's URL, and the stream that it answers two requests with."""
    with FakeModel() as model:
        model.reply("Looking …", calls=[("weather", {"city": "Paris"})])
        body = httpx.post(f"{model.url}/chat/completions", json={"stream": True}).content
        for _ in range(2):
            model.replay(body)
        yield model.url, body


@pytest.mark.real  # The extra [test] lacks LangChain, which has no free-threaded wheels.
@pytest.mark.parametrize("kind", ["sync", "asyncio"])
@on_loop
async def test_langchain_streams_the_same_messages(kind, twice, parsed, monkeypatch):
    from langchain_openai import ChatOpenAI

    for prefix in "LANGSMITH", "LANGCHAIN":  # Tracing would send the test's messages elsewhere.
        monkeypatch.setenv(f"{prefix}_TRACING", "false")
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    url, body = twice
    model = ChatOpenAI(model="m", api_key="k", base_url=url)

    async def answer():
        chunks = await collect(model.stream("Hi") if kind == "sync" else model.astream("Hi"))
        return [chunk.model_dump(exclude={"id"}) for chunk in chunks], sum(chunks[1:], chunks[0])

    with model.root_client:
        async with model.root_async_client:
            expected, _ = await answer()
            install()
            chunks, message = await answer()
    assert chunks == expected
    assert (message.content, message.tool_calls[0]["args"]) == ("Looking …", {"city": "Paris"})
    assert 0 < sum(parsed) <= len(body)  # The compiled loop takes the rest.
