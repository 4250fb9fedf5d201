"""Reads a text's annotations. They stay encoded until then, since one may hold a whole file."""

from msgspec import Raw, convert
from msgspec.json import Decoder

from .._json._codec import ANY, load_field
from .._json._sparse import Scalar, only, scalars, sparse
from .._json._wire import UrlCitation
from ._writer import Writer

_FIELDS = scalars(*UrlCitation.__struct_fields__, "filename", "index")
_ANNOTATION = Decoder(only(type=Scalar, url_citation=sparse(**_FIELDS), **_FIELDS))


def url_citation(annotation: Raw) -> UrlCitation | None:
    """The one type of annotation that converters carry. It may be nested under its type's name."""
    fields = load_field(annotation, _ANNOTATION)
    if fields.get("type") != "url_citation":
        return None
    return convert(fields.get("url_citation") or fields, UrlCitation)


def keep_citation(writer: Writer, annotation: Raw, offset: int) -> None:
    """Give the writer an annotation that cites anything. Its indexes count from `offset`."""
    if not writer.keeps_citations:
        return
    fields = load_field(annotation, _ANNOTATION)
    if not str(fields.get("type")).endswith("citation"):
        return
    if isinstance(nested := fields.get("url_citation"), dict):
        fields = nested
    url, title = fields.get("url"), fields.get("title") or fields.get("filename")
    start, end = (fields.get(name, fields.get("index")) for name in ("start_index", "end_index"))
    writer.keep_citation(
        load_field(annotation, ANY),
        url if isinstance(url, str) else None,
        title if isinstance(title, str) else None,
        max(start + offset, 0) if type(start) is int else None,
        max(end + offset, 0) if type(end) is int else None,
    )
