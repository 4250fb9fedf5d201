"""An asyncio timer for a deadline that moves with every read."""

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, TimerHandle


class Deadline:
    """Calls `on_expiry` once the loop's time reaches the deadline, which is then unset.

    A new timer for each read would cost more than the read. So one timer sleeps until the deadline
    that it was set for, and sleeps on if the deadline has moved by then.
    """

    __slots__ = ("_loop", "_on_expiry", "_timer", "_timer_at", "at")

    def __init__(self, loop: "AbstractEventLoop", on_expiry: Callable[[], object]) -> None:
        self.at = inf  # While it is set, assigning a later time is the same as calling `set`.
        self._loop = loop
        self._on_expiry = on_expiry
        self._timer: TimerHandle | None = None
        self._timer_at = inf

    def set(self, at: float) -> None:
        """Move the deadline. Infinity unsets it, but leaves the timer for the next call."""
        self.at = at
        if at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._loop.call_at(at, self._on_timer), at

    def cancel(self) -> None:
        """Unset the deadline, and take the timer out of the loop."""
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at, self.at = None, inf, inf

    def _on_timer(self) -> None:
        # The timer's own time decides, and not the clock: a loop may call a little early, and one
        # that was blocked has yet to see what came in time.
        has_expired = self.at <= self._timer_at
        self._timer, self._timer_at = None, inf
        if has_expired:
            self.at = inf
            self._on_expiry()
        else:
            self.set(self.at)
