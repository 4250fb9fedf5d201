"""Checks that hold for an answer in any protocol, whatever the stream says."""

from itertools import accumulate
from unittest.mock import patch

from sse_events import BACKEND, Stream
from sse_events.llm import AnswerError, AnswerStream, Reason
from sse_events.llm._answer import _writer
from sse_events.llm._reading import _fast_path, _payloads
from tests.llm.answer.drive import read_chunks
from tests.llm.parity import SMUGGLED
from tests.llm.wire import frames_of


def _read(body, options):
    with patch.object(_writer.AnswerWriter, "new_call_id", lambda _, index: f"call_{index}"):
        stream, deltas = AnswerStream(Stream([body]), **options), []
        try:
            deltas += stream
            answer, error = stream.answer(), None
        except AnswerError as raised:
            answer, error = raised.partial, str(raised)
    return stream._reading._pipeline.payloads.fast_frames, (deltas, answer.as_dict(), error)


def check_parity(body, **options):
    """Compare the fast path's deltas, answer and error with a full reading's. Return its frames."""
    taken, fast = _read(body, options)
    with (
        patch.object(_payloads, "FastPath", _fast_path._NoFastPath),
        patch.object(_writer, "BACKEND", "pure"),
    ):
        none, full = _read(body, options)
    assert none == 0
    assert fast == full
    return taken


def check_goes_fast(body, frames):
    assert check_parity(body) == (frames if BACKEND == "native" else 0)


def check_smuggling(body, mark, *others):
    """Put in place of `mark` whatever might break out of a hole in a template."""
    assert body.count(mark) == 1
    for smuggled in *SMUGGLED, *others:
        check_parity(body.replace(mark, smuggled))


def moves(*frames):
    """For each frame, whether it counts as movement for `idle_timeout`."""
    reading, moved = AnswerStream(Stream([]))._reading, []
    for frame in frames_of(b"".join(frames)):
        before = reading.stats.progress_frames
        if not reading.take_fast(frame):
            reading.read(frame)
        moved.append(reading.stats.progress_frames != before)
    return moved


def check_every_cut(body, step=1):
    """Each cut before the server has said why it stopped, for the last time, raises."""
    reason = max(body.rfind(mark) for mark in (b'"stop_reason"', b'"finishReason"'))
    end = reason + len(frames_of(body[reason:])[0].raw.rstrip()) - 1
    between_frames = [*accumulate(len(frame.raw) for frame in frames_of(body[:end]))]
    for size in *range(0, end, step), *between_frames[-12:], end:
        _, answer, error = read_chunks([body[:size]])
        assert (answer, error.reason) == (None, Reason.TRUNCATED), size
        assert error.retryable
        assert (error.partial.calls, error.partial.history) == ([], [])
