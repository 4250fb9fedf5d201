"""examples/fastapi_chat.py under uvicorn, between a real client and a scripted upstream."""

import gc
import json
import logging
import time
from types import SimpleNamespace

import httpx
import pytest

from sse_events.clients import open_stream
from sse_events.testing import FakeModel
from tests.gateway.upstream import PATIENCE, Upstream, flood
from tests.llm.answer.example import serve_example
from tests.llm.answer.protocols import Anthropic, Chat, each_protocol


class Backend:
    def __init__(self, module, upstream, browser):
        self.module, self.upstream, self.browser = module, upstream, browser

    def ask(self, protocol, script):
        self.module.api = self.module.APIS[protocol.name]("example", "key")
        self.upstream.plays(script)
        asked = {"conversation": "1", "question": "Weather?"}
        return self.browser.stream("GET", "/chat", params=asked)

    def events(self, protocol, script):
        with self.ask(protocol, script) as response:
            return [(each.type, json.loads(each.data)) for each in open_stream(response).events()]


@pytest.fixture(scope="module")
def _running():
    with (
        Upstream() as upstream,
        serve_example(upstream.url) as (module, url),
        httpx.Client(base_url=url, timeout=PATIENCE) as browser,
    ):
        yield Backend(module, upstream, browser)


@pytest.fixture
def backend(_running, caplog):
    caplog.set_level(logging.INFO, "uvicorn.error")
    _running.upstream.reset()
    _running.module.conversations.clear()
    return _running


def bill(caplog):
    deadline = time.monotonic() + PATIENCE
    while not (bills := [each.args for each in caplog.records if each.msg.startswith("to bill")]):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    [(usage,)] = bills
    return usage


def in_turns(*bodies):
    return lambda turn: turn.stream(bodies[len(turn.server.requests) - 1])


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini", "interactions"])
def test_a_tool_loop_survives_a_cut_and_totals_the_usage_of_its_turns(backend, api, monkeypatch):
    with FakeModel() as model:
        monkeypatch.setattr(backend.module.client, "base_url", f"{model.url}/v1")
        model.reply(calls=[("get_weather", {"city": "Paris"})], usage=(7, 5))
        model.reply("It is cold", fault="cut", after=1, usage=(0, 0))
        model.reply("Warm.", usage=(7, 5))
        *events, (_, done) = backend.events(SimpleNamespace(name=api), None)
    calls = [data for kind, data in events if kind == "call"]
    assert (calls[-1]["name"], calls[-1]["arguments"]) == ("get_weather", {"city": "Paris"})
    shown = [data.get("text", kind).strip() for kind, data in events if kind != "call"]
    assert shown == ["start", "", "start", "It", "start", "Warm.", "Warm."]
    assert (done["usage"]["input_tokens"], done["usage"]["output_tokens"]) == (14, 10)
    _, cut, again = (request.body for request in model.requests)
    assert (cut == again, b"Sunny and warm." in again) == (True, True)


def test_a_paused_turn_goes_on(backend):
    start = Anthropic.opening + Anthropic.text("One.")
    script = in_turns(start + Anthropic.ending(reason="pause_turn"), start + Anthropic.ending())
    assert [kind for kind, _ in backend.events(Anthropic, script)].count("answer") == 2
    messages = json.loads(backend.upstream.requests[1].body)["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant"]


@each_protocol
def test_a_stall_is_timed_out_and_meanwhile_the_browser_is_pinged(backend, protocol, monkeypatch):
    monkeypatch.setattr(backend.module, "IDLE_SECONDS", 0.3)
    monkeypatch.setattr(backend.module, "MAX_ATTEMPTS", 1)
    monkeypatch.setattr("fastapi.routing._PING_INTERVAL", 0.02)

    def stall(turn):
        turn.start(protocol.opening + protocol.text("Hi"))
        while True:  # Until the backend hangs up.
            turn.send(protocol.heartbeats)
            time.sleep(0.02)

    with backend.ask(protocol, stall) as response:
        frames = list(open_stream(response))
    assert [(frame.event, json.loads(frame.data)) for frame in frames if frame.data] == [
        ("start", {}),
        ("text", {"text": "Hi"}),
        ("failed", {"retryable": True}),
    ]
    assert any(frame.raw.startswith(b": ping") for frame in frames)


@each_protocol
def test_a_browser_that_leaves_closes_the_upstream_and_is_billed(backend, protocol, caplog):
    def start(turn):
        turn.start(protocol.opening + protocol.text("Hi"))
        turn.hold()

    with backend.ask(protocol, start) as response:
        assert any(each.type == "text" for each in open_stream(response).events())
    backend.upstream.wait_for("closed")
    assert bill(caplog).input_tokens == (7 if protocol.name in ("anthropic", "gemini") else None)
    _, turn = backend.module.conversations["1"].history
    assert '"Hi"' in json.dumps(turn)


@pytest.mark.slow
def test_a_browser_that_had_stopped_reading_closes_the_upstream_without_the_collector(backend):
    gc.disable()
    try:
        with backend.ask(Chat, flood):
            backend.upstream.wait_for("holding")
        backend.upstream.wait_for("closed")
    finally:
        gc.enable()


@pytest.mark.parametrize(("status", "retryable"), [(401, False), (503, True)])
def test_only_an_error_that_may_pass_is_tried_again(backend, status, retryable):
    events = backend.events(Chat, lambda turn: turn.reply(status=status))
    assert events == [
        *[("start", {})] * (3 if retryable else 1),
        ("failed", {"retryable": retryable}),
    ]
    assert backend.module.conversations["1"].history == []


def test_it_serves_its_page(backend):
    assert "new EventSource(" in backend.browser.get("/").text
