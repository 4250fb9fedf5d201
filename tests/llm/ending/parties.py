"""Everything that asks the judge. Each takes chunks and how they stop, and gives its verdict."""

from contextlib import suppress
from unittest.mock import patch

from sse_events import Stream
from sse_events.llm import (
    AnswerError,
    AnswerStream,
    ChatToResponses,
    Passthrough,
    Reason,
    ResponsesToChat,
)
from sse_events.llm._answer import _idle
from sse_events.llm._watcher import Watcher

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
