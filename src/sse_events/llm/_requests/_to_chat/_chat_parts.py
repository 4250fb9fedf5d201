"""The content parts of a Responses request, as Chat's."""

import re

from msgspec import Struct

from ..._json._codec import present
from ..._json._wire import Object
from .._fields import RequestError

_TEXT_TYPES = ("input_text", "output_text", "text", "refusal", "summary_text", "reasoning_text")
_AUDIO_URL = re.compile(r"data:audio/(?:x-)?([\w.]++)[^,]*;base64,")
_AUDIO_FORMATS = {"mpeg": "mp3", "wave": "wav", "vnd.wave": "wav"}  # The rest are their subtype.
_CIPHERTEXT_PREFIX = "gAAAAA"  # How every value that OpenAI encrypted begins.

UNREADABLE = (
    "Another provider encrypted this, and a Chat upstream cannot read it. Start a new conversation."
)


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_id: str | None = None
    file_data: str | None = None
    filename: str | None = None
    audio_url: str | None = None
    input_audio: Object | None = None
    encrypted_content: str | None = None
    prompt_cache_breakpoint: Object | None = None

    def any_text(self) -> str:
        return self.refusal or self.text or ""


def chat_part(part: Part, where: str, index: int) -> Object:
    """`index` is its place in the content at `where`."""
    if part.type in _TEXT_TYPES:
        return {"type": "text", "text": part.any_text()}
    if part.type == "encrypted_content" and (text := part.encrypted_content) is not None:
        # Codex files a message between agents here, and only OpenAI's servers encrypt it.
        if text.startswith(_CIPHERTEXT_PREFIX):
            raise RequestError(f"{where}[{index}]", UNREADABLE)
        return {"type": "text", "text": text}
    if part.type == "input_image" and part.image_url:
        detail = "high" if part.detail == "original" else part.detail
        return {"type": "image_url", "image_url": present(url=part.image_url, detail=detail)}
    if part.type == "input_file" and (part.file_data or part.file_id):
        file = present(file_data=part.file_data, file_id=part.file_id, filename=part.filename)
        return {"type": "file", "file": file}
    if part.type == "input_audio" and part.input_audio:
        return {"type": "input_audio", "input_audio": part.input_audio}
    if part.type == "input_audio" and (url := _AUDIO_URL.match(part.audio_url or "")):
        audio = {"data": url.string[url.end() :], "format": _AUDIO_FORMATS.get(url[1], url[1])}
        return {"type": "input_audio", "input_audio": audio}
    raise RequestError(
        f"{where}[{index}]",
        "A Chat upstream takes text, an image as image_url, audio as a data:audio/ URL in Base64, "
        "and a file as file_data or file_id.",
    )


def chat_parts(content: str | list[Part], where: str) -> list[Object]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    parts = []
    for index, part in enumerate(content):
        parts.append(chat_part(part, where, index))
        if part.prompt_cache_breakpoint:
            parts[-1]["prompt_cache_breakpoint"] = part.prompt_cache_breakpoint
    return parts
