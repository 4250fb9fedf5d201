"""The live race for libraries that the extra [bench] leaves out: LangChain, google-genai and MCP.

Run `python benchmarks/live_libraries.py`, with the extra [real] installed.
"""

import json
import os
from contextlib import asynccontextmanager
from dataclasses import replace

from sse_events import encode
from sse_events.bench import _live
from sse_events.bench._live_race import LiveContender
from sse_events.bench._live_readers import ahttpx2, http_client
from sse_events.bench._llm_workloads import built_in
from sse_events.bench._report import report
from sse_events.bench._workloads import tokens
from sse_events.testing._answer import Part
from sse_events.testing._google import Gemini

for prefix in "LANGSMITH", "LANGCHAIN":  # Tracing would send the streams elsewhere.
    os.environ[f"{prefix}_TRACING"] = os.environ[f"{prefix}_TRACING_V2"] = "false"

STREAMS = 25  # With more, these may fall behind on one core, and then read in bulk.
REQUEST_ID = 1  # Of an MCP session's first request, which is also its progress token.


@asynccontextmanager
async def langchain_model(server):
    from langchain_openai import ChatOpenAI

    async with ahttpx2(server) as http:
        yield ChatOpenAI(model="m", api_key="-", base_url=server.url, http_async_client=http)


async def langchain(model):
    return "".join([chunk.content async for chunk in model.astream("Hello")])


@asynccontextmanager
async def genai_client(server):
    from google.genai import Client

    async with http_client("httpx", "AsyncClient", server) as http:
        trust = {"verify": server.tls, "ssl": server.tls}  # Or it loads the system's certificates.
        options = {"client_args": {"verify": server.tls}, "async_client_args": trust}
        options |= {"base_url": server.url, "httpx_async_client": http}
        yield Client(api_key="-", http_options=options)


async def genai(client):
    stream = await client.aio.models.generate_content_stream(model="m", contents="Hello")
    return "".join([chunk.text or "" async for chunk in stream])


def genai_chunks(count):
    answer = Gemini([Part("text", list(tokens(count)), "")], "example-model", 0, 20, count)
    return [*map(answer.frame, answer.events())]


async def mcp(http):
    """One call of a tool, which reports its progress a token at a time."""
    from mcp import ClientSession, types
    from mcp.client.streamable_http import streamable_http_client

    messages = []

    async def on_progress(done, total, message):
        messages.append(message)

    async with (
        streamable_http_client(str(http.base_url), http_client=http) as streams,
        ClientSession(*streams) as session,
    ):
        request = types.CallToolRequest(params=types.CallToolRequestParams(name="work"))
        await session.send_request(request, types.CallToolResult, progress_callback=on_progress)
    return "".join(messages)


def mcp_chunks(count):
    messages = [
        {
            "method": "notifications/progress",
            "params": {"progressToken": REQUEST_ID, "progress": number, "message": token},
        }
        for number, token in enumerate(tokens(count))
    ]
    messages.append({"id": REQUEST_ID, "result": {"content": [], "resultType": "complete"}})
    return [encode(json.dumps({"jsonrpc": "2.0", **each}), event="message") for each in messages]


def races():
    for pace, deltas in _live.paces().items():
        chat, text = built_in("chat", "text", deltas), "".join(tokens(deltas))
        for name, chunks, plain in (
            ("LangChain", chat.chunks, LiveContender(langchain_model, langchain, chat.text)),
            ("google-genai", genai_chunks(deltas), LiveContender(genai_client, genai, text)),
            ("MCP client", mcp_chunks(deltas), LiveContender(ahttpx2, mcp, text)),
        ):
            contenders = {
                _live.PLAIN: plain,
                _live.INSTALL: plain._replace(setting=_live.installed),
            }
            race = _live.make_race(name, pace, chunks, contenders)
            yield replace(race, streams=min(race.streams, STREAMS))


PACKAGES = ["langchain-openai", "google-genai", "mcp"]
SUITE = replace(_live.SUITE, name="live-libraries", races=races, packages=PACKAGES)

if __name__ == "__main__":
    report([SUITE], None, print)
