"""A backend that streams a model's tool loop to a browser, with Stop, retries and a memory.

    pip install . fastapi httpx jiter tenacity uvicorn
    uvicorn --app-dir examples fastapi_chat:app

Open http://127.0.0.1:8000. It asks `sse-events serve`, unless you set UPSTREAM (a base URL), MODEL,
API_KEY and PROTOCOL: chat, responses, anthropic, gemini or interactions. It has no login, and keeps
every conversation in memory, so keep it local.
"""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import httpx
import jiter
import tenacity
from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from model_apis import APIS, Object

from sse_events.clients import ResponseError, aopen_stream, is_retryable
from sse_events.llm import Answer, AnswerError, AsyncAnswerStream, Delta, ToolCall, Usage

UPSTREAM = os.environ.get("UPSTREAM", "http://127.0.0.1:8080/v1")
MODEL, API_KEY = os.environ.get("MODEL", "example"), os.environ.get("API_KEY", "none")
IDLE_SECONDS = 120.0  # A model may think for a long time before it writes anything.
MAX_TURNS, MAX_ATTEMPTS = 8, 3
BACKOFF = tenacity.wait_random_exponential(0.5)
FORECASTS = {"Paris": "Sunny and warm.", "Oslo": "Cold, with snow."}

api = APIS[os.environ.get("PROTOCOL", "chat")](MODEL, API_KEY)
client = httpx.AsyncClient(base_url=UPSTREAM, headers=api.headers, timeout=300)
log = logging.getLogger("uvicorn.error")
Events = AsyncGenerator[ServerSentEvent, None]


@dataclass
class Conversation:
    history: list[Object] = field(default_factory=list)
    # After Stop, the next question may come before the last reply has been put in the history.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


conversations: defaultdict[str, Conversation] = defaultdict(Conversation)


async def reply(history: list[Object], question: str) -> Events:
    """Let the model call tools until it has answered, and add all of that to `history`."""
    start, usage = len(history), Usage()
    history.append(api.question(question))
    try:
        for _ in range(MAX_TURNS):
            async for attempt in attempts():
                yield event("start")  # The page discards what it has shown of a failed attempt.
                with attempt:
                    async with ask(history) as stream:
                        try:
                            async for delta in stream:
                                yield show(delta, stream)
                            answer = await stream.answer()
                        finally:
                            usage += stream.partial.usage  # An attempt that fails costs too.
            history += answer.history
            history += answer.results({call.id: run_tool(call) for call in answer.calls})
            yield event("answer", text=answer.text + answer.refusal, sources=sources(answer))
            if not answer.calls and answer.finish_reason != "pause":
                break
        yield event("done", finish_reason=answer.finish_reason, usage=usage._asdict())
    except (AnswerError, ResponseError, httpx.RequestError) as error:
        log.warning("no answer: %r", error)
        del history[start:]  # The user may ask the same question again.
        yield event("failed", retryable=is_retryable(error))
    finally:
        log.info("to bill: %s", usage)


def attempts() -> tenacity.AsyncRetrying:
    def pause(state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        return min(getattr(error, "retry_after", None) or BACKOFF(state), 60)

    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_retryable),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
        wait=pause,
        reraise=True,
    )


@asynccontextmanager
async def ask(history: list[Object]) -> AsyncIterator[AsyncAnswerStream]:
    async with (
        client.stream("POST", api.path, json=api.body(history)) as response,
        AsyncAnswerStream(await aopen_stream(response), idle_timeout=IDLE_SECONDS) as stream,
    ):
        try:
            yield stream
        except (asyncio.CancelledError, GeneratorExit):  # The user pressed Stop, or left.
            history += stream.partial.history
            raise


def show(delta: Delta, stream: AsyncAnswerStream) -> ServerSentEvent:
    if delta.kind != "arguments":
        return event(delta.kind, text=delta.text)
    call = stream.calls[delta.call]
    try:  # Each of these has all the arguments so far. For long ones, send a few a second.
        arguments = jiter.from_json(call.arguments.encode(), partial_mode="trailing-strings")
    except ValueError:
        arguments = None
    return event("call", id=call.id, name=call.name, arguments=arguments)


def sources(answer: Answer) -> dict[str, str]:
    """Titles by URL. A link of any other scheme could run a script in the page."""
    return {
        url: title or url
        for url, title, *_ in answer.citations
        if url and url.startswith(("https://", "http://"))
    }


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


async def closing_reply(conversation: str, question: str) -> AsyncIterator[Events]:
    """When a slow browser leaves, FastAPI closes a route's dependencies but not its generator."""
    known = conversations[conversation]
    async with known.lock, aclosing(reply(known.history, question)) as events:
        yield events


app = FastAPI(lifespan=lifespan)


# EventSourceResponse pings the browser after 15 quiet seconds.
@app.get("/chat", response_class=EventSourceResponse)
async def chat(events: Annotated[Events, Depends(closing_reply)]) -> Events:
    async for each in events:
        yield each


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_suffix(".html"))
