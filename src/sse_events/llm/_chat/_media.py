"""The images and the sound of a Chat answer, and how the server wants them back."""

from functools import partial

from .._json._codec import present
from .._json._wire import Object
from .._output._limits import OutputLimit
from .._output._media import Media, media_of
from .._output._verbatim import Fields, Keeper, build, string
from .._output._writer import Writer


class ChatMedia:
    def __init__(self, limit: OutputLimit) -> None:
        self._keep = Keeper(limit).keep
        self._images: list[bytes] = []
        self._audio_id = ""

    def add_image(self, image: Fields, writer: Writer) -> None:
        """An entry of `images`, which is where OpenRouter and LiteLLM put one."""
        self._images.append(encoded := self._keep(image))
        writer.add_media(partial(_image, encoded))

    def add_audio(self, piece: Fields, writer: Writer) -> None:
        self._audio_id = string(piece, "id") or self._audio_id
        if string(piece, "data"):
            writer.add_media(partial(_sound, self._keep(piece)))

    def message_fields(self) -> Object:
        """A sound goes back as its id, and an image whole."""
        audio = {"id": self._audio_id} if self._audio_id else None
        return present(images=list(map(build, self._images)) or None, audio=audio)


def _image(encoded: bytes) -> list[Media]:
    url = (raw := build(encoded)).get("image_url")
    return media_of("image/*", None, url.get("url") if isinstance(url, dict) else url, raw)


def _sound(encoded: bytes) -> list[Media]:
    """Only the request says which format it has."""
    raw = build(encoded)
    return media_of("audio/*", raw.get("data"), None, raw)
