"""The manual's recipe for saving your place, through cuts and crashes."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from functools import partial
from itertools import count
from types import SimpleNamespace

import httpx
import pytest

from sse_events import encode
from sse_events.clients import _attempts
from tests.clients.server import SSE
from tests.manual import ROOT, blocks

APPEND, REACH = "store.waiting.append(event.data)", "store.reach(event.last_event_id)"
WORDS = list("abcdefg")
FEEDS = {
    "every event has an id": [encode(word, id=word) for word in WORDS],
    "some events have an id": [encode(word, id=word if word in "beg" else None) for word in WORDS],
    "ids have their own frames": [
        frame for word in WORDS for frame in [encode(word), *[encode(id=word)] * (word in "beg")]
    ],
}


class CrashError(Exception):
    pass


def load_recipe(feed, answer):
    source = blocks(ROOT / "docs/recipes.md")[0].text
    if feed == "ids have their own frames":  # As the page says.
        source = source.replace(APPEND, "?").replace(REACH, APPEND).replace("?\n", f"{REACH}\n")
    recipe = {"__name__": "recipe"}
    exec(source, recipe)
    client = partial(httpx.AsyncClient, transport=httpx.MockTransport(answer))
    recipe["httpx"] = SimpleNamespace(AsyncClient=client)
    recipe["sqlite3"] = SimpleNamespace(connect=lambda db: db)
    return SimpleNamespace(**recipe)


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("fault", [httpx.ReadError("cut"), CrashError()], ids=["cut", "crash"])
def test_each_event_is_stored_once_wherever_the_feed_stops(feed, fault, monkeypatch):
    monkeypatch.setattr(_attempts.Attempts, "_pause", lambda *_: 0)
    frames = FEEDS[feed]

    async def body(rest):
        for frame in rest:
            yield frame
            store.save()  # The second may be up at any point.
            if next(countdown) == 0:
                raise fault

    def answer(request):
        seen = f"id: {request.headers.get('Last-Event-ID')}\n".encode()
        rest = frames[next((n for n, frame in enumerate(frames, 1) if seen in frame), 0) :]
        return httpx.Response(200 if rest else 204, headers=SSE, content=body(rest))

    recipe = load_recipe(feed, answer)
    for stop in range(len(frames)):
        countdown = count(-stop)
        with closing(sqlite3.connect(":memory:")) as db:
            for _ in "the first run", "the restart":
                store = recipe.Store(db)
                with suppress(ExceptionGroup):
                    asyncio.run(recipe.consume("http://127.0.0.1/", store))
            assert [data for [data] in db.execute("SELECT data FROM events")] == WORDS
