"""Translates a Responses request for a Chat Completions upstream."""

from msgspec import Struct

from .._converting._options import ReplyOptions
from .._converting._request import RequestError, Translation, pick, read, refuse
from .._protocol._common import Object
from .._protocol._json import present
from ._history import History
from ._tools import Toolbox

_SAME = ("model", "temperature", "top_p", "top_logprobs", "user", "service_tier")
_REFUSED = {
    "previous_response_id": "Nothing is stored here: send the whole conversation as input.",
    "conversation": "Nothing is stored here: send the whole conversation as input.",
    "prompt": "Nothing is stored here: send the prompt's text as instructions.",
    "background": "A Chat upstream cannot run a response in the background.",
}


class _Request(Struct):
    input: str | list[Object] = []
    model: str | None = None
    instructions: str | None = None
    stream: bool | None = None
    tools: list[Object] | None = None
    tool_choice: str | Object | None = None
    parallel_tool_calls: bool | None = None
    max_output_tokens: int | None = None
    reasoning: Object | None = None
    text: Object | None = None
    top_logprobs: int | None = None


class _Item(Struct):
    type: str | None = None
    role: str | None = None
    id: str | None = None


class _ToolItem(Struct):
    tools: list[Object] = []


class _Format(Struct):
    type: str


def to_chat(fields: Object, translation: Translation) -> tuple[Object, ReplyOptions]:
    refuse(fields, _REFUSED)
    request = read(fields, _Request)
    translation.drop_others(fields, *_SAME, *_REFUSED, *_Request.__struct_fields__)

    items = request.input
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    kinds = [_kind(item, f"input[{index}]") for index, item in enumerate(items)]

    toolbox = Toolbox(translation)
    toolbox.add(request.tools or [], "tools")
    for index, kind in enumerate(kinds):
        if kind in ("additional_tools", "tool_search_output"):
            where = f"input[{index}]"
            toolbox.add(read(items[index], _ToolItem, where).tools, f"{where}.tools")
    toolbox.assign_names()

    history = History(translation, toolbox, request.instructions)
    for index, kind in enumerate(kinds):
        history.add(kind, items[index], f"input[{index}]")
    messages = history.messages()
    if not messages:
        raise RequestError("input", "There is nothing to send to the model.")

    reasoning, text = request.reasoning or {}, request.text or {}
    translation.drop_others(reasoning, "effort", under="reasoning.")
    translation.drop_others(text, "format", under="text.")
    offer = toolbox.offer(request.tool_choice)
    include = fields.get("include")
    logprobs = isinstance(include, list) and "message.output_text.logprobs" in include
    body = pick(fields, *_SAME) | present(
        messages=messages,
        **offer,
        parallel_tool_calls=request.parallel_tool_calls if offer else None,
        # The older name: servers that know only it ignore the newer one without a word.
        max_tokens=request.max_output_tokens,
        reasoning_effort=reasoning.get("effort"),
        response_format=_response_format(text.get("format")),
        logprobs=True if logprobs or request.top_logprobs else None,
        stream=True,
        stream_options={"include_usage": True},
    )
    if "logprobs" not in body:
        body.pop("top_logprobs", None)
    return body, ReplyOptions(
        stream=bool(request.stream),
        model=request.model or "",
        tools=toolbox.by_name,
        echo=pick(fields, "tools", "tool_choice", "parallel_tool_calls", "metadata"),
    )


def _kind(item: Object, where: str) -> str:
    head = read(item, _Item, where)
    return head.type or ("item_reference" if head.id and not head.role else "message")


def _response_format(format: Object | None) -> Object | None:
    kind = "text" if format is None else read(format, _Format, "text.format").type
    if format is None or kind == "text":
        return None
    if kind == "json_schema":
        return {"type": kind, kind: pick(format, "name", "description", "schema", "strict")}
    if kind == "json_object":
        return {"type": kind}
    raise RequestError("text.format.type", "It must be text, json_object or json_schema.")
