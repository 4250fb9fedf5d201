"""Finds a second answer inside the first, in protocols with no event that opens an answer.

A proxy that tries again in mid-stream sends one. It has a new id, and it names the role again.
Neither proves anything alone: some servers name the role in every chunk, and some give every
chunk a new id. A few do both, and a few send heartbeats under an id of their own.
"""


class Restarts:
    __slots__ = ("_first_at", "_suspect_has_output", "first", "ids_vary", "suspect")

    def __init__(self) -> None:
        self.ids_vary = False  # The server changes its id within one answer.
        self.first: str | None = None  # The id of the first output.
        self.suspect: str | None = None  # Another id, whose chunk may have opened an answer.
        self._suspect_has_output = False
        self._first_at = 0

    def see(self, id: str, may_open: bool, has_output: bool, position: int) -> bool:
        """Return whether a chunk with this id shows that a second answer has begun.

        `may_open` says that it names the role, or that the first answer has finished.
        `position` is how many frames have moved the answer on before this one.
        """
        if self.first is None:
            self.first, self._first_at = id if has_output else None, position
        elif id == self.first:
            self.suspect, self._suspect_has_output = None, False
        elif id == self.suspect:
            return has_output or self._suspect_has_output
        elif may_open and not self._suspect_has_output:
            self.suspect, self._suspect_has_output = id, has_output
            return has_output and position > self._first_at + 1  # The first id had been repeated.
        elif has_output or self._suspect_has_output:
            self.ids_vary, self.suspect = True, None
        return False
