"""What a Responses upstream sends."""

from typing import Any

from msgspec import Raw, convert, structs
from msgspec.json import Decoder

from .._json._codec import load_field
from .._json._sparse import Scalar, Shallow, sparse
from .._json._wire import NULL, Logprob, Number, TokenCounts, Wire, with_fields
from .._output._limits import Index
from .._reading._fast_path import Shape, all_fixed
from ._call_kinds import CALL_KINDS

TERMINALS = {
    f"response.{end}" for end in ("completed", "incomplete", "failed", "cancelled", "done")
}
# The kinds of call whose value comes as text. Chat has no way to offer a tool of any other kind.
STREAMED_CALLS = {name: kind for name, kind in CALL_KINDS.items() if kind.events}
ITEM_TYPES = ("message", "reasoning", *STREAMED_CALLS)  # Those that a reader reads in full.
_CALL_VALUES = sorted({kind.field for kind in STREAMED_CALLS.values()})


class Part(Wire):
    type: str = "output_text"
    text: str | None = None
    refusal: str | None = None
    annotations: list[Raw] | None = None
    logprobs: list[Logprob] | None = None


class Item(with_fields(_CALL_VALUES, str | None)):  # type: ignore[misc]
    type: str = ""
    id: str | None = None
    status: str | None = None
    phase: str | None = None
    content: list[Part] | None = None
    summary: list[Part] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None


_PARTS = Decoder(list[Part] | None)
_Agent: Any = sparse(agent_name=Scalar)


def is_subagent(agent: object) -> bool:
    """In a response of several agents, only the root speaks to the user."""
    return isinstance(agent, dict) and agent.get("agent_name") not in (None, "", "/root", "root")


class AnyItem(with_fields(Item.__struct_fields__, Scalar)):  # type: ignore[misc]
    """An item before its type is known. A hosted tool's may have any shape, and is never built."""

    content: Raw = NULL
    summary: Raw = NULL
    agent: _Agent = None
    execution: Scalar = None

    def known(self) -> Item:
        """Decode this item in full. Only for a type that the converter reads."""
        fields = structs.asdict(self)
        for name in ("content", "summary"):
            raw = fields[name]
            fields[name] = None if raw is NULL else load_field(raw, _PARTS)
        return convert(fields, Item)


class IncompleteDetails(Wire):
    reason: str | None = None


class WatchedResponse(Wire):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    output: Scalar = None  # Only whether there is any.
    usage: TokenCounts | None = None
    service_tier: Scalar = None
    incomplete_details: IncompleteDetails | None = None
    error: Shallow = None


class Response(WatchedResponse):
    created_at: Number = None
    output: list[AnyItem] | None = None
    moderation: Raw = NULL


class WatchedEvent(Wire):
    """The fields of an event that show a response's progress. A passthrough decodes no more."""

    type: str | None = None
    object: Scalar = None
    delta: str | int | float | None = None
    response: WatchedResponse | None = None
    error: Shallow = None


class Event(with_fields(_CALL_VALUES, str | None, WatchedEvent)):  # type: ignore[misc]
    item_id: str | None = None
    output_index: Index | None = None
    content_index: Index | None = None
    summary_index: Index | None = None
    logprobs: list[Logprob] | None = None
    text: str | None = None
    refusal: str | None = None
    name: str | None = None
    part: Part | None = None
    annotation: Raw = NULL
    item: AnyItem | None = None
    response: Response | None = None
    agent: _Agent = None


EVENT = Decoder(Event)
RESPONSE = Decoder(Response)


# How events may differ on the fast path. `Shape` explains the roles.
_ROLES: dict[str, Any] = {**all_fixed(Event), "delta": "text or empty"}
RESPONSES_SHAPE = Shape(_ROLES)
ANY_ITEM_SHAPE = Shape({**_ROLES, "item_id": "free"})  # Some servers give each frame a new id.
RESPONSES_LOGPROBS_SHAPE = Shape({**_ROLES, "delta": "text"})  # Even an empty text is sent.
WATCHED_RESPONSES_SHAPE = Shape(all_fixed(WatchedEvent) | {"delta": "text or empty"})
