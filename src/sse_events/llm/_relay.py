"""The interface that every relay has."""

from abc import ABC, abstractmethod

from ._ending._outcome import Outcome, Reason, outcome_for
from ._reading._stats import Stats


class Relay(ABC):
    """Turns the bytes of one upstream response into the bytes for one client, without I/O."""

    stats: Stats
    _outcome: Outcome | None = None

    @property
    def outcome(self) -> Outcome | None:
        """None until the relay ends; then it never changes."""
        return self._outcome

    @abstractmethod
    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes to send now, possibly none. Bad input never raises."""

    @abstractmethod
    def finish(self) -> bytes:
        """The upstream's body ended. Return the last bytes to send."""

    @abstractmethod
    def fail(self, reason: Reason) -> bytes:
        """The upstream broke or timed out. Return the last bytes to send."""

    @abstractmethod
    def cancel(self) -> None:
        """The client left."""

    @abstractmethod
    def keepalive(self) -> bytes:
        """Return bytes that are safe to send during silence, possibly none."""

    def settle(self, reason: Reason) -> None:
        """For a subclass: end with the outcome of this reason, unless there is one already."""
        if self._outcome is None:
            self._outcome = outcome_for(reason)
