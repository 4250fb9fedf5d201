"""What a reader of any protocol tells a writer.

The reader handles the upstream's quirks, so a writer is told of each delta once, and of a call only
when it has a name. The writer owns the order and the form of what the client gets.
"""

import hashlib
from abc import ABC, abstractmethod
from typing import Literal, Protocol, TypeVar

from msgspec import Raw

from .._ending._failure import Failure
from .._json._codec import dumps
from .._json._wire import Logprob, Object, UrlCitation
from .._usage import Totals
from ._arguments import is_truncated_json
from ._limits import OutputLimit, Text
from ._media import BuildMedia
from ._options import ReplyOptions
from ._reasoning import ReasoningBuilder

TextKind = Literal["text", "reasoning", "refusal"]
B = TypeVar("B", bound=ReasoningBuilder)


class Progress(Protocol):
    """What a writer may ask about the response that is being read."""

    response_id: str
    model: str
    service_tier: str | None

    def totals(self) -> Totals | None: ...
    def see_skipped(self, count: int = 1) -> None: ...


class Call:
    """A tool call. Its reader adds to `arguments`, and closes it once it is known to be whole."""

    __slots__ = ("arguments", "custom", "id", "name", "namespace", "whole")

    def __init__(self, id: str, name: str, custom: bool, arguments: Text) -> None:
        self.id = id
        self.name = name  # It may still grow: some servers send it in pieces.
        self.namespace: str | None = None  # Its reader sets this, if the tool is one of a group.
        self.custom = custom  # The arguments are free text, and not JSON.
        self.arguments = arguments
        self.whole = False

    def is_truncated(self) -> bool:
        return not self.custom and is_truncated_json(self.arguments.value())

    def close(self) -> None:
        self.whole = True
        if self.custom:
            return
        written = self.arguments.value().strip()
        if not written:
            self.arguments.add("{}")
        elif written == "null":
            self.arguments.replace("{}")


class Writer(ABC):
    """A subclass writes the abstract methods. By default the rest drop or only keep their input."""

    keeps_citations = True  # If not, a reader need not build them for `keep_citation`.

    def __init__(self, options: ReplyOptions, progress: Progress, limit: OutputLimit) -> None:
        self.started = False
        self.streams = options.stream  # If not, the client gets one body, with its own status.
        self._created: float = options.created
        self._options = options
        self._progress = progress
        self._limit = limit
        self._reasoning: ReasoningBuilder | None = None

    @abstractmethod
    def open_text(self, kind: TextKind) -> Text:
        """Start a part of the answer. A reader may add to several at a time."""

    @abstractmethod
    def open_call(self, id: str, name: str, custom: bool, arguments: str) -> Call:
        """Start a call. `arguments` are those that came before its name."""

    @abstractmethod
    def complete(self, finish_reason: str | None) -> None:
        """The response ended. A call that has not been closed was cut."""

    @abstractmethod
    def fail(self, failure: Failure) -> None:
        """The response failed. No call may be offered as whole."""

    def resume_text(self, kind: TextKind) -> Text:
        """As `open_text`, for an upstream with one text of each kind, which it switches between."""
        return self.open_text(kind)

    def date(self, created: float | None) -> None:
        """Take the upstream's time of creation, if a client could hold it."""
        if created and 0 < created < 2**63:
            self._created = created

    def start(self) -> None:
        """The response's id is known. This may come many times, after output, or never."""
        self.started = True

    def new_call_id(self, calls_before: int) -> str:
        """An id for a call that the upstream gave none of its own."""
        return self._make_id("call", calls_before)

    def correct_call(self, call: Call, name: str, arguments: str) -> None:
        """A call's finished item contradicts what came before it. The call is then open again."""
        call.name, call.whole = name, False
        call.arguments.replace(arguments)

    def correct_call_id(self, call: Call, id: str) -> None:
        """The upstream's own id came only after the call was opened with another."""
        call.id = id

    def correct_text(self, kind: TextKind, parts: list[Text], whole: str) -> None:
        """Replace the text of all these parts with `whole`, which contradicts their deltas."""
        for index, part in enumerate(parts):
            part.replace("" if index else whole)

    def add_with_logprobs(self, text: Text, delta: str, logprobs: list[Logprob]) -> None:
        """A delta, possibly empty, of a part of the kind "text"."""
        if delta:
            text.add(delta)

    def cite(self, citation: UrlCitation, offset: int) -> None:  # noqa: B027
        """A URL citation. Its indexes count from `offset` in the whole of the answer's text."""

    def keep_citation(  # noqa: B027
        self, raw: Object, url: str | None, title: str | None, start: int | None, end: int | None
    ) -> None:
        """A citation of any type, as the server wrote it. It may come twice, and from `close`.

        `start` and `end` count characters in the whole of the answer's text.
        """

    def add_media(self, build: BuildMedia) -> None:  # noqa: B027
        """Images, or the next piece of a sound. The reader has counted what `build` holds."""

    def reasoning(self, builder: type[B], may_wait: bool = False) -> B:
        """Where reasoning and signatures that come in pieces are gathered for the next turn.

        `may_wait` is for signatures alone, which need not interrupt the text that they came with.
        """
        if self._reasoning is None:
            self._reasoning = builder(self._limit)
        return self._reasoning  # type: ignore[return-value]

    def carry(self, item: Object) -> None:  # noqa: B027
        """Reasoning that came as one finished item, as the upstream wants it back."""

    def moderate(self, moderation: Raw) -> None:  # noqa: B027
        """The `moderation` field of a finished response, which is most often null."""

    def _make_id(self, prefix: str, index: int) -> str:
        """An id that is unique to this response, and the same whenever it is converted."""
        seed = dumps([self._progress.response_id, self._options.fallback_id, index])
        return f"{prefix}_{hashlib.blake2s(seed, digest_size=12).hexdigest()}"


class WireWriter(Writer):
    """A writer whose client takes bytes."""

    keeps_citations = False

    def __init__(self, options: ReplyOptions, progress: Progress, limit: OutputLimit) -> None:
        super().__init__(options, progress, limit)
        self.out: list[bytes] = []  # Written and not yet sent. Whoever sends it clears it.

    def correct_call_id(self, call: Call, id: str) -> None:
        """The client has the first id, and uses it for both the call and its result."""

    @abstractmethod
    def keepalive(self) -> None:
        """Write something that is safe to send during silence."""
