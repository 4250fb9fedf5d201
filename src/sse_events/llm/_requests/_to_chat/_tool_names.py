"""The names by which a Chat upstream knows a Responses client's tools, and the way back.

Chat has no namespaces, and allows a name of at most 64 letters, digits, underscores and hyphens.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from ..._json._codec import dumps
from ..._output._options import Tool

_MAX_NAME = 64
_NOT_ALLOWED = re.compile(r"[^A-Za-z0-9_-]")
_DEFAULT_NAMESPACE = "functions"  # Where OpenAI's models were taught that plain tools live.

_Row = tuple[str, tuple[Any, ...], bool]  # A name, its tool's fields, and whether it is offered.


def _normalised(name: str) -> str:
    """A name without its case and separators, which models change freely."""
    return re.sub(r"[\W_]", "", name).casefold()


class ToolNames(Mapping[str, Tool]):
    """The tools, by the name that the model calls them. A lookup also finds other spellings.

    Each tool gets a name of its own, and the same tools get the same names on every turn.
    """

    def __init__(self, rows: Iterable[_Row] = ()) -> None:
        self._names: dict[Tool, str] = {}
        self._tools: dict[str, Tool] = {}
        self._offered: dict[str, Tool] = {}  # Without those that only the history calls.
        for name, fields, is_offered in rows:
            tool = Tool(*fields)
            self._names[tool], self._tools[name] = name, tool
            if is_offered:
                self._offered[name] = tool

    def rows(self) -> list[_Row]:
        """What the constructor takes, as plain data."""
        return [(name, tuple(tool), name in self._offered) for name, tool in self._tools.items()]

    def __getitem__(self, name: str) -> Tool:
        if name in self._offered:
            return self._offered[name]
        normal = _normalised(name)
        for spelling in name, normal, normal.removeprefix(_DEFAULT_NAMESPACE):
            if len(fitting := self._spellings.get(spelling, ())) == 1:
                return next(iter(fitting))
        return self._tools[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def name(self, tool: Tool) -> str:
        if tool not in self._names:
            self._names[tool] = name = self._unused_name(tool)
            self._tools[name] = tool
        return self._names[tool]

    def offer(self, tool: Tool) -> str:
        """As `name`, for a tool that the model may call on this turn."""
        self._offered[name := self.name(tool)] = tool
        return name

    @cached_property
    def _spellings(self) -> dict[str, set[Tool]]:
        """The tools that fit each spelling: a name with or without its namespace."""
        spellings: dict[str, set[Tool]] = {}
        for name, tool in self._offered.items():
            forms = name, tool.name, (tool.namespace or "") + tool.name, _DEFAULT_NAMESPACE + name
            for spelling in tool.name, *map(_normalised, forms):
                spellings.setdefault(spelling, set()).add(tool)
        spellings.pop("", None)
        return spellings

    def _unused_name(self, tool: Tool) -> str:
        if tool.namespace is None and tool.name not in self._tools:
            return tool.name
        wanted = f"{tool.namespace}__{tool.name}" if tool.namespace else tool.name
        name = plain = _NOT_ALLOWED.sub("_", wanted)
        while name in self._tools or len(name) > _MAX_NAME:
            suffix = "_" + hashlib.blake2s(dumps([*tool, name]), digest_size=4).hexdigest()
            name = plain[len(suffix) - _MAX_NAME :] + suffix
        return name
