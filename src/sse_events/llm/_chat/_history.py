"""An assistant's turn, as a Chat server wants it back in the next request."""

from collections import defaultdict

from .._json._codec import pick
from .._json._wire import Object
from .._output._reasoning import ReasoningState
from .._output._verbatim import members
from ._reasoning import CALL_FIELDS, OPAQUE_FIELDS, TEXT_FIELDS, THINKING_BLOCKS, Details


def call_entry(id: str, name: str, arguments: str) -> Object:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def assistant_message(
    text: str, refusal: str, reasoning: list[ReasoningState], calls: list[Object]
) -> Object:
    # To a server that does not know `refusal`, a message with nothing else would be empty.
    text = text or ("" if calls else refusal)
    # Beside calls, "" is what every server takes. llama-cpp-python and LM Studio refuse null.
    message: Object = {"role": "assistant", "content": text}
    if reasoning:
        _restore_reasoning(reasoning, message, calls)
    if refusal:
        message["refusal"] = refusal
    if calls:
        message["tool_calls"] = calls
    return message


def text_history(text: str) -> list[Object]:
    return [assistant_message(text, "", [], [])]


def results(history: list[Object], outputs: dict[str, str]) -> list[Object]:
    ids = [call["id"] for call in members(history, "tool_calls")]
    return [{"role": "tool", "tool_call_id": id, "content": outputs[id]} for id in ids]


def _is_text(part: Object) -> bool:
    return part.get("type") == "text" and isinstance(part.get("text"), str)


def _restore_reasoning(states: list[ReasoningState], message: Object, calls: list[Object]) -> None:
    """Put reasoning and signatures back in the fields where the upstream sent them."""
    texts: defaultdict[str, list[str]] = defaultdict(list)
    details = Details()
    parts: list[Object] = []
    signatures: dict[str, Object] = {}
    for state in states:
        for name, text in pick(state.text, *TEXT_FIELDS).items():
            texts[name].append(text)
        for detail in state.details:
            details.add(detail)
        parts += state.parts
        signatures |= state.calls
        message |= pick(state.opaque, *OPAQUE_FIELDS)

    message |= {name: "".join(pieces) for name, pieces in texts.items()}
    for detail in details.joined():
        field = "thinking_blocks" if detail.get("type") in THINKING_BLOCKS else "reasoning_details"
        message.setdefault(field, []).append(detail)
    if parts:
        text = message["content"]
        if all(map(_is_text, parts)):  # A <think> block goes back where it was, in plain content.
            message["content"] = "".join([part["text"] for part in parts]) + text
        else:
            message["content"] = [*parts, {"type": "text", "text": text}] if text else parts
    for call in calls:
        call |= pick(signatures.get(call["id"], {}), *CALL_FIELDS)
