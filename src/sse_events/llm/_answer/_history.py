"""An answer as its upstream wants it back in the next request."""

from contextlib import suppress

from msgspec import Struct
from msgspec.json import Decoder

from .._chat_upstream._messages import MessageList
from .._protocol._calls import CUSTOM, FUNCTION, unwrap_input
from .._protocol._common import Object
from .._protocol._json import loads
from .._protocol._reasoning import DETAIL_TEXT, ReasoningState, detail_text
from .._protocol._responses import STREAMED_CALLS
from ._values import Answer, ToolCall
from ._writer import whole_characters


class _Output(Struct):
    output: list[Object]


class _Terminal(Struct):
    response: _Output


_TERMINAL = Decoder(_Terminal)


def chat_history(answer: Answer, reasoning: ReasoningState) -> list[Object]:
    for detail in reasoning.details:
        if text := detail_text(detail):
            detail[DETAIL_TEXT[detail["type"]]] = whole_characters(text)
    messages = MessageList()
    messages.add_reasoning(reasoning)
    messages.add_assistant(answer.text, answer.refusal, new_paragraph=False)
    for call in answer.calls:
        messages.add_call(*call)
    return messages.build()[:1]  # The rest stands in for results, which the caller will add.


def responses_history(
    answer: Answer, custom_ids: set[str], carried: list[Object], terminal: bytes
) -> list[Object]:
    """The terminal's own items, which also have hosted tools' work and fields that we do not know.

    Some terminals list nothing, or not what was streamed. The items are then made from the answer.
    """
    calls = {call.id: _call_item(call, call.id in custom_ids) for call in answer.calls}
    items = _listed_items(terminal, calls)
    if not _has_everything(items, answer, carried):
        said = answer.text + answer.refusal
        message = [{"type": "message", "role": "assistant", "content": said}] if said else []
        items = [*carried, *message, *calls.values()]
    while items and items[-1].get("type") == "reasoning":
        items.pop()  # The API refuses reasoning that led to nothing.
    return items


def _call_item(call: ToolCall, is_custom: bool) -> Object:
    kind = CUSTOM if is_custom else FUNCTION
    value = unwrap_input(call.arguments) if is_custom else call.arguments
    return {"type": kind.item, "call_id": call.id, "name": call.name, kind.field: value}


def _listed_items(terminal: bytes, calls: dict[str, Object]) -> list[Object]:
    """The terminal's output, without a call that is not among the answer's."""
    items = []
    with suppress(ValueError):
        for item in loads(terminal, _TERMINAL).response.output:
            if str(item.get("type")) not in STREAMED_CALLS:
                items.append(item)
            elif call := calls.get(str(item.get("call_id"))):
                items.append(item | call)
    return items


def _has_everything(items: list[Object], answer: Answer, carried: list[Object]) -> bool:
    types = [str(item.get("type")) for item in items]
    has_message = any(item.get("type") == "message" and item.get("content") for item in items)
    return (
        sum(each in STREAMED_CALLS for each in types) == len(answer.calls)
        and (has_message or not (answer.text or answer.refusal))
        and types.count("reasoning") >= len(carried)
        and _count_encrypted(items) >= _count_encrypted(carried)
    )


def _count_encrypted(items: list[Object]) -> int:
    return sum(bool(item.get("encrypted_content")) for item in items)
