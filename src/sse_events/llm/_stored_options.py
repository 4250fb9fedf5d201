"""The private part of a pickled `Exchange`: plain data today, and classes in earlier releases."""

from typing import Any

from msgspec.structs import asdict, replace

from .._pickles import redirect
from ._output._options import ReplyOptions
from ._output._options import Tool as Tool  # Old pickles look for it here.
from ._requests._to_chat._echo import echo
from ._requests._to_chat._tool_names import ToolNames


class Client:
    """The options as the first release pickled them."""

    def __setstate__(self, state: list[Any]) -> None:
        *common, tools, repeated = state
        names = ToolNames((name, tool, True) for name, tool in tools.items())
        self.options = replace(ReplyOptions(*common), tools=names, echo=echo(repeated))


def store(options: ReplyOptions) -> dict[str, Any]:
    rows = options.tools.rows() if isinstance(options.tools, ToolNames) else []
    return asdict(options) | {"tools": rows, "echo": dict(options.echo)}


def restore(stored: dict[str, Any] | ReplyOptions | Client) -> ReplyOptions:
    if isinstance(stored, dict):
        return replace(ReplyOptions(**stored), tools=ToolNames(stored["tools"]))
    return stored.options if isinstance(stored, Client) else stored


# Where earlier releases kept `Client`, `ReplyOptions`, `Tool` and `ToolNames`.
redirect(
    ["_writer", "_tools", "_converting._options", "_protocol._calls", "_chat_upstream._tool_names"],
    to=__name__,
)
