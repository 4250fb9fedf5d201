"""The fields of a request that its response repeats.

A response must be valid for both the openai SDK and the Open Responses specification. So a value
that either would refuse is not repeated, and the writer's default stands in its place.
"""

from typing import Any, Literal

from msgspec import Raw, ValidationError, convert

from ..._json._codec import dumps
from ..._json._wire import Object
from .._request_json import peek

# Several events carry all of it, and an open stream holds it. Real agents send under 200 KiB.
MAX_ECHO_BYTES = 1024 * 1024

_FIELDS = {
    "instructions": str,
    "parallel_tool_calls": bool,
    "temperature": float,
    "top_p": float,
    "top_logprobs": int,
    "presence_penalty": float,
    "frequency_penalty": float,
    "max_output_tokens": int,
    "max_tool_calls": int,
    "metadata": dict[str, str],
    "safety_identifier": str,
    "prompt_cache_key": str,
    "prompt_cache_retention": Literal["in_memory", "24h"],
    "user": str,
}
_FUNCTION_FIELDS = ("type", "name", "description", "parameters", "strict")  # All required.
# The translation does not read these, so it has not checked them.
_FUNCTION_EXTRAS = {
    "allowed_callers": list[Literal["direct", "programmatic"]],
    "async": bool,
    "defer_loading": bool,
    "output_schema": Object,
}
_REASONING = {
    "effort": Literal["none", "low", "medium", "high", "xhigh"],
    "summary": Literal["auto", "concise", "detailed"],
}
_TEXT = {"verbosity": Literal["low", "medium", "high"]}
_SCHEMA_FORMAT = {"name": str, "description": str, "schema": Object, "strict": bool}


def echo(request: Object) -> dict[str, Raw]:
    """`request` has been translated, so the fields that the translation reads are well formed."""
    fields = _valid(request, _FIELDS)
    if tools := request.get("tools"):
        fields["tools"] = list(map(_function, _functions(tools)))
    if choice := _tool_choice(request.get("tool_choice")):
        fields["tool_choice"] = choice
    if reasoning := request.get("reasoning"):
        fields["reasoning"] = dict.fromkeys(_REASONING) | _valid(reasoning, _REASONING)
    if text := request.get("text"):
        fields["text"] = {"format": _format(text.get("format")), **_valid(text, _TEXT)}
    return _encoded(fields) if fields else {}


def _encoded(fields: Object) -> dict[str, Raw]:
    """As JSON, which can be thirty times smaller than its objects. The largest may be left out."""
    encoded = {name: Raw(dumps(value)) for name, value in fields.items()}
    while sum(map(len, encoded.values())) > MAX_ECHO_BYTES:
        del encoded[max(encoded, key=lambda name: len(encoded[name]))]
    return encoded


def _valid(fields: Object, types: dict[str, Any]) -> Object:
    """Those of the fields named in `types` that are set and have their type."""
    valid = {}
    for name, value in fields.items():
        if name in types and (value := peek(value)) is not None:
            try:
                if type(value) is not types[name]:
                    convert(value, types[name])
            except (ValidationError, UnicodeError):
                continue
            valid[name] = value
    return valid


def _functions(tools: list[Object]) -> list[Object]:
    """The specification knows no other type of tool."""
    return [tool for tool in tools if tool["type"] == "function"]


def _function(tool: Object) -> Object:
    fields = {name: tool.get(name) for name in _FUNCTION_FIELDS}
    is_plain = tool.keys().isdisjoint(_FUNCTION_EXTRAS)
    return fields if is_plain else fields | _valid(tool, _FUNCTION_EXTRAS)


def _tool_choice(choice: Any) -> object:
    match choice:
        case "none" | "auto" | "required":
            return choice
        case {"type": "function"}:
            return choice if "name" in choice else "required"
        case {"type": "allowed_tools"}:
            mode = choice.get("mode", "auto")
            tools = _functions(choice.get("tools", []))
            is_valid = mode in ("auto", "required")
            return {"type": "allowed_tools", "mode": mode, "tools": tools} if is_valid else None
        case dict():  # It forces a tool that is not a function.
            return "required"
    return None


def _format(format: Object | None) -> Object:
    if format is None or format["type"] != "json_schema":
        return {"type": format["type"] if format else "text"}
    required: Object = {"name": "", "description": None, "schema": {}, "strict": False}
    return {"type": "json_schema", **required, **_valid(format, _SCHEMA_FORMAT)}
