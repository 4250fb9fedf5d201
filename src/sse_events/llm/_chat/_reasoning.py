"""Where Chat servers put reasoning and its signatures, and how they want both back."""

from typing import Any

from .._json._codec import dumps
from .._json._wire import Object
from .._output._limits import OutputLimit, Signatures
from .._output._reasoning import ReasoningBuilder, ReasoningState

# Where Chat servers put reasoning, and want it back. A new field needs only a row here. A field
# holds the reasoning's "text", or an opaque signature on the "message" or on a "call". Of several
# texts in one delta, the client is sent the first.
REASONING_FIELDS = (
    ("reasoning_content", "text"),
    ("reasoning", "text"),
    ("reasoning_text", "text"),
    ("extra_content", "message"),
    ("reasoning_opaque", "message"),
    ("extra_content", "call"),
    ("provider_specific_fields", "call"),
    ("thought_signature", "call"),
)
TEXT_FIELDS = tuple(name for name, holds in REASONING_FIELDS if holds == "text")
OPAQUE_FIELDS = tuple(name for name, holds in REASONING_FIELDS if holds == "message")
CALL_FIELDS = tuple(name for name, holds in REASONING_FIELDS if holds == "call")

# The kinds of `reasoning_details` that have text, and the key that holds it.
DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}
# LiteLLM streams Anthropic's blocks in `thinking_blocks`. They are kept as details of these types.
THINKING_BLOCKS = ("thinking", "redacted_thinking")


def detail_text(detail: Object) -> str:
    text = detail.get(DETAIL_TEXT.get(str(detail.get("type")), ""))
    return text if isinstance(text, str) else ""


class Details:
    """Joins fragments of `reasoning_details` into the blocks that their signatures cover."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Object, bytearray]] = []  # Each with its text as UTF-8.

    def __len__(self) -> int:
        return len(self._blocks)

    def add(self, fragment: Object) -> int:
        """Add a fragment, and return how many bytes are kept beside its text."""
        text_key = DETAIL_TEXT.get(str(fragment.get("type")))
        text = detail_text(fragment)
        if not (text_key and self._continues(fragment, text)):
            self._blocks.append(({}, bytearray()))
        self.extend(text)
        block = self._blocks[-1][0]
        new: dict[str, Any] = {
            key: value
            for key, value in fragment.items()
            if key != text_key and (key not in block or (value and value != block[key]))
        }
        block.update(new)
        return len(dumps(new)) if new else 0

    def extend(self, text: str) -> None:
        """Add text to the last block."""
        self._blocks[-1][1].extend(text.encode("utf-8", "surrogatepass"))

    def without_repeat(self, fragment: Object) -> Object:
        """The fragment, without its thinking if that is all that the open block has already."""
        text = detail_text(fragment)
        if fragment.get("type") == "thinking" and self._continues(fragment, text):
            is_repeat = self._blocks[-1][1] == text.encode("utf-8", "surrogatepass")
            return fragment | {"thinking": ""} if is_repeat else fragment
        return fragment

    def _continues(self, fragment: Object, text: str) -> bool:
        if not self._blocks:
            return False
        last = self._blocks[-1][0]
        sealed = last.get("signature") and (text or fragment.get("signature"))
        return not sealed and all(last.get(key) == fragment.get(key) for key in ("type", "index"))

    def joined(self) -> list[Object]:
        return [
            block | {key: text.decode("utf-8", "surrogatepass")}
            if (key := DETAIL_TEXT.get(str(block.get("type"))))
            else block
            for block, text in self._blocks
        ]


class ChatReasoning(ReasoningBuilder):
    """One stretch of reasoning, gathered as the upstream wants it back."""

    def __init__(self, limit: OutputLimit) -> None:
        self.fields: set[str] = set()  # Which of `TEXT_FIELDS` held the text.
        self.opaque = Signatures(limit)  # Those of the message.
        self.calls: dict[str, Signatures] = {}  # By call id.
        self.details = Details()
        self._limit = limit
        self._part_type: str | None = None
        self._part_signature = ""
        self._think_block = self._think_text = ""

    def add_detail(self, detail: Object, counted: int) -> None:
        """`counted` is how much of the detail's text is also output, and counted as that."""
        blocks = len(self.details)
        self._limit.spend(self.details.add(detail) + max(len(detail_text(detail)) - counted, 0))
        if len(self.details) > blocks:
            self._limit.spend_item()

    def add_part(self, part_type: str, signature: str) -> None:
        """The reasoning came as a content part of this type."""
        self._limit.spend(len(signature))
        self._part_type = part_type
        self._part_signature = signature or self._part_signature

    def add_think_block(self, block: str, text: str) -> None:
        """This text of the reasoning came in the content, as this `<think>` block."""
        self._think_block, self._think_text = block, text

    def state(self, text: str) -> ReasoningState:
        text = text.replace(self._think_text, "", 1)
        signed = {"signature": self._part_signature} if self._part_signature else {}
        parts: list[Object] = []
        if self._part_type == "thinking":
            parts = [{"type": "thinking", "thinking": [{"type": "text", "text": text}], **signed}]
        elif self._part_type:
            summary = [{"type": "summary_text", "text": text, **signed}]
            parts = [{"type": "reasoning", "summary": summary}]
        if self._think_block:
            parts.append({"type": "text", "text": self._think_block})
        return ReasoningState(
            text={name: text for name in TEXT_FIELDS if name in self.fields},
            details=self.details.joined(),
            parts=parts,
            opaque=dict(self.opaque),
            calls={id: dict(signatures) for id, signatures in self.calls.items()},
        )
