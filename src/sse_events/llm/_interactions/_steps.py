"""An interaction's steps, and the history that is made of them."""

from msgspec import Struct

from .._json._codec import whole_characters
from .._json._wire import Object
from .._output._limits import Text
from .._output._verbatim import build, build_arguments
from .._output._writer import Call

# The steps that have a list of text and media, and the field that has it.
LISTS = {"model_output": "content", "thought": "summary"}


class Part(Struct):
    """An entry of such a list. It has text, or only `fields`."""

    text: Text | None = None
    fields: bytes = b'{"type":"text"}'
    annotations: list[bytes] = []

    def build(self) -> Object:
        part = build(self.fields)
        if self.text:
            part["text"] = whole_characters(self.text.value())
        if self.annotations:
            part["annotations"] = [build(each) for each in self.annotations]
        return part


class Step(Struct):
    type: str
    fields: list[bytes]  # As it started, and then what each delta set.
    answers: str  # For a result, the id of its call.
    parts: list[Part] = []
    call: Call | None = None
    was_run: bool = False  # The server ran this call, so the client must not.
    first_arguments: str = ""  # Those that came with the start. They count if no delta follows.

    def build(self) -> Object:
        step: Object = {}
        for name, value in (item for each in self.fields for item in build(each).items()):
            # What a server's own tool gave may come in pieces.
            is_more = name == "result" and type(value) in (str, list)
            if is_more and type(step.get(name)) is type(value):
                step[name] += value
            else:
                step[name] = value
        if self.parts:
            step[LISTS[self.type]] = [part.build() for part in self.parts]
        if self.call:
            step["id"] = whole_characters(self.call.id)
            step["arguments"] = build_arguments(self.call.arguments.value())
        if step.get("signature") == "":  # It stands for one that never came.
            del step["signature"]
        return step


def _goes_back(step: Step) -> bool:
    """A cut call, an empty output and an echo of the request do not."""
    if step.call:
        return step.call.whole or step.was_run
    return bool(step.parts) if step.type == "model_output" else not step.type.endswith("_input")


def history(steps: list[Step], was_cut: bool) -> list[Object]:
    """Thoughts alone are no turn. Nor does a turn end in work that a limit interrupted."""
    kept = list(filter(_goes_back, steps))
    while was_cut and kept and not kept[-1].call and kept[-1].type.endswith(("thought", "_call")):
        kept.pop()
    return [step.build() for step in kept] if any(s.type != "thought" for s in kept) else []
