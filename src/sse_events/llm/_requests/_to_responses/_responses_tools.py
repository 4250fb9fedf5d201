"""A Chat request's tools and its choice among them, as Responses writes them."""

from typing import Any

from msgspec import Struct

from ..._json._codec import present
from ..._json._wire import Object
from .._fields import RequestError
from .._repairs import object_schema


class Function(Struct):
    name: str
    description: str | None = None
    parameters: Object | None = None
    strict: bool | None = None
    format: Object | None = None
    arguments: str | None = None
    input: str | None = None


class ChatTool(Struct):
    """A tool, a choice of one, or a call of one: Chat nests all three alike."""

    type: str = "function"
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class _Allowed(Struct):
    mode: str
    tools: list[ChatTool]


class ToolChoice(ChatTool):
    allowed_tools: _Allowed | None = None


def inner_function(tool: ChatTool, where: str) -> Function:
    if inner := tool.custom if tool.type == "custom" else tool.function:
        return inner
    raise RequestError(where, "It must hold a function or a custom tool.")


def translate_tool(tool: ChatTool, where: str) -> Object:
    if tool.type not in ("function", "custom"):
        raise RequestError(
            f"{where}.type", f"A tool of the type {tool.type[:64]!r} is not translated."
        )
    inner = inner_function(tool, where)
    common = present(type=tool.type, name=inner.name, description=inner.description)
    if tool.type == "function":
        # A missing `strict` means false in Chat but true in Responses, so it is always sent.
        parameters = object_schema(inner.parameters)
        return common | {"parameters": parameters, "strict": bool(inner.strict)}
    format = inner.format
    if format and isinstance(format.get("grammar"), dict):
        format = {"type": "grammar", **format["grammar"]}
    return common | present(format=format)


def translate_choice(choice: str | ChatTool | None) -> Any:
    if not isinstance(choice, ChatTool):
        return choice
    if isinstance(choice, ToolChoice) and (allowed := choice.allowed_tools):
        tools = [translate_choice(tool) for tool in allowed.tools]
        return {"type": "allowed_tools", "mode": allowed.mode, "tools": tools}
    return {"type": choice.type, "name": inner_function(choice, "tool_choice").name}
