"""What a reader of an answer is given."""

import json
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..._controls import spell_controls
from ..._errors import SSEError
from .._ending._outcome import Reason
from .._output._media import Media
from .._output._tool_call import ToolCall
from .._protocols import PROTOCOLS
from ._retryable import is_retryable

DeltaKind = Literal["text", "reasoning", "refusal", "arguments"]
FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "pause"]


class Delta(NamedTuple):
    """The next piece of an answer. Its text is never empty."""

    kind: DeltaKind
    text: str
    call: int | None = None  # For arguments: which call, counted from 0 in the order they began.


class Citation(NamedTuple):
    """A source that the server names. `text[start:end]` is the part of the answer that cites it."""

    url: str | None
    title: str | None
    start: int | None
    end: int | None
    raw: dict[str, Any]  # The server's own object.


class Usage(NamedTuple):
    """Tokens. The input includes the cached ones. A count that the server left out is None."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    def __add__(self, other: "Usage | None") -> "Usage":  # type: ignore[override]
        """Add the counts. None, which is the usage of an answer without any, adds nothing."""
        if other is None:
            return self
        if not isinstance(other, Usage):
            return NotImplemented
        return Usage._make(map(_add_counts, self, other))

    def __radd__(self, other: int | None) -> "Usage":
        """`sum` starts from 0."""
        return self if other in (0, None) else NotImplemented


def _add_counts(one: int | None, other: int | None) -> int | None:
    return other if one is None else one + (other or 0)


class _Lazy:
    """Fills in a field of `Answer` that is not set, when it is first read."""

    __slots__ = ("_builders",)

    if not TYPE_CHECKING:  # A checker would then allow any attribute.

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dataclass_fields__:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            build = getattr(self, "_builders", {}).get(name)
            # With no builder, the answer is from a pickle that is older than the field.
            value = build() if build else getattr(Answer(), name)
            object.__setattr__(self, name, value)
            return value


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer(_Lazy):
    """All that a model said in one turn."""

    # A pickle holds these by position, so a new field goes last.
    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    finish_reason: FinishReason | None = None  # None only in a `partial`.
    usage: Usage | None = None
    id: str | None = None
    model: str | None = None
    # What to append to the next request's `messages`, `input` or `contents`.
    history: list[dict[str, Any]] = field(default_factory=list, repr=False)
    citations: list[Citation] = field(default_factory=list, repr=False)
    # The server's own object, which may have a cost.
    raw_usage: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    media: list[Media] = field(default_factory=list, repr=False)

    def results(self, outputs: Mapping[str, object]) -> list[dict[str, Any]]:
        """What to append after `history`, given each call's output by the call's id.

        An output that is not a `str` is sent as JSON text. Raises `ValueError` unless there is
        exactly one for each call.
        """
        ids = dict.fromkeys(call.id for call in self.calls)
        if missing := [id for id in ids if id not in outputs]:
            raise ValueError(f"these calls have no result: {missing}")
        if unknown := [id for id in outputs if id not in ids]:
            raise ValueError(f"the answer has no calls with these ids: {unknown}")
        if not ids:
            return []
        texts = {id: _as_text(outputs[id]) for id in ids}
        for reader in PROTOCOLS.values():
            if results := reader.results(self.history, texts):
                return results
        raise ValueError("the answer's history does not have its calls")

    def as_dict(self) -> dict[str, Any]:
        """Every field as JSON types. Tuples become objects, and the data of media base64."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "calls": [call._asdict() for call in self.calls],
            "citations": [citation._asdict() for citation in self.citations],
            "usage": self.usage and self.usage._asdict(),
            "media": [
                each._asdict() | {"data": each.data and b64encode(each.data).decode()}
                for each in self.media
            ],
        }


def _as_text(output: object) -> str:
    return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)


def defer(answer: Answer, builders: dict[str, Callable[[], object]]) -> None:
    """Build these fields when they are first read. That decodes JSON, and few callers need them."""
    for name in builders:
        object.__delattr__(answer, name)
    object.__setattr__(answer, "_builders", builders)


class AnswerError(SSEError):
    """The stream gave no whole answer. `partial` is what came before, with no calls.

    `code` and `message` are the upstream's if it reported the error. Otherwise there is no code,
    and the message is a fixed text.
    """

    _type: str | None = None  # The upstream's class of error, which is broader than its code.

    def __init__(self, reason: Reason, message: str, code: str | None, partial: Answer) -> None:
        super().__init__(reason, message, code, partial)
        self.reason = reason
        self.message = message
        self.code = code
        self.partial = partial

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed if it is sent again."""
        return is_retryable(self.reason, self.code, self._type)

    def __str__(self) -> str:
        said = f"{self.message} ({self.code})" if self.code else self.message
        # A traceback is printed as it is, so the upstream's control characters are spelled out.
        return f"{self.reason}: {spell_controls(said)}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"  # Without the answer, which logs would keep.
