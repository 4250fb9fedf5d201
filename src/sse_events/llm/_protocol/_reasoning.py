"""Reasoning and signatures, packed for the client to bring back on its next turn.

Clients store these values, so the format is fixed: docs/requests.md describes version 1.
A change needs a new prefix, and `unpack` must go on reading the old one.
"""

from base64 import b64decode, urlsafe_b64encode
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from ._common import Object
from ._json import dumps, loads

PREFIX = "sse-events.v1."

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
DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ReasoningState(Struct, omit_defaults=True):
    text: dict[str, str] = {}  # By the Chat field that it came in.
    details: list[Object] = []  # Chat's `reasoning_details`.
    parts: list[Object] = []  # Reasoning that came as Chat content parts.
    opaque: Object = {}  # Signatures on the Chat message.
    calls: dict[str, Object] = {}  # Signatures on tool calls, by call id.
    item: Object | None = None  # A Responses upstream's reasoning item.


_decoder = Decoder(ReasoningState)


def pack(state: ReasoningState) -> str:
    return PREFIX + urlsafe_b64encode(dumps(state)).decode()


def unpack(value: object) -> ReasoningState | None:
    """The state in a value, or None if the value is not ours."""
    if not (isinstance(value, str) and value.startswith(PREFIX)):
        return None
    try:
        return loads(b64decode(value.removeprefix(PREFIX), b"-_", validate=True), _decoder)
    except ValueError:
        return None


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
