"""Images and sounds in an answer. They stay encoded until someone asks, since each is large."""

from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple


class Media(NamedTuple):
    """An image, sound or other file that the model made. It has either `data` or a `url`."""

    mime_type: str  # Such as "image/png", or "audio/*" if the server did not name the format.
    data: bytes | None
    url: str | None
    raw: dict[str, Any]  # The server's own object.

    def __repr__(self) -> str:
        content = f"{len(self.data)} bytes" if self.data else f"url={self.url!r}"
        return f"<Media {self.mime_type!r}, {content}>"


# Decodes what one payload had. It never raises.
BuildMedia = Callable[[], list[Media]]


def media_of(mime_type: str, base64: object, url: object, raw: dict[str, Any]) -> list[Media]:
    """The media in a server's object, if it has any. A `data:` URL gives its type and its data."""
    if isinstance(url, str):
        head, comma, tail = url.partition(";base64,")
        scheme, _, named = head.partition(":")
        if comma and scheme == "data":
            mime_type, base64 = named or mime_type, tail
    if base64 and isinstance(base64, str):
        standard = base64.replace("-", "+").replace("_", "/")  # Servers use either alphabet.
        try:
            return [Media(mime_type, b64decode(standard + "=="), None, raw)]
        except ValueError:
            return [Media(mime_type, None, None, raw)]  # Only `raw` can show what came.
    return [Media(mime_type, None, url, raw)] if url and isinstance(url, str) else []


def build_media(builders: Iterable[BuildMedia]) -> list[Media]:
    return list(_with_whole_sounds(each for build in builders for each in build()))


def _with_whole_sounds(pieces: Iterable[Media]) -> Iterator[Media]:
    """A sound is streamed in many pieces. The whole has the type and `raw` of the first."""
    for is_sound, group in groupby(pieces, _is_sound):
        run = list(group)
        if is_sound:
            yield run[0]._replace(data=b"".join([each.data or b"" for each in run]))
        else:
            yield from run


def _is_sound(piece: Media) -> bool:
    return bool(piece.data) and piece.mime_type.startswith("audio/")
