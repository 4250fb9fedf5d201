"""The parts of a Gemini answer, and what the next request needs of them."""

from dataclasses import dataclass

from .._json._codec import pick, present, whole_characters, with_whole_characters
from .._json._wire import Object
from .._output._limits import Text
from .._output._media import Media, media_of
from .._output._verbatim import build, build_arguments, first_string, members
from .._output._writer import Call, TextKind


@dataclass(slots=True)
class Part:
    """A part of the history. It has text, a call, or only `fields`."""

    fields: list[bytes]  # As they came. A call's may come with any of its pieces.
    kind: TextKind | None = None
    text: Text | None = None
    call: Call | None = None
    id: str | None = None  # The call's, if the server gave one. An id of ours does not go back.

    def build(self) -> Object:
        part = {name: value for each in self.fields for name, value in build(each).items()}
        if self.text:
            part["text"] = whole_characters(self.text.value())
        if self.call:
            arguments = build_arguments(self.call.arguments.value())
            call = present(id=self.id, name=self.call.name, args=arguments)
            part["functionCall"] = with_whole_characters(call)
        return part


def history(parts: list[Part]) -> list[Object]:
    built = [
        each for part in parts if (not part.call or part.call.whole) and (each := part.build())
    ]
    return [{"role": "model", "parts": built}] if any(map(_is_output, built)) else []


def text_history(text: str) -> list[Object]:
    return [{"role": "model", "parts": [{"text": text}]}]


def results(history: list[Object], outputs: dict[str, str]) -> list[Object]:
    """A result has an id only if the server gave its call one. Otherwise their order tells."""
    calls = [part["functionCall"] for part in members(history, "parts") if "functionCall" in part]
    parts = [
        {"functionResponse": pick(call, "id", "name") | {"response": {"output": output}}}
        for call, output in zip(calls, outputs.values(), strict=bool(calls))
    ]
    return [{"role": "user", "parts": parts}] if parts else []


def media_in(encoded: bytes) -> list[Media]:
    match part := build(encoded):
        case {"inlineData": dict(file)} | {"fileData": dict(file)}:
            mime_type = first_string(file, "mimeType") or "application/octet-stream"
            return media_of(mime_type, file.get("data"), file.get("fileUri"), part)
    return []


def transcript(parts: list[Part]) -> str:
    """A model that transcribes may give its words only beside their timings."""
    heard = [part.build().get("audioTranscription") for part in parts]
    return "".join([first_string(each, "text") or "" for each in heard if isinstance(each, dict)])


def _is_output(part: Object) -> bool:
    """The API refuses a turn that has only thoughts and signatures."""
    said = (value for name, value in part.items() if name not in ("thought", "thoughtSignature"))
    return not part.get("thought") and any(said)
