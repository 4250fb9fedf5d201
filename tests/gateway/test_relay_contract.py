"""`pump` and the gateway each drive a relay with their own timers. Both must keep these rules."""

import asyncio
import http.client
import json
import time
from contextlib import aclosing
from typing import NamedTuple

import aiohttp
import pytest

from sse_events import Assembler
from sse_events.llm import BrokenStreamError, Passthrough, pump, translate_request
from tests.gateway.conftest import HASTY, both_routes
from tests.gateway.process import CONVERTED, TRANSPARENT, ask
from tests.gateway.upstream import PATIENCE, Chat, chunk, whole

IDLE_TIMEOUT, KEEPALIVE = float(HASTY[1]), float(HASTY[3])
OPENING = Chat.opening + Chat.text("Hello")


class Result(NamedTuple):
    output: bytes
    outcome: tuple[int, str]
    is_cut: bool  # Whether the client's connection broke, rather than its body ending.

    @property
    def events(self):
        return [frame.event for frame in Assembler().feed(self.output)]


def by_gateway(gateway, path, body, on_output):
    output, is_cut = b"", False
    with gateway.open("POST", path, body) as response:
        try:
            while part := response.read1(2**20):
                if on_output(output := output + part) == "leave":
                    break
        except http.client.IncompleteRead:
            is_cut = True
    return Result(output, gateway.ended(), is_cut)


async def by_pump(upstream, path, body, on_output):
    relay = (
        translate_request(body, to="chat").relay() if path == CONVERTED else Passthrough(path=path)
    )
    output, is_cut = b"", False
    async with aiohttp.request("POST", upstream.url) as response:
        chunks = response.content.iter_any()
        parts = pump(relay, chunks, keepalive=KEEPALIVE, idle_timeout=IDLE_TIMEOUT)
        try:
            async with aclosing(parts):
                async for part in parts:
                    if on_output(output := output + part) == "leave":
                        break
        except BrokenStreamError:
            is_cut = True
    return Result(output, relay.outcome, is_cut)


@pytest.fixture(params=["pump", "gateway"])
def drive(request, upstream, gateway_with):
    """Relays what `script` sends. `on_output` is the client, and sees all of the output so far."""

    def drive(path, script, on_output=lambda _: None, **fields):
        upstream.plays(script)
        if request.param == "pump":
            return asyncio.run(by_pump(upstream, path, ask(path, **fields), on_output))
        return by_gateway(gateway_with(*HASTY), path, ask(path, **fields), on_output)

    return drive


def last_error(result):
    return json.loads(Assembler().feed(result.output)[-1].data)["response"]["error"]["message"]


@both_routes
def test_output_goes_out_as_it_comes_and_the_end_is_clean(drive, upstream, path):
    def script(turn):
        turn.start(OPENING)
        upstream.wait_for(True)
        turn.send(Chat.ending(), b"")

    result = drive(path, script, lambda output: upstream.notes.put(b"Hello" in output))
    assert (result.outcome, result.is_cut) == ((200, "completed"), False)
    if path == CONVERTED:
        assert result.events[-1] == "response.completed"
    else:
        assert result.output == whole(Chat)


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 40_000, 300_000])
def test_keepalives_of_any_size_fill_a_silence_and_do_not_put_off_the_timeout(drive, size):
    result = drive(CONVERTED, lambda turn: (turn.start(), turn.hold()), instructions="x" * size)
    assert result.events.count("response.in_progress") >= 3
    assert (result.outcome, result.is_cut) == ((504, "timeout"), False)
    assert last_error(result) == "The upstream was silent for too long."


def beating(*first, beat=b": busy\n\n", last=b""):
    """A script that sends heartbeats for a little over the idle timeout, or with no `last`, on."""

    def script(turn):
        turn.start(*first)
        for _ in range(25 if last else PATIENCE * 50):
            time.sleep(IDLE_TIMEOUT / 20)
            turn.send(beat)
        turn.send(last, b"")

    return script


@pytest.mark.slow
@both_routes
@pytest.mark.parametrize("first", [[], [OPENING]], ids=["before-the-answer", "inside-it"])
def test_heartbeats_do_not_put_off_the_timeout(drive, path, first):
    result = drive(path, beating(*first))
    assert (result.outcome, result.is_cut) == ((504, "timeout"), path == TRANSPARENT)
    assert path == TRANSPARENT or result.events.count("response.in_progress") >= 3


@pytest.mark.slow
@both_routes
def test_text_puts_off_the_timeout(drive, path):
    result = drive(path, beating(OPENING, beat=Chat.text("more"), last=Chat.ending()))
    assert result.outcome == (200, "completed")


@pytest.mark.slow
@both_routes
def test_a_stall_after_a_whole_answer_is_no_failure(drive, path):
    result = drive(path, beating(OPENING + chunk("stop")))
    assert (result.outcome, result.is_cut) == ((200, "completed"), False)
    assert path == TRANSPARENT or result.events[-1] == "response.completed"


def test_a_silent_passthrough_gets_no_keepalive_and_is_cut(drive):
    result = drive(TRANSPARENT, lambda turn: (turn.start(OPENING), turn.hold()))
    assert result == (OPENING, (504, "timeout"), True)


@both_routes
def test_a_break_is_reported_in_the_stream_or_else_cuts_it(drive, upstream, path):
    def script(turn):
        turn.start(OPENING)
        upstream.wait_for(True)
        turn.hang_up()

    result = drive(path, script, lambda output: upstream.notes.put(b"Hello" in output))
    assert (result.outcome, result.is_cut) == ((502, "broken"), path == TRANSPARENT)
    if path == CONVERTED:
        assert last_error(result) == "The connection to the upstream broke."


@both_routes
def test_a_body_that_ends_early_is_truncated_and_not_cut(drive, path):
    result = drive(path, lambda turn: turn.stream(OPENING))
    assert (result.outcome, result.is_cut) == ((502, "truncated"), False)


def test_a_body_that_stays_open_after_its_last_event_still_succeeds(drive, upstream):
    result = drive(CONVERTED, lambda turn: (turn.start(whole(Chat)), turn.hold()))
    assert (result.outcome, result.is_cut) == ((200, "completed"), False)
    assert result.events[-1] == "response.completed"
    upstream.wait_for("closed")


@both_routes
@pytest.mark.parametrize(
    ("sent", "outcome"),
    [(OPENING, (499, "cancelled")), (whole(Chat), (200, "completed"))],
    ids=["in-the-middle", "after-the-last-event"],
)
def test_a_client_that_leaves_closes_the_upstream(drive, upstream, path, sent, outcome):
    result = drive(
        path,
        lambda turn: (turn.start(sent), turn.hold()),
        lambda output: b"Hello" in output and "leave",
    )
    assert result.outcome == outcome
    upstream.wait_for("closed")
