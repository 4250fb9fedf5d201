"""A Responses request's tools, as the flat list of functions that Chat has."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from ..._json._codec import present
from ..._json._wire import Object
from ..._output._options import Tool
from ..._responses._call_kinds import CALL_KINDS, CallKind
from .._fields import DroppedNames, RequestError, read
from .._repairs import object_schema
from ._tool_names import ToolNames

_KINDS = {kind.tool: kind for kind in CALL_KINDS.values()}  # By the tool's type.
# A namespace's name and description are repeated for each of its tools, so both are bounded.
_MAX_NAMESPACE_NAME = 256
_MAX_REPEATED_DESCRIPTIONS = 256 * 1024  # Characters, over all namespaces.
_ONE_STRING = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as text."}},
    "required": ["input"],
    "additionalProperties": False,
}


class _Typed(Struct):
    type: str


_TypedList = list[_Typed]


class _Grammar(Struct):
    syntax: str = ""
    definition: str | None = None


class _Definition(Struct):
    name: str
    description: str | None = None
    parameters: Object | None = None
    strict: bool | None = None
    format: _Grammar | None = None


class _Namespace(Struct):
    name: Annotated[str, Meta(max_length=_MAX_NAMESPACE_NAME)]
    description: str | None = None
    tools: list[Object] = []


class _Choice(Struct):
    type: str
    name: str = ""
    namespace: str | None = None
    mode: str = "auto"
    tools: "list[_Choice]" = []


def _client_kind(type: str, tool: Object) -> CallKind | None:
    """The kind of a tool's calls, or None if the server would have to run the tool."""
    kind = _KINDS.get(type)
    return kind if kind and kind.constants.items() <= tool.items() else None


def _paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(filter(None, texts)) or None


def _function(kind: CallKind, tool: _Definition) -> Object:
    """A tool as a Chat function, without its name."""
    parameters, grammar = object_schema(tool.parameters), None
    if kind.form == "text":
        parameters = _ONE_STRING
        if tool.format and tool.format.definition:
            syntax, definition = tool.format.syntax, tool.format.definition
            grammar = f"The input must match this {syntax} grammar:\n{definition}"
    description = _paragraphs(tool.description, grammar) if grammar else tool.description or None
    return present(description=description, parameters=parameters, strict=tool.strict)


def _precedence(tool: Tool) -> tuple[bool, bool]:
    return bool(tool.namespace), not CALL_KINDS[tool.kind].named


class ToolSet:
    """The tools of one request, wherever in it they are defined."""

    def __init__(self, dropped: DroppedNames, *, from_codex: bool) -> None:
        self.names = ToolNames()
        self._from_codex = from_codex
        self._hosted: dict[str, str] = {}  # Tools that only a server could run: paths, by type.
        self._dropped = dropped
        self._functions: dict[Tool, Object] = {}
        self._namespace_descriptions: dict[Tool, str] = {}

    def add(
        self, tools: list[Object], where: str, namespace: _Namespace | None = None
    ) -> list[Tool]:
        """Add tools, and return those that a Chat upstream can call."""
        added = []
        for index, head in enumerate(read(tools, _TypedList, where) if tools else ()):
            type, fields, at = head.type, tools[index], f"{where}[{index}]"
            if kind := _client_kind(type, fields):
                # A tool of a kind that has no names, such as tool_search, is called by its type.
                named = fields if kind.named else fields | {"name": type}
                definition = read(named, _Definition, at)
                tool = Tool(kind.item, definition.name, namespace.name if namespace else None)
                self._functions[tool] = _function(kind, definition)
                if "output_schema" in fields:
                    self._dropped.add("tools.output_schema")
                if namespace and namespace.description:
                    self._namespace_descriptions[tool] = namespace.description
                added.append(tool)
            elif type == "namespace" and namespace is None:
                inner = read(fields, _Namespace, at)
                added += self.add(inner.tools, f"{at}.tools", inner)
            else:
                self._dropped.add(f"tools.{type}")
                if not self._is_dispensable(type, fields):
                    self._hosted.setdefault(type, at)
        return added

    def assign_names(self) -> None:
        """Name every tool. In a clash, a plain tool keeps the name that the client gave it."""
        for tool in sorted(self._functions, key=_precedence):
            self.names.name(tool)

    def request_fields(self, choice: str | Object | None) -> Object:
        """The `tools` and `tool_choice` of the Chat request."""
        offered, hosted = list(self._functions), self._hosted
        if isinstance(choice, dict):
            wanted = read(choice, _Choice, "tool_choice")
            if wanted.type == "allowed_tools":
                # Few Chat servers know this choice, and offering fewer tools means the same.
                offered, choice = self._allowed(wanted.tools), wanted.mode
                hosted = {
                    each.type: hosted[each.type] for each in wanted.tools if each.type in hosted
                }
            else:
                choice = {"type": "function", "function": {"name": self._chosen(wanted)}}
        if hosted and choice != "none" and not isinstance(choice, dict):  # One could be called.
            type, where = next(iter(hosted.items()))
            message = f"A Chat upstream has no {type[:64]!r} tool. Remove it, or offer a function."
            raise RequestError(where, message)
        if not offered:
            if choice == "required":
                raise RequestError("tool_choice", "No tool is left that a Chat upstream can call.")
            return {}
        tools = [{"type": "function", "function": each} for each in self._offer(offered)]
        return present(tools=tools, tool_choice=choice)

    def _is_dispensable(self, type: str, tool: Object) -> bool:
        """Whether a request still asks for the same thing without this built-in tool."""
        if type == "tool_search":  # Every tool that it could find is offered from the start.
            return True
        # Codex offers these with every request, whatever its user asked for.
        is_codexs = self._from_codex or tool.get("external_web_access") is False
        return is_codexs and type in ("web_search", "image_generation")

    def _offer(self, tools: list[Tool]) -> Iterator[Object]:
        """Each function starts with its namespace's description, if repeating that is cheap."""
        descriptions = self._namespace_descriptions
        repeat = sum(map(len, descriptions.values())) <= _MAX_REPEATED_DESCRIPTIONS
        described = set()
        for tool in tools:
            function = {"name": self.names.offer(tool), **self._functions[tool]}
            if tool in descriptions and (repeat or tool.namespace not in described):
                described.add(tool.namespace)
                own = function.get("description")
                function["description"] = _paragraphs(descriptions[tool], own)
            yield function

    def _allowed(self, choices: list[_Choice]) -> list[Tool]:
        """The tools that `choices` name, one by one or by their namespace."""
        allowed = {(each.name or each.type, each.namespace) for each in choices}
        return [
            tool
            for tool in self._functions
            if (tool.name, tool.namespace) in allowed or (tool.namespace, None) in allowed
        ]

    def _chosen(self, choice: _Choice) -> str:
        kind = _KINDS.get(choice.type)
        name = choice.name if kind and kind.named else choice.type
        named = [tool for tool in self._functions if tool.name == name]
        exact = [tool for tool in named if tool.namespace == choice.namespace] or named
        if len(exact) != 1:
            raise RequestError("tool_choice", "It must name one function or custom tool on offer.")
        return self.names.name(exact[0])
