"""Follows a stream without changing it, and keeps none of it."""

import time
from collections.abc import Callable

from .._model import Disposition
from ._ending._failure import Failure
from ._ending._outcome import Reason
from ._output._limits import DEFAULT_MAX_OUTPUT_BYTES
from ._protocols import PROTOCOLS, protocol_at
from ._reading._payloads import PayloadReader
from ._reading._recognition import Recogniser


class Watcher:
    """Shows a stream to the judge. `path` is that of the POST which asked for it.

    Only the frame that is still arriving is held. Past a limit on that, the watching stops.
    """

    def __init__(
        self,
        path: str | None = None,
        max_frame_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        max_line_bytes: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._asked = protocol_at(path) if path else None
        self._recogniser = Recogniser(PROTOCOLS, is_expected=self._asked is not None)
        self._payloads = PayloadReader(self._recogniser, max_frame_bytes, max_line_bytes, clock)
        self._judge = self._payloads.progress.judge
        self.stats = self._payloads.stats
        self.fast = self._payloads.fast  # Its `feed` takes most chunks, with no Python call.

    @property
    def is_answer(self) -> bool:
        return self._recogniser.is_answer

    @property
    def is_foreign(self) -> bool:
        """Whether the stream is certainly no answer."""
        return self._recogniser.has_given_up

    @property
    def is_closed(self) -> bool:
        """Whether the ending is certain."""
        return self._judge.verdict is not None

    @property
    def failure(self) -> Failure | None:
        """What is wrong with the answer, as soon as that is certain."""
        failure = self._judge.failure
        return self._recogniser.explain(failure) if failure and self.is_answer else None

    def feed(self, chunk: bytes) -> None:
        if not self.fast.feed(chunk):
            self.read(chunk)

    def read(self, chunk: bytes) -> None:
        """As `feed`, for a chunk that `fast` declined."""
        payloads = self._payloads
        for payload, frame in payloads.feed(chunk):
            payloads.learn(payload, frame, payloads.protocol.watching)

    def end(self, cause: Reason | None = None) -> Failure | None:
        """The body ended, or stopped for `cause`. Return what is wrong, if it is an answer."""
        payloads = self._payloads
        if cause is None:
            for _ in payloads.finish(reads_unfinished=True):
                pass  # The judge has seen it.
        payloads.end(cause)
        return self.failure

    def end_as_relay(self, cause: Reason | None) -> Reason:
        """As `end`, for a relay: it has passed on every byte, so half a frame is a cut."""
        payloads, judge = self._payloads, self._judge
        if cause is None:
            for _ in payloads.finish(body_of=self._asked):
                pass
        # Without a `path`, an API's error or `[DONE]` is all that shows a missing answer.
        is_missing = (judge.failed or judge.saw_done) and not self._recogniser.saw_foreign_event
        if self.is_answer or is_missing:
            return payloads.end(cause, as_relay=True)
        payloads.cancel()
        is_cut = payloads.disposition is Disposition.INCOMPLETE
        return cause or (Reason.TRUNCATED if is_cut else Reason.COMPLETED)
