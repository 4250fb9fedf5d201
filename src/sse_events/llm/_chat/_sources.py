"""The sources that some servers list beside a chunk's choices, often again in every chunk."""

from msgspec import Raw, ValidationError, convert
from msgspec.json import Decoder

from .._json._codec import ANY, load_field
from .._json._sparse import Scalar, only
from .._json._wire import UrlCitation
from .._output._limits import OutputLimit, Table
from .._output._writer import Writer
from .._reading._progress import Progress

_LIST = Decoder(list[Raw])
_SOURCE = Decoder(str | only(url=Scalar, title=Scalar))


class Sources:
    def __init__(self, progress: Progress, limit: OutputLimit) -> None:
        self.citations: Table[str, UrlCitation] = Table(limit)  # By URL. They have no span.
        self.last_list = b""
        self._progress = progress
        self._limit = limit

    def read(self, encoded: Raw, writer: Writer) -> None:
        self.last_list = bytes(encoded)
        try:
            for source in load_field(encoded, _LIST):
                self._read_source(source, writer)
        except ValidationError:
            self._progress.see_skipped()

    def _read_source(self, source: Raw, writer: Writer) -> None:
        value = load_field(source, _SOURCE)
        is_bare = isinstance(value, str)
        citation = UrlCitation(value) if is_bare else convert(value, UrlCitation)
        if citation.url in self.citations:
            return
        self._limit.spend_item()
        self._limit.spend(len(citation.title or ""))
        self.citations.put(citation.url, citation)
        if writer.keeps_citations:
            raw = {"url": value} if is_bare else load_field(source, ANY)
            writer.keep_citation(raw, citation.url, citation.title, None, None)
