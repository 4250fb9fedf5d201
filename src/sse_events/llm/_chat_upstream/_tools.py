"""A Responses request's tools, as the flat list of functions that Chat has."""

import hashlib
import re
from collections.abc import Container
from typing import Any

from msgspec import Struct

from .._converting._request import RequestError, Translation, read
from .._protocol._calls import Tool
from .._protocol._common import Object
from .._protocol._json import dumps, present

TOOL_SEARCH = Tool("tool_search_call", "tool_search")
_KINDS: dict[str, Any] = {"function": "function_call", "custom": "custom_tool_call"}
_NO_PARAMETERS = {"type": "object", "properties": {}}
_ONE_STRING = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as text."}},
    "required": ["input"],
    "additionalProperties": False,
}


class _Typed(Struct):
    type: str


class _Format(Struct):
    syntax: str = ""
    definition: str | None = None


class _Search(Struct, kw_only=True):
    description: str | None = None
    parameters: Object | None = None
    execution: str | None = None


class _Definition(Struct):
    name: str
    description: str | None = None
    parameters: Object | None = None
    strict: bool | None = None
    format: _Format | None = None
    tools: list[Object] = []


class _Choice(Struct):
    type: str
    name: str = ""
    namespace: str | None = None
    mode: str = "auto"
    tools: "list[_Choice]" = []


def _paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(filter(None, texts)) or None


class Toolbox:
    def __init__(self, translation: Translation) -> None:
        self.by_name: dict[str, Tool] = {}  # By the name that the upstream sees.
        self._translation = translation
        self._names: dict[Tool, str] = {}
        self._functions: dict[Tool, Object] = {}

    def add(
        self, tools: list[Object], where: str, namespace: _Definition | None = None
    ) -> list[Tool]:
        """Offer tools, and return those that Chat can call."""
        added = []
        for index, fields in enumerate(tools):
            at = f"{where}[{index}]"
            kind = read(fields, _Typed, at).type
            if kind in _KINDS:
                added.append(self._add_function(kind, read(fields, _Definition, at), namespace))
            elif kind == "namespace" and namespace is None:
                definition = read(fields, _Definition, at)
                added += self.add(definition.tools, f"{at}.tools", definition)
            elif (
                kind == "tool_search"
                and (search := read(fields, _Search, at)).execution == "client"
            ):
                self._functions[TOOL_SEARCH] = present(
                    description=search.description, parameters=search.parameters or _NO_PARAMETERS
                )
            else:
                self._translation.drop(f"tools.{kind}")
        return added

    def assign_names(self) -> None:
        """Name every tool, first those that the client named for the model itself."""
        for tool in sorted(self._functions, key=lambda t: (bool(t.namespace), t is TOOL_SEARCH)):
            self.name(tool)

    def name(self, tool: Tool) -> str:
        """The upstream's name for a tool, which history may call though it is no longer offered."""
        if tool not in self._names:
            self._names[tool] = name = flat_name(tool, self.by_name)
            self.by_name[name] = tool
        return self._names[tool]

    def offer(self, choice: str | Object | None) -> Object:
        """The `tools` and `tool_choice` of the Chat request."""
        offered = list(self._functions)
        if isinstance(choice, dict):
            wanted = read(choice, _Choice, "tool_choice")
            if wanted.type == "allowed_tools":
                # Few Chat servers know this choice, and offering fewer tools means the same.
                allowed = {(each.name or each.type, each.namespace) for each in wanted.tools}
                offered = [
                    tool
                    for tool in offered
                    if not allowed.isdisjoint([(tool.name, tool.namespace), (tool.namespace, None)])
                ]
                choice = wanted.mode
            else:
                choice = {"type": "function", "function": {"name": self._chosen(wanted)}}
        if not offered:
            if choice == "required":
                raise RequestError("tool_choice", "No tool is left that a Chat upstream can call.")
            return {}
        tools = [
            {"type": "function", "function": {"name": self.name(tool), **self._functions[tool]}}
            for tool in offered
        ]
        return present(tools=tools, tool_choice=choice)

    def _chosen(self, choice: _Choice) -> str:
        name = choice.name if choice.type in _KINDS else choice.type
        named = [tool for tool in self._functions if tool.name == name]
        exact = [tool for tool in named if tool.namespace == choice.namespace] or named
        if len(exact) != 1:
            raise RequestError("tool_choice", "It must name one function or custom tool on offer.")
        return self.name(exact[0])

    def _add_function(self, kind: str, tool: _Definition, namespace: _Definition | None) -> Tool:
        parameters, grammar = tool.parameters or _NO_PARAMETERS, None
        if kind == "custom":
            parameters = _ONE_STRING
            if tool.format and tool.format.definition:
                syntax, definition = tool.format.syntax, tool.format.definition
                grammar = f"The input must match this {syntax} grammar:\n{definition}"
        key = Tool(_KINDS[kind], tool.name, namespace.name if namespace else None)
        self._functions[key] = present(
            description=_paragraphs(
                namespace.description if namespace else None, tool.description, grammar
            ),
            parameters=parameters,
            strict=tool.strict,
        )
        return key


MAX_TOOL_NAME = 64


def flat_name(tool: Tool, taken: Container[str]) -> str:
    """A name for the upstream that is not taken. The same tools give the same names every turn."""
    if tool.namespace is None and tool.name not in taken:
        return tool.name
    wanted = f"{tool.namespace}__{tool.name}" if tool.namespace else tool.name
    name = plain = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)
    while name in taken or len(name) > MAX_TOOL_NAME:
        digest = hashlib.blake2s(dumps([*tool, name]), digest_size=4).hexdigest()
        name = f"{plain[-(MAX_TOOL_NAME - 9) :]}_{digest}"
    return name
