"""The content of a Chat request's messages, as Responses writes it."""

from msgspec import Struct

from ..._json._codec import pick, present
from ..._json._wire import Object
from .._fields import DroppedNames, RequestError, read

Content = str | list[Object]

_REASONING_PARTS = "thinking", "redacted_thinking", "reasoning"


class _Image(Struct):
    url: str
    detail: str | None = None


class _Audio(Struct):
    data: str
    format: str


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    input_audio: _Audio | None = None
    image_url: _Image | str | None = None
    file: Object | None = None
    prompt_cache_breakpoint: Object | None = None


def _part(part: _Part, where: str) -> Object:
    if part.type == "text":
        return {"type": "input_text", "text": part.text or ""}
    if part.type == "image_url" and part.image_url:
        image = _Image(part.image_url) if isinstance(part.image_url, str) else part.image_url
        return {"type": "input_image", "image_url": image.url, "detail": image.detail or "auto"}
    if part.type == "file" and part.file:
        return {"type": "input_file", **pick(part.file, "file_data", "file_id", "filename")}
    if part.type == "input_audio" and (audio := part.input_audio):
        subtype = "mpeg" if audio.format == "mp3" else audio.format
        return {"type": "input_audio", "audio_url": f"data:audio/{subtype};base64,{audio.data}"}
    raise RequestError(where, "It must be a text, image_url, file or input_audio part.")


def input_content(content: Content | None, where: str, dropped: DroppedNames) -> Content:
    """The content of a message that is not the assistant's."""
    if not isinstance(content, list):
        return content or ""
    parts = []
    for index, fields in enumerate(content):
        at = f"{where}.content[{index}]"
        part = read(fields, _Part, at)
        cache = present(prompt_cache_breakpoint=part.prompt_cache_breakpoint)
        parts.append(_part(part, at) | cache)
        dropped.add_others(fields, *_Part.__struct_fields__, under="messages.content.")
    return parts


def joined(contents: list[Content]) -> Content:
    """The contents of several messages as one."""
    texts = [content for content in contents if isinstance(content, str)]
    if len(texts) == len(contents):
        return "\n\n".join(texts)
    parts: list[Object] = []
    for content in contents:
        parts += [{"type": "input_text", "text": content}] if isinstance(content, str) else content
    return parts


def spoken_by(name: str, content: Content) -> Content:
    """A Responses message has no field for its speaker's name, so the name opens its text."""
    if isinstance(content, str):
        return f"{name}: {content}"
    return [{"type": "input_text", "text": f"{name}:"}, *content]


def assistant_text(content: Content | None, where: str, dropped: DroppedNames) -> str:
    if not isinstance(content, list):
        return content or ""
    texts = []
    for index, fields in enumerate(content):
        part = read(fields, _Part, at := f"{where}.content[{index}]")
        if part.type in ("text", "refusal"):
            texts.append(part.text or part.refusal or "")
            dropped.add_others(fields, "type", "text", "refusal", under="messages.content.")
        elif part.type in _REASONING_PARTS:
            dropped.add(f"messages.content.{part.type}")
        else:
            raise RequestError(at, "An assistant message in Responses holds only text.")
    return "".join(texts)
