"""One answer, read a frame at a time and without I/O. Both streams drive this."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import cast

from ..._backend import Frame
from ..._errors import IncompleteStreamError, SizeLimitError
from .._chat._answer_reader import ChatAnswerReader
from .._ending._failure import Failure, FailureError
from .._ending._outcome import Reason
from .._json._codec import whole_characters, with_whole_characters
from .._json._wire import Object
from .._output._limits import OutputLimit
from .._output._media import build_media
from .._output._options import ReplyOptions
from .._protocols import PROTOCOLS
from .._reading._conversion import Conversion
from .._reading._payloads import PayloadReader
from .._reading._progress import Progress
from .._reading._reader import AnswerReader, Turn
from .._reading._recognition import NOT_AN_ANSWER, Recogniser
from .._reading._stats import Stats
from ._calls import CallSoFar
from ._values import Answer, AnswerError, Delta, FinishReason, Usage, defer
from ._writer import AnswerWriter, decode_citations

_CLOSED = Failure(Reason.CANCELLED, "The stream was closed before the answer ended.")
_ASSUMED_REQUEST = ReplyOptions(one_choice=True)
_WITH_THINK_TAGS = ReplyOptions(one_choice=True, think_tags=True)
_NO_USAGE = Usage()
_counts_in = attrgetter(*Usage._fields)


class _Pipeline:
    """A conversion from one protocol to an answer."""

    def __init__(
        self,
        reader_type: type[AnswerReader],
        options: ReplyOptions,
        limit: OutputLimit,
        queue: deque[Delta],
        calls: list[CallSoFar],
        stats: Stats,
    ) -> None:
        self.payloads = PayloadReader(reader_type.protocol, None, None, time.monotonic, stats)
        progress = self.payloads.progress
        progress.usage.keep_raw()
        self.writer = AnswerWriter(options, progress, limit, queue, calls)
        self.reader = reader_type(options, progress, limit, self.writer)
        self.conversion = Conversion(self.payloads, self.reader, self.writer)

    def answer(self, is_whole: bool) -> Answer:
        """The answer so far. Only a whole one has calls, a finish reason and a full history."""
        writer, progress, stats = self.writer, self.payloads.progress, self.payloads.stats
        calls = writer.whole_calls() if is_whole else []
        reason = cast(FinishReason, self.reader.finish_reason() or "stop")
        reason = "tool_calls" if calls and reason == "stop" else reason
        usage = _counts_in(stats)
        text, reasoning, refusal = writer.texts()
        answer = Answer(
            text=text,
            reasoning=reasoning,
            refusal=refusal,
            calls=calls,
            finish_reason=reason if is_whole else None,
            usage=None if usage == _NO_USAGE else Usage._make(usage),
            id=whole_characters(progress.response_id) or None,
            model=whole_characters(progress.model) or None,
            raw_usage=None if is_whole else _raw_usage(progress),
        )
        later: dict[str, Callable[[], object]] = {}
        if writer.citations:
            later["citations"] = partial(decode_citations, list(writer.citations))
        if writer.media:
            later["media"] = partial(build_media, writer.media[:])
        if is_whole:
            turn = Turn(text, refusal, reasoning, calls[:], writer.custom_ids() if calls else set())
            later["history"] = self.reader.history(turn)
            later["raw_usage"] = partial(_raw_usage, progress)
        elif writer.failure in (None, _CLOSED) and (said := text + refusal).strip():
            later["history"] = partial(self.reader.text_history, said)
        defer(answer, later)
        return answer


def _decline(frame: Frame) -> bool:
    return False


def _raw_usage(progress: Progress) -> Object | None:
    return with_whole_characters(progress.usage.raw())


# Stands in until the first frame, which nearly always shows the protocol. It is only looked at.
_UNSTARTED = _Pipeline(ChatAnswerReader, _ASSUMED_REQUEST, OutputLimit(None), deque(), [], Stats())


class AnswerReading:
    """Give each frame to `take_fast`, and to `read` if that declines it. Give `absorb` any error.

    `queue` has the deltas that nobody has taken.
    """

    def __init__(self, max_output_bytes: int | None, think_tags: bool) -> None:
        self.queue: deque[Delta] = deque()
        self.calls: list[CallSoFar] = []
        self._options = _WITH_THINK_TAGS if think_tags else _ASSUMED_REQUEST
        self._limit = OutputLimit(max_output_bytes)
        self._recogniser = Recogniser(PROTOCOLS, is_expected=True)
        self._cause: Exception | None = None  # The error of framing that ended the stream.
        self._result: Answer | AnswerError | None = None
        self._is_delivered = False
        self._idle_timeout = 0.0  # Once it has run out.
        self._pipeline = _UNSTARTED
        self.stats = Stats(progress_frames=0)
        self.take_fast: Callable[[Frame], bool] = _decline

    def _started(self) -> _Pipeline:
        """The pipeline, with a reader of the protocol if an event has shown it."""
        # Until one has, any reader would do: they skip and fail alike.
        old, protocol = self._pipeline, self._recogniser.protocol
        reader_type = PROTOCOLS[protocol] if protocol else ChatAnswerReader
        if old is _UNSTARTED or type(old.reader) is not reader_type:
            new = _Pipeline(
                reader_type, self._options, self._limit, self.queue, self.calls, self.stats
            )
            self._pipeline, self.take_fast = new, new.payloads.fast.take
        return self._pipeline

    @property
    def saw_terminal(self) -> bool:
        """Whether the upstream ended the response itself, and so is about to end the body."""
        return self.stats.saw_terminal or self.stats.saw_done

    def read(self, frame: Frame) -> bool:
        """Return whether the answer has ended, well or not."""
        if self._recogniser.protocol is None:
            self._recognise(frame)
        pipeline = self._pipeline
        pipeline.conversion.convert(pipeline.payloads.read((frame,)))
        return pipeline.conversion.outcome is not None

    def finish(self, ran_out: bool, unfinished: Frame | None) -> None:
        """The frames ended, because the source did or because the stream was closed."""
        if self._pipeline.conversion.outcome is not None:
            return
        if not ran_out:
            return self.cancel()
        if unfinished and self._recogniser.protocol is None:
            self._recognise(unfinished)
        pipeline = self._started()
        if unfinished:
            frames = pipeline.payloads.see_unfinished(unfinished, may_read=True)
            pipeline.conversion.convert(pipeline.payloads.read(frames))
        pipeline.conversion.finish(as_relay=False)

    def cancel(self) -> None:
        self._started().conversion.fail(_CLOSED)

    def time_out(self, seconds: float) -> None:
        self._idle_timeout = seconds
        self._started().conversion.finish(Reason.TIMEOUT, as_relay=False)

    def absorb(self, error: BaseException, unfinished: Frame | None) -> bool:
        """The frames ended with an error. Return whether the result stands in for it."""
        pipeline = self._started()
        if isinstance(error, FailureError):
            pipeline.conversion.fail_for(error)
        elif isinstance(error, SizeLimitError):
            self._cause = error
            pipeline.conversion.fail(Failure.of(Reason.SIZE_LIMIT))
        elif isinstance(error, IncompleteStreamError):
            self.finish(True, unfinished)
            self._cause = None if self.stats.saw_error else error
        elif isinstance(error, Exception):
            pipeline.conversion.finish(Reason.BROKEN, as_relay=False)
            return pipeline.writer.is_complete
        else:
            self.cancel()
            return False
        return True

    def _recognise(self, frame: Frame) -> None:
        self._recogniser.see(frame, frame.data)
        pipeline = self._started()
        if self._recogniser.has_given_up:
            pipeline.conversion.fail(NOT_AN_ANSWER)

    def raise_if_failed(self) -> None:
        """The caller has had every delta."""
        self._is_delivered = True
        if self._pipeline.writer.failure:
            self.result()

    def partial(self) -> Answer:
        """What has been read so far. A caller who stopped early must not get calls to answer."""
        is_whole = self._is_delivered and self._pipeline.writer.is_complete
        return self.result() if is_whole else self._pipeline.answer(is_whole=False)

    def describe(self, is_closed: bool) -> str:
        """For a repr, which logs keep, so it has none of the answer."""
        writer, stats = self._pipeline.writer, self.stats
        state = "closed" if is_closed else "open"
        if writer.is_complete:
            state = f"finished: {self.result().finish_reason}"
        elif writer.failure and writer.failure is not _CLOSED:
            state = f"failed: {writer.failure.reason}"
        protocol = f" of {stats.protocol}" if self._recogniser.protocol else ""
        return f"{protocol}, {stats.frames} frame{'' if stats.frames == 1 else 's'}, {state}"

    def _error(self, failure: Failure, so_far: Answer) -> AnswerError:
        reason, message, code, kind = explained = self._recogniser.explain(failure)
        stats = self.stats
        if reason is Reason.TIMEOUT:
            message = f"The answer did not move for {self._idle_timeout:g} s."
        elif explained == Failure.of(Reason.MALFORMED) and stats.malformed_frame:
            message += f" Frame {stats.malformed_frame}: {stats.malformed_cause}."
        error = AnswerError(reason, message, code, so_far)
        error._type = kind
        return error

    def result(self) -> Answer:
        """The answer, once the reading has ended. Raises `AnswerError` if there is none."""
        if self._result is None:
            writer = self._pipeline.writer
            answer, failure = self._pipeline.answer(writer.is_complete), writer.failure
            self._result = self._error(failure, answer) if failure else answer
        if isinstance(self._result, AnswerError):
            raise self._result.with_traceback(None) from self._cause
        return self._result
