"""Calls for a client that knows only functions, whose arguments are always JSON."""

from .._protocol._calls import INPUT_CLOSE, INPUT_OPEN, escape_input
from ._output import OutputLimit, Text
from ._writer import Call


class _CustomInput(Text):
    """A custom tool's input. It is written as a function's one string argument."""

    __slots__ = ("wrapper",)

    def __init__(self, limit: OutputLimit, wrapper: Text) -> None:
        super().__init__(limit)
        self.wrapper = wrapper

    def add(self, delta: str) -> None:
        opening = INPUT_OPEN if self.wrapper.is_empty else ""
        self.wrapper.add(opening + escape_input(delta))  # This counts it.
        self._utf8 += delta.encode("utf-8", "surrogatepass")

    def replace(self, value: str) -> None:
        super().replace(value)
        self.wrapper.replace(INPUT_OPEN + escape_input(value))


class _CustomCall(Call):
    __slots__ = ()
    arguments: _CustomInput

    def close(self) -> None:
        super().close()
        self.arguments.wrapper.add(INPUT_CLOSE)


def open_as_function(
    limit: OutputLimit, text: Text, id: str, name: str, custom: bool, arguments: str
) -> Call:
    """Start a call whose arguments go to `text`. The rest is as in `Writer.open_call`."""
    if custom:
        call: Call = _CustomCall(id, name, custom, _CustomInput(limit, text))
    else:
        call = Call(id, name, custom, text)
    if arguments or custom:
        call.arguments.add(arguments)
    return call
