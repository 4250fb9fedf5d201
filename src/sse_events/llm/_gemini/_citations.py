"""The sources of a Gemini answer: what it was grounded in, and what it recited."""

from collections.abc import Callable, Iterator

from msgspec import convert

from .._json._codec import dumps, pick
from .._json._wire import Object
from .._output._limits import OutputLimit
from .._output._offsets import characters_before
from .._output._verbatim import Fields, build, first_string
from .._output._writer import Writer
from ._shapes import Candidate, Segment, Support

Span = tuple[int, int]
# Each citation's `raw` repeats its support's list of chunks, so a longer list is left out.
_MAX_LISTED = 64


class Sources:
    """They are kept until the answer ends, since they may come before the text that they cite."""

    def __init__(self, limit: OutputLimit, keep: Callable[[Fields], bytes]) -> None:
        self._limit = limit
        self._keep = keep
        self._chunks: list[bytes] = []  # A support's indexes count across the whole stream.
        self._supports: list[bytes] = []
        self._recitations: list[bytes] = []

    def __bool__(self) -> bool:
        return bool(self._chunks or self._recitations)

    def add(self, candidate: Candidate) -> bool:
        """Return whether the candidate had any."""
        room = self._limit.room
        if grounding := candidate.grounding_metadata:
            chunks = self._keep_all(grounding.grounding_chunks)
            is_repeated = chunks[: len(self._chunks)] == self._chunks  # It lists all so far.
            self._chunks += chunks[len(self._chunks) :] if is_repeated else chunks
            self._supports += self._keep_all(grounding.grounding_supports)
        if recited := candidate.citation_metadata:
            self._recitations += self._keep_all(recited.citation_sources or recited.citations)
        return self._limit.room != room

    def cite(self, text: str, writer: Writer) -> None:
        utf8 = text.encode()
        cited = list(self._cited())
        spans = list(_locate(utf8, [segment for _, _, segment in cited]))
        characters = characters_before(utf8, {offset for span in spans for offset in span or ()})
        for (raw, source, _), span in zip(cited, spans, strict=True):
            start, end = (characters[span[0]], characters[span[1]]) if span else (None, None)
            url, title = first_string(source, "uri", "sourceUri"), first_string(source, "title")
            writer.keep_citation(raw, url, title, start, end)

    def _keep_all(self, values: list[Fields] | None) -> list[bytes]:
        return [self._keep(each) for each in values or ()]

    def _cited(self) -> Iterator[tuple[Object, Object, Segment | None]]:
        """Each citation's raw form, the object in it that has the URL, and its segment."""
        chunks = [build(each) for each in self._chunks]
        unused = dict.fromkeys(range(len(chunks)))
        for encoded in self._supports:
            support = convert(raw := build(encoded), Support)
            indices = support.grounding_chunk_indices or ()
            if len(indices) > _MAX_LISTED:
                encoded = dumps(raw := pick(raw, "segment"))
            for index in indices:
                if 0 <= index < len(chunks):
                    self._limit.spend(len(encoded) + len(self._chunks[index]))
                    unused.pop(index, None)
                    yield chunks[index] | raw, _source(chunks[index]), support.segment
        for index in unused:
            yield chunks[index], _source(chunks[index]), None
        for raw in map(build, self._recitations):
            yield raw, raw, convert(raw, Segment)


def _source(chunk: Object) -> Object:
    """A chunk has one member, which is named for its kind: `web`, `maps`, `retrievedContext`."""
    return next((each for each in chunk.values() if isinstance(each, dict)), {})


def _locate(utf8: bytes, segments: list[Segment | None]) -> Iterator[Span | None]:
    """Where each segment is. Offsets may count from an unnamed part, so its own text decides."""
    after, may_search = 0, True
    for segment in segments:
        if not segment:
            yield None
            continue
        start, end = segment.start_index or 0, segment.end_index or 0
        quote = (segment.text or "").encode()
        if quote and not (
            end - start == len(quote) and start >= 0 and utf8.startswith(quote, start)
        ):
            # Segments come in order. One miss ends the searches, so that time stays linear.
            start = utf8.find(quote, after) if may_search else -1
            end, may_search = start + len(quote), start >= 0
        after = max(after, start) if start <= len(utf8) else after
        yield (start, end) if 0 <= start < end <= len(utf8) else None
