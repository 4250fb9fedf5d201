"""Finds a second answer inside the first, in protocols with no event that opens an answer.

A proxy that tries again in mid-stream sends one. It has a new id, and it names the role again.
Neither proves anything alone: some servers name the role in every chunk, and some give every
chunk a new id. A few do both, and a few send heartbeats under an id of their own.
"""


class Restarts:
    __slots__ = ("_first", "_first_at", "_new", "_new_has_output", "ids_vary")

    def __init__(self) -> None:
        self.ids_vary = False  # The server changes its id within one answer.
        self._first: int | None = None  # Hashes of the first output's id,
        self._new: int | None = None  # and of another that came with a role.
        self._new_has_output = False
        self._first_at = 0

    @property
    def is_suspected(self) -> bool:
        return self._new is not None and not self.ids_vary

    def see(self, id: str, has_role: bool, has_output: bool, position: int) -> bool:
        """Return whether a chunk with this id shows that a second answer has begun.

        `position` is how many frames have moved the answer on before this one.
        """
        key = hash(id)
        if self._first is None:
            self._first, self._first_at = key if has_output else None, position
        elif key == self._first:
            self._new, self._new_has_output = None, False
        elif key == self._new:
            return has_output or self._new_has_output
        elif has_role and not self._new_has_output:
            self._new, self._new_has_output = key, has_output
            return has_output and position > self._first_at + 1  # The first id had been repeated.
        else:
            self.ids_vary = has_output or self._new_has_output
        return False
