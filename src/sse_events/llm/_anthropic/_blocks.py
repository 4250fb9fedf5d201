"""A message's content blocks, and the history that is made of them."""

from msgspec import Struct

from .._json._codec import is_json, pick, whole_characters
from .._json._wire import Object
from .._output._arguments import is_truncated_json
from .._output._limits import Text
from .._output._verbatim import build, build_arguments, members
from .._output._writer import Call

# What the API refuses to take back from a model that a fallback model took over from.
_LOST_IN_A_FALLBACK = ("thinking", "redacted_thinking", "connector_text", "tool_use")
_THINKING = ("thinking", "redacted_thinking")


class Block(Struct):
    type: str
    fields: bytes  # The block as it started.
    changes: bytes = b"{}"  # The fields that a delta set whole, such as the signature.
    citations: list[bytes] = []
    text: Text | None = None  # Text, thinking or a tool's input. It grows by deltas,
    delta_field: str = ""  # which have it in this field.
    first_input: str = ""  # An input that came with the start. It counts if no delta follows.
    call: Call | None = None
    is_open: bool = True
    is_dropped: bool = False  # It is no call, and no part of the history.

    def is_cut(self, at_the_limit: bool) -> bool:
        """`at_the_limit` says that the model was stopped while this was the last block."""
        if self.text and self.delta_field == "partial_json":
            input = self.text.value()
            return not is_json(input) if at_the_limit else is_truncated_json(input)
        return at_the_limit and self.type == "thinking" and not self.build().get("signature")

    def withdraw_if_incomplete(self) -> None:
        """A fallback model writes again what the first model had not finished."""
        if self.is_dropped and self.text and not self.call:
            self.text.replace("")
            self.citations.clear()

    def build(self) -> Object:
        block = build(self.fields) | build(self.changes)
        text = whole_characters(self.text.value()) if self.text else ""
        if self.delta_field == "partial_json":
            block["input"] = build_arguments(text)
        elif self.delta_field:
            block[self.delta_field] = text
        if self.call:
            block["id"] = whole_characters(self.call.id)
        if self.citations:
            block["citations"] = [build(each) for each in self.citations]
        return block


def served_by(fallback: Block) -> str | None:
    """A `fallback` block marks where another model went on, after a refusal. This is that model."""
    match fallback.build():
        case {"to": {"model": str(model)}}:
            return model
    return None


def drop_before_fallback(blocks: list[Block]) -> None:
    has_fallback = False
    for block in reversed(blocks):
        has_fallback |= block.type == "fallback"
        block.is_dropped |= has_fallback and block.type in _LOST_IN_A_FALLBACK


def history(blocks: list[Block], was_cut: bool) -> list[Object]:
    kept = [each for each in blocks if not each.is_dropped and (not each.call or each.call.whole)]
    content = [block.build() for block in kept]
    # A server's tool that a cut or a fallback left without its result does not go back.
    kinds = [block.type for block in kept]
    if was_cut and "tool_use" not in kinds:
        settled = len(kinds)
    else:
        settled = len(kinds) - kinds[::-1].index("fallback") if "fallback" in kinds else 0
    answered = {str(block.get("tool_use_id")) for block in content}
    content[:settled] = [each for each in content[:settled] if not _lacks_result(each, answered)]
    # The API refuses an empty text block, an empty message, and one that ends in thinking.
    content = [each for each in content if "type" in each and each.get("text") != ""]
    while content and _says_nothing(content[-1]):
        content.pop()
    has_output = any(block["type"] != "fallback" for block in content)
    return [{"role": "assistant", "content": content}] if has_output else []


def text_history(text: str) -> list[Object]:
    """The API refuses white space at the end of a message that the model is to continue."""
    return [{"role": "assistant", "content": [{"type": "text", "text": text.rstrip()}]}]


def results(history: list[Object], outputs: dict[str, str]) -> list[Object]:
    blocks = [
        {"type": "tool_result", "tool_use_id": block["id"], "content": outputs[block["id"]]}
        | pick(block, "toolset_name")
        for block in members(history, "content")
        if block.get("type") == "tool_use"
    ]
    return [{"role": "user", "content": blocks}] if blocks else []


def _lacks_result(block: Object, answered: set[str]) -> bool:
    return str(block.get("type")).endswith("_tool_use") and str(block.get("id")) not in answered


def _says_nothing(block: Object) -> bool:
    return block["type"] in _THINKING or str(block.get("text")).isspace()
