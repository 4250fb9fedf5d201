"""The one judge of whether an answer is whole, cut, failed or stalled.

Each protocol reports facts here, through the `see_` methods. Answers, relays, the guard, the
gateway and the command all take their verdict from it. It keeps no content, and does not grow.

- An answer is whole once the server has said why it stopped, for every choice, and no output has
  come since. A missing closing marker, a stall or a broken connection after that changes nothing.
- A closing marker with no finish reason is a cut if the server kept saying that there was no
  reason yet, and gave no closing usage.
- An error fails the answer, whatever follows. So does a second answer that begins inside it.
- An answer stalls while its frames have neither output nor progress. White space is neither.
"""

from enum import Enum

from ._choices import Choices
from ._errors import ReportedError, is_name, read_error
from ._failure import Failure, FailureError
from ._finish_reasons import Finish, finish_of, name_of
from ._outcome import FAILURES, Reason
from ._restarts import Restarts

_RESTARTED = Failure(Reason.MALFORMED, "A second answer began inside the first.")
# These stop a stream, but say nothing against what it has brought.
_INTERRUPTIONS = (
    Reason.TRUNCATED,
    Reason.TIMEOUT,
    Reason.BROKEN,
    Reason.SHUTDOWN,
    Reason.CANCELLED,
)
TEXT, PROGRESS = 1, 2  # The ways in which a frame moves an answer on.
_Usage = Enum("_Usage", "NONE RUNNING CLOSING")
_NO_USAGE, _RUNNING, _CLOSING = _Usage


class Judge:
    """Anyone may read its attributes, and only its methods set them.

    The exception is `movement`, which whoever reads the frames clears after each.
    """

    __slots__ = (
        "_has_content", "_usage", "choices", "error", "error_code", "finish_reason", "has_output",
        "movement", "promises_reason", "restarts", "saw_done", "saw_terminal", "verdict",
    )  # fmt: skip

    def __init__(self) -> None:
        self.verdict: Reason | None = None  # Set once the ending is certain.
        self.finish_reason: str | None = None  # "stop", "length" or "content_filter".
        self.error: ReportedError | None = None  # What the upstream said of its error.
        self.error_code: str | None = None
        self.has_output = self.saw_done = self.saw_terminal = False
        self.movement = 0  # Of the frame that is being read: `TEXT`, `PROGRESS`, both or neither.
        self.choices = Choices()
        self.restarts = Restarts()
        self._has_content = False  # A choice came, if only an empty one.
        self.promises_reason = False  # The server has written a finish reason of null.
        self._usage = _NO_USAGE

    # Questions

    @property
    def failed(self) -> bool:
        """Whether the upstream reported an error."""
        return self.verdict is Reason.UPSTREAM_ERROR

    @property
    def stopped_short(self) -> bool:
        """Whether the finish reason tells of a limit or a filter."""
        return self.finish_reason not in (None, "stop")

    @property
    def failure(self) -> Failure | None:
        """What went wrong, once the verdict is that something did."""
        if self.error:
            return Failure.reported(self.error)
        if self.verdict is Reason.MALFORMED:
            return _RESTARTED
        return Failure.of(self.verdict) if self.verdict in FAILURES else None

    def is_steady(self) -> bool:
        """Whether more frames like the last could change nothing here, so may go unread."""
        is_waiting = self._usage is _CLOSING or self.restarts.suspect or self.choices.is_settled
        return not (self.verdict or is_waiting or self.choices.switched)

    def raise_if_failed(self) -> None:
        if self.verdict in FAILURES and (failure := self.failure):
            raise FailureError(failure)

    def end(self, cause: Reason | None = None) -> Reason:
        """The verdict on a body that ended between frames, or that stopped for `cause`."""
        if self.verdict is None and (cause is None or cause in _INTERRUPTIONS):
            has_usage = self._usage is _CLOSING
            is_whole = self.choices.have_finished(is_clean_end=cause is None, is_closed=has_usage)
            # Some servers say "stop" before they begin, so an interruption there is a cut.
            may_be_early = cause and self.finish_reason == "stop" and not self.has_output
            if is_whole and not may_be_early:
                self.see_terminal()
        self.verdict = self.verdict or cause or Reason.TRUNCATED
        return self.verdict

    # Facts about the answer

    def see_choice(self, index: int, promises_reason: bool) -> None:
        """A choice came, perhaps with nothing in it."""
        self._has_content = True
        self.promises_reason |= promises_reason
        if self.has_output:
            self.choices.expect(index)
        else:
            self.choices.open(index)

    def see_output(self, is_blank: bool, index: int = 0) -> None:
        """Some of the answer itself: text, reasoning, or a part of a call."""
        choices, is_first = self.choices, not self.has_output
        self.has_output = self._has_content = True
        if not is_blank:
            self.movement |= TEXT
        elif choices.is_settled:
            return  # White space after the finish reason does not reopen the answer.
        # After a switch, the same index is opened once more, to end that switch.
        if is_first or index != choices.last or choices.switched or self.finish_reason:
            choices.open(index)
        if self._usage is _CLOSING:
            self._usage = _RUNNING

    def see_progress(self) -> None:
        """The server moved on in some other way, as with a signature or a tool of its own."""
        self.movement |= PROGRESS

    def see_usage(self, is_alone: bool, follows_output: bool) -> None:
        """Usage closes an answer, unless the server gives the usage so far as it goes."""
        if is_alone or self._usage is _NO_USAGE:
            self._usage = _CLOSING if is_alone or follows_output else _RUNNING

    def see_opening(self) -> None:
        """The event with which an answer begins."""
        if self.has_output and self.verdict is None:
            self.verdict = Reason.MALFORMED

    # Facts about its end

    def see_finish_reason(self, reason: str, unknown: Finish = "stop", index: int = 0) -> None:
        if self._weigh(reason, unknown) and self.choices.finish(index):
            self.movement |= PROGRESS

    def see_other_reason(self, reason: object) -> None:
        """A reason that does not end a choice. It counts only if it tells of a bad ending."""
        if isinstance(reason, str) and finish_of(reason, "stop") != "stop":
            self._weigh(reason, "stop")

    def see_cut(self) -> None:
        """A reader found output that stops short, although the upstream did not say so."""
        self._weigh("length", "length")

    def see_unfinished_call(self) -> None:
        """As `see_cut`. But with no finish reason, it is the stream that may have stopped."""
        if self.finish_reason is None:
            self.verdict = Reason.TRUNCATED
        else:
            self.see_cut()

    def see_done(self, is_own: bool) -> None:
        """`[DONE]` came. Proxies add it to protocols that have none, where it proves nothing."""
        self.saw_done = True
        if is_own:
            self.see_closing_marker()
        else:
            self.end()

    def see_closing_marker(self) -> None:
        """The protocol's own last event, which has no finish reason in it."""
        lacks_reason = self.promises_reason and self._usage is not _CLOSING
        needs_no_reason = self._has_content and not (lacks_reason or self.choices.are_several)
        if needs_no_reason or self.choices.have_finished(is_clean_end=True, is_closed=True):
            self.see_terminal()
        self.end()

    def see_terminal(self) -> None:
        """The server says both that the response is over and why."""
        if self.verdict is None:
            self.verdict = Reason.INCOMPLETE if self.stopped_short else Reason.COMPLETED
            self.saw_terminal = True

    def see_half_a_frame_relayed(self, cause: Reason) -> None:
        """A relay's stricter rule: a body that stops inside a frame is never whole."""
        if not self.failed:
            self.verdict = cause

    def see_error(self) -> None:
        """The upstream reported an error. That is a terminal, and overrules an earlier one."""
        self.verdict, self.saw_terminal = Reason.UPSTREAM_ERROR, True

    def see_report(self, payload: bytes) -> None:
        """This payload reports an error. The first to describe it is kept."""
        self.see_error()
        if self.error is None:
            self.error = read_error(payload)
            self.error_code = self.error.name or self.error_code

    def _weigh(self, reason: str, unknown: Finish) -> bool:
        """Return whether this is a reason at all. One that tells of a cut outranks the rest."""
        finish = finish_of(reason, unknown)
        if finish == "error":
            if not self.failed and is_name(name := name_of(reason)):
                self.error_code = name  # Unless the report has a code of its own.
            self.see_error()
        elif finish and not self.stopped_short:
            self.finish_reason = finish
            if finish != "stop" and self.verdict is Reason.COMPLETED:
                self.verdict = Reason.INCOMPLETE
        return finish is not None
