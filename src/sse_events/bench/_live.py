"""What a live application pays for each event: over TLS, a token at a time or all at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from ..clients import install, uninstall
from . import _live_readers as readers
from ._live_race import LiveContender, LiveRace, run
from ._llm_workloads import LlmWorkload, built_in
from ._race import Suite
from ._tls_server import chunked

STREAMS, RATE = 40, 40  # Streams at once, and events a second in each.
LIVE_DELTAS, AT_ONCE_DELTAS = 200, 500
SHORT_DELTAS = 80  # For the default run. The request is then a larger share, which is not sped up.
LIVE, AT_ONCE = "live", "at once"
PLAIN, INSTALL, ON_AIOHTTP, ON_PYQWEST = "plain SDK", "install()", "on aiohttp", "on pyqwest"
ANSWER, BARE = "AnswerStream, install()", "bare read"
PACKAGES = ["trustme", "openai", "anthropic", "httpx2"]


class Call(NamedTuple):
    protocol: str
    client: str  # Its SDK and class.
    read: Callable[[Any], Any]


HEADLINE_CALLS = {
    "async openai create()": Call("chat", "openai.AsyncOpenAI", readers.achat),
    "async openai stream()": Call("chat", "openai.AsyncOpenAI", readers.achat_helper),
    "async anthropic stream()": Call("anthropic", "anthropic.AsyncAnthropic", readers.amessages),
    "sync openai create()": Call("chat", "openai.OpenAI", readers.chat),
    "sync anthropic stream()": Call("anthropic", "anthropic.Anthropic", readers.messages),
}
CALLS = HEADLINE_CALLS | {
    "async Responses create()": Call("responses", "openai.AsyncOpenAI", readers.aresponses),
    "async Responses stream()": Call("responses", "openai.AsyncOpenAI", readers.aresponses_helper),
}


@contextmanager
def installed() -> Iterator[None]:
    install()
    try:
        yield
    finally:
        uninstall()


def make_race(
    name: str, pace: str, chunks: list[bytes], contenders: Mapping[str, LiveContender]
) -> LiveRace:
    race = LiveRace(f"{name}, {pace}", chunks, contenders, [PLAIN])
    # A live turn takes seconds and has thousands of reads, so one is a fair sample.
    return replace(race, streams=STREAMS, gap=1 / RATE, rounds=1) if pace == LIVE else race


def _race(name: str, pace: str, call: Call, answer: LlmWorkload, is_full: bool) -> LiveRace:
    sdk, _, kind = call.client.partition(".")
    is_async = iscoroutinefunction(call.read)

    def on(http: Callable[..., Any]) -> LiveContender:
        connect = partial(readers.sdk_client, getattr(import_module(sdk), kind), http)
        return LiveContender(connect, call.read, answer.text)

    http = readers.ahttpx2 if is_async else readers.httpx2
    contenders = {PLAIN: on(http), INSTALL: on(http)._replace(setting=installed)}
    if is_full and is_async and find_spec("aiohttp"):
        contenders[ON_AIOHTTP] = on(readers.aiohttp)
    if is_full and find_spec("pyqwest"):
        contenders[ON_PYQWEST] = on(readers.apyqwest if is_async else readers.pyqwest)
    if is_full and call.read in (readers.achat, readers.chat):
        ours = readers.aanswer if is_async else readers.answer
        contenders[ANSWER] = LiveContender(http, ours, answer.text, installed)
        socket, read = (
            (readers.asocket, readers.abare) if is_async else (readers.socket, readers.bare)
        )
        contenders[BARE] = LiveContender(socket, read, b"".join(chunked(answer.chunks)))
    return make_race(name, pace, answer.chunks, contenders)


def paces(is_full: bool = True) -> dict[str, int]:
    """Each pace, and how many deltas a built-in stream has at it."""
    return {LIVE: LIVE_DELTAS if is_full else SHORT_DELTAS, AT_ONCE: AT_ONCE_DELTAS}


def races(is_full: bool = False) -> Iterator[LiveRace]:
    for pace, deltas in paces(is_full).items():
        for name, call in (CALLS if is_full else HEADLINE_CALLS).items():
            answer = built_in(call.protocol, "text", deltas)
            yield _race(name, pace, call, answer, is_full and name in HEADLINE_CALLS)


SUITE = Suite("live", races, 0.2, PACKAGES, run=run)
FULL_SUITE = Suite(
    "live-full", partial(races, True), 1, [*PACKAGES, "aiohttp", "pyqwest"], default=False, run=run
)


def on_captures(answers: Sequence[LlmWorkload]) -> Suite | None:
    """A suite for the whole answers that have text and last a second, if there are any.

    Each is raced at once. A live turn lasts as long as its stream does, so that race has
    only the answer of each protocol that is nearest to three seconds.
    """
    calls = {call.protocol: call for call in reversed(CALLS.values())}  # The first of each.
    fit = [a for a in answers if a.protocol in calls and a.is_whole and a.text]
    fit = [answer for answer in fit if len(answer.chunks) >= RATE]

    def capture_races() -> Iterator[LiveRace]:
        for protocol, call in calls.items():
            if same := [answer for answer in fit if answer.protocol == protocol]:
                answer = min(same, key=lambda answer: abs(len(answer.chunks) - 3 * RATE))
                yield _race(answer.name, LIVE, call, answer, False)
        for answer in fit:
            yield _race(answer.name, AT_ONCE, calls[answer.protocol], answer, False)

    return replace(SUITE, name="live-captures", races=capture_races) if fit else None
