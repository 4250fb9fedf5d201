"""Which of an answer's choices have finished. The judge owns one of these."""

_MAX_CHOICES = 128  # The most that a request may ask for. Each has one bit.


class Choices:
    """Some servers have one choice, and count its chunks or blocks in `index`.

    Such a count never goes down, and it finishes once. An index that breaks either rule shows that
    there are several choices.
    """

    __slots__ = ("_finished", "_open", "_went_on", "are_several", "is_settled", "last", "switched")

    def __init__(self) -> None:
        self.are_several = False
        self.is_settled = False  # A choice has finished for the first time, with no output since.
        self._open = self._finished = 0
        self.last = 0  # The index of the latest output.
        self.switched = False  # The last two outputs had different indexes.
        self._went_on = False  # Output followed its own choice's finish reason.

    @property
    def has_finished(self) -> bool:
        """Whether any choice has."""
        return bool(self._finished)

    def expect(self, index: int) -> None:
        """The choice must finish. With no output, its index does not tell a count from choices."""
        self._open |= (1 << index % _MAX_CHOICES) & ~self._finished

    def open(self, index: int) -> None:
        bit = 1 << index % _MAX_CHOICES
        if self._finished:
            self._went_on |= bool(self._finished & bit)
            self.are_several |= self._finished != bit
        self.are_several |= index < self.last
        self._open |= bit
        self.switched = index != self.last
        self.last, self.is_settled = index, False

    def finish(self, index: int) -> bool:
        """Return whether that is news."""
        bit = 1 << index % _MAX_CHOICES
        is_news = not self._finished & bit
        self.are_several |= self._finished not in (0, bit)
        self._open &= ~bit
        self._finished |= bit
        self.is_settled |= is_news
        return is_news

    def have_finished(self, *, is_clean_end: bool, is_closed: bool) -> bool:
        """`is_closed` says that closing usage or a closing marker came."""
        # Some servers give a finish reason in every chunk, so only their clean end proves anything.
        if not self._finished or (self._went_on and not (is_clean_end or is_closed)):
            return False
        # A choice that is still open may be an earlier number of a count. Only a proper close
        # tells that from a stream of several choices that was cut when the first one finished.
        is_a_count = is_closed and not (self.are_several or self._open & self._finished)
        return is_a_count or not self._open
