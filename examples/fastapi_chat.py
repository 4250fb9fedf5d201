"""A backend that streams a model's tool loop to a browser.

    pip install . fastapi httpx jiter uvicorn
    uvicorn --app-dir examples fastapi_chat:app

Open http://127.0.0.1:8000. It asks examples/server.py, unless you set UPSTREAM (a base URL), MODEL,
API_KEY and PROTOCOL: chat, responses, anthropic or gemini. It has no login, so keep it local.
"""

import logging
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Annotated

import httpx
import jiter
from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from model_apis import APIS

from sse_events.clients import ResponseError, aopen_stream
from sse_events.llm import AnswerError, AsyncAnswerStream, Delta, ToolCall, Usage

UPSTREAM = os.environ.get("UPSTREAM", "http://127.0.0.1:8080/v1")
MODEL, API_KEY = os.environ.get("MODEL", "example"), os.environ.get("API_KEY", "none")
IDLE_SECONDS = 120.0  # A model may think for a long time before it writes anything.
MAX_TURNS = 8
FORECASTS = {"Paris": "Sunny and warm.", "Oslo": "Cold, with snow."}

api = APIS[os.environ.get("PROTOCOL", "chat")](MODEL, API_KEY)
client = httpx.AsyncClient(base_url=UPSTREAM, headers=api.headers, timeout=300)
log = logging.getLogger("uvicorn.error")
Events = AsyncGenerator[ServerSentEvent, None]


async def tool_loop(question: str) -> Events:
    history, usage = [api.question(question)], Usage()
    try:
        for _ in range(MAX_TURNS):
            async with client.stream("POST", api.path, json=api.body(history)) as response:
                stream = AsyncAnswerStream(await aopen_stream(response), idle_timeout=IDLE_SECONDS)
                try:
                    async for delta in stream:
                        yield show(delta, stream)
                finally:
                    usage += stream.partial.usage  # Also if the answer fails or the browser leaves.
                    await stream.aclose()
            answer = await stream.answer()
            if not answer.calls and answer.finish_reason != "pause":
                break
            history += answer.history + api.results(answer, list(map(run_tool, answer.calls)))
        yield event("done", finish_reason=answer.finish_reason, usage=usage._asdict())
    except (AnswerError, ResponseError, httpx.RequestError) as error:
        log.warning("no answer: %r", error)
        yield event("failed", retryable=getattr(error, "retryable", True))
    finally:
        log.info("to bill: %s", usage)


def show(delta: Delta, stream: AsyncAnswerStream) -> ServerSentEvent:
    if delta.kind != "arguments":
        return event(delta.kind, text=delta.text)
    call = stream.calls[delta.call]
    try:  # Each of these has all the arguments so far. For long ones, send a few a second.
        arguments = jiter.from_json(call.arguments.encode(), partial_mode="trailing-strings")
    except ValueError:
        arguments = None
    return event("call", id=call.id, name=call.name, arguments=arguments)


def event(kind: str, /, **fields: object) -> ServerSentEvent:
    return ServerSentEvent(event=kind, data=fields)


def run_tool(call: ToolCall) -> str:
    """A model's mistake goes back to it as the result, so that it can try again."""
    if call.name != "get_weather":
        return f"There is no tool named {call.name}."
    try:
        return FORECASTS.get(call.json()["city"], "There is no forecast for that city.")
    except (ValueError, KeyError, TypeError):
        return 'The arguments must be like {"city": "Paris"}.'


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with client:
        yield


async def closing_tool_loop(question: str) -> AsyncIterator[Events]:
    """When a slow browser leaves, FastAPI closes a route's dependencies but not its generator."""
    async with aclosing(tool_loop(question)) as events:
        yield events


app = FastAPI(lifespan=lifespan)


# EventSourceResponse pings the browser after 15 quiet seconds.
@app.get("/chat", response_class=EventSourceResponse)
async def chat(events: Annotated[Events, Depends(closing_tool_loop)]) -> Events:
    async for each in events:
        yield each


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_suffix(".html"))
