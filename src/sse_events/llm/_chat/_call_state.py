"""A fragment of a Chat tool call, and a call as its fragments have described it so far."""

from msgspec import Struct

from .._json._codec import is_json
from .._output._limits import Signatures, Text
from .._output._repeats import drop_repeats
from .._output._writer import Call

_MAX_CHECKS = 16  # Limits `is_whole` for each call, because it parses all the arguments so far.


class Fragment(Struct):
    """What one entry of `tool_calls` says. A string that it does not have is empty."""

    index: int | None
    id: str
    name: str
    arguments: str
    custom: bool


class CallState(Struct, eq=False):
    """One call, as the upstream has described it so far."""

    id: str = ""
    name: str = ""
    custom: bool = False  # The arguments are free text, and not JSON.
    call: Call | None = None  # Once the writer has been told of it.
    arguments: Text | None = None  # `call.arguments`, or a buffer until there is a `call`.
    last: str = ""  # The last piece of the arguments.
    signatures: Signatures | None = None
    says_none: bool = False  # The upstream said outright that there are no arguments.
    named_again: bool = False  # Its name came alone after its last piece, as if to open a call.
    checks: int = 0

    def value(self) -> str:
        return self.arguments.value() if self.arguments else ""

    def is_whole(self) -> bool:
        """Whether the arguments are a JSON object already. If in doubt, they are not."""
        if not self.last.rstrip().endswith("}") or self.custom or self.checks == _MAX_CHECKS:
            return False
        self.checks += 1
        return is_json(self.value())

    def add(self, piece: str) -> None:
        assert self.arguments is not None
        may_repeat = piece == "null" or (piece[0] == "{" and self.last[-1:] == "}")
        if not (may_repeat and not self.custom and self._absorbs(piece, self.arguments)):
            self.last = piece
            self.arguments.add(piece)

    def _absorbs(self, piece: str, arguments: Text) -> bool:
        """Whether a piece only repeats the arguments or stands in for them. It may replace `{}`."""
        if piece == "null":
            stands_in = not self.last or self.is_whole()
            self.says_none |= stands_in
            return stands_in
        sent = arguments.value() if arguments.length in (2, len(piece)) else ""
        if (sent == piece and is_json(sent)) or (piece == "{}" and self.is_whole()):
            return True
        if sent == "{}":
            arguments.replace("")
        return False

    def drop_repeats(self) -> None:
        joined = self.value()
        if self.arguments and not self.custom and (kept := drop_repeats(joined)) != joined:
            self.arguments.replace(kept)
