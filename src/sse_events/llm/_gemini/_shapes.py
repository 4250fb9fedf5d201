"""What a Gemini upstream sends: the little that a passthrough watches, and all of it."""

from typing import Any

from msgspec import Raw

from .._json._sparse import Scalar, Shallow
from .._json._wire import Wire
from .._output._verbatim import Fields
from .._reading._fast_path import Shape, all_fixed


class UsageMetadata(Wire, rename="camel"):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    total_token_count: int | None = None
    cached_content_token_count: int | None = None
    thoughts_token_count: int | None = None


class Content(Wire):
    parts: list[Fields] | None = None


class WatchedCandidate(Wire, rename="camel"):
    index: int | None = None
    content: Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None


class Feedback(Wire, rename="camel"):
    block_reason: str | None = None


class WatchedChunk(Wire, rename="camel"):
    response_id: str | None = None
    model_version: str | None = None
    candidates: list[WatchedCandidate] | None = None
    prompt_feedback: Feedback | None = None
    usage_metadata: UsageMetadata | None = None
    error: Shallow = None
    object: Scalar = None  # A proxy's error may be {"object": "error", ...}.


class Segment(Wire, rename="camel"):
    """A span of the answer's text, in bytes of UTF-8. Gemini leaves out an index that is 0."""

    start_index: int | None = None
    end_index: int | None = None
    text: str | None = None


class Support(Wire, rename="camel"):
    segment: Segment | None = None
    grounding_chunk_indices: list[int] | None = None


class Grounding(Wire, rename="camel"):
    grounding_chunks: list[Fields] | None = None
    grounding_supports: list[Fields] | None = None


class Recitations(Wire, rename="camel"):
    citation_sources: list[Fields] | None = None
    citations: list[Fields] | None = None  # Vertex's name for them.


class Candidate(WatchedCandidate, rename="camel"):
    grounding_metadata: Grounding | None = None
    citation_metadata: Recitations | None = None


class Chunk(WatchedChunk, rename="camel"):
    type: Scalar = None  # Only a proxy's own events have one.
    candidates: list[Candidate] | None = None  # type: ignore[assignment]


class PartialArgument(Wire, rename="camel"):
    """One value of a call's arguments, or a piece of one that is a string."""

    json_path: str
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None
    null_value: Raw = Raw()
    will_continue: bool | None = None


class FunctionCall(Wire, rename="camel"):
    id: str | None = None
    name: str | None = None
    args: Raw = Raw()
    partial_args: list[PartialArgument] | None = None
    will_continue: bool | None = None


_TEXT_ROLE: dict[str, Any] = {"candidates.content.parts.text": "text"}
TEXT_SHAPE = Shape(all_fixed(Chunk) | _TEXT_ROLE)
WATCHED_TEXT_SHAPE = Shape(
    {
        **all_fixed(WatchedChunk),
        **_TEXT_ROLE,
        "candidates.content.parts": "filled",
        "candidates.content.parts.functionCall.partialArgs.stringValue": "text",
    }
)
