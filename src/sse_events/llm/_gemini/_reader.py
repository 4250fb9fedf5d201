"""Reads a stream of Gemini's `streamGenerateContent` into an answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from ..._backend import Frame
from .._ending._failure import Failure, FailureError, WrongShapeError
from .._ending._outcome import Reason
from .._json._codec import is_blank, load_field, whole_characters
from .._json._wire import Object
from .._output._arguments import is_placeholder
from .._output._limits import ItemList, OutputLimit
from .._output._options import ReplyOptions
from .._output._verbatim import Fields, Keeper, string
from .._output._writer import Call, TextKind, Writer
from .._reading._progress import Progress
from .._reading._reader import AnswerReader, Turn
from ._arguments import PartialArguments
from ._citations import Sources
from ._history import Part, history, media_in, results, text_history, transcript
from ._progress import GEMINI_IN_FULL
from ._shapes import TEXT_SHAPE, Candidate, Chunk, FunctionCall

_CALL = Decoder(FunctionCall)
_TEXT_FIELDS = {"text", "thought"}
_NOTHING = Chunk()
_NULL, _TRUE = Raw(b"null"), Raw(b"true")
_SEVERAL_CANDIDATES = Failure(
    Reason.MALFORMED,
    "The stream has several candidates, and an answer is one. Ask with candidateCount 1.",
)


class GeminiReader(AnswerReader):
    protocol = GEMINI_IN_FULL
    text_history, results = staticmethod(text_history), staticmethod(results)

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._parts: ItemList[Part] = ItemList(limit)
        self._keep = Keeper(limit).keep
        self._sources = Sources(limit, self._keep)
        self._run: Part | None = None  # The last part, if more text of its kind may join it.
        self._open: tuple[Part, Call, PartialArguments] | None = None  # A call that will continue.
        self._calls = 0
        self._has_transcript = False

    def read(self, chunk: Chunk, frame: Frame) -> None:
        if self._judge.verdict:  # This chunk begins another answer.
            return
        if not chunk.candidates:
            is_ours = chunk != _NOTHING or self._is_other(chunk.type, frame)
            if not (is_ours or is_blank(frame.data or b"")):
                raise WrongShapeError
        elif len(chunk.candidates) > 1 or chunk.candidates[0].index:
            raise FailureError(_SEVERAL_CANDIDATES)
        else:
            self._read_candidate(chunk.candidates[0])

    def is_unknown_event(self, value: Any, frame: Frame) -> bool:
        fields = value if isinstance(value, dict) else {}
        return "candidates" not in fields and self._is_other(fields.get("type"), frame)

    def close(self) -> None:
        if any(part.call and not part.call.whole for part in self._parts):
            self._judge.see_cut()
        if self._has_transcript and not any(part.kind == "text" for part in self._parts):
            self._writer_off_fast_path().open_text("text").add(transcript(self._parts))
        if self._sources:
            texts = [part.text.value() for part in self._parts if part.text and part.kind == "text"]
            self._sources.cite("".join(map(whole_characters, texts)), self._writer_off_fast_path())

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        return partial(history, self._parts)

    def _is_other(self, kind: object, frame: Frame) -> bool:
        return isinstance(kind, str) or frame.event not in (None, "", "message")

    def _read_candidate(self, candidate: Candidate) -> None:
        parts = (candidate.content.parts if candidate.content else None) or []
        for fields in parts:
            self._read_part(fields)
        if self._sources.add(candidate):
            self._offer(None)

    def _read_part(self, fields: Fields) -> None:
        fields = {name: raw for name, raw in fields.items() if raw != _NULL}
        text = string(fields, "text")
        kind: TextKind = "reasoning" if fields.get("thought") == _TRUE else "text"
        if fields.keys() <= _TEXT_FIELDS:
            if text:
                if not (self._run and self._run.kind == kind):
                    self._run = self._add_text(fields, kind)
                assert self._run.text
                self._send(TEXT_SHAPE, self._run.text.add, text)
            return
        # Any other part stays apart. The API wants a signature back in the part that it came in.
        self._offer(None)
        self._run = None
        if "functionCall" in fields:
            self._read_call(load_field(fields.pop("functionCall"), _CALL), fields)
        elif text:
            part = self._add_text(fields, kind)
            assert part.text
            part.text.add(text)
        else:
            self._parts.add(Part([encoded := self._keep(fields)]))
            if kind == "text" and ("inlineData" in fields or "fileData" in fields):
                self._writer_off_fast_path().add_media(partial(media_in, encoded))
            self._has_transcript |= "audioTranscription" in fields

    def _add_text(self, fields: Fields, kind: TextKind) -> Part:
        del fields["text"]
        text = self._rule_writer.open_text(kind)
        return self._parts.add(Part([self._keep(fields)], kind, text))

    def _read_call(self, piece: FunctionCall, fields: Fields) -> None:
        if self._open and _continues(piece, self._open[0], self._open[1]):
            part, call, arguments = self._open
        elif piece.name:
            id = piece.id or self._writer_off_fast_path().new_call_id(self._calls)
            self._calls += 1
            call = self._writer_off_fast_path().open_call(id, piece.name, False, "")
            part = self._parts.add(Part([], call=call, id=piece.id or None))
            arguments = PartialArguments(call.arguments, self._limit)
        elif piece.partial_args or piece.args or fields:
            raise WrongShapeError("a call with no name")
        else:
            return
        if fields:
            part.fields.append(self._keep(fields))
        if not is_placeholder(whole := bytes(piece.args).decode()):
            call.arguments.add(whole)
        for each in piece.partial_args or ():
            arguments.add(each)
        self._open = (part, call, arguments) if piece.will_continue else None
        if not piece.will_continue:
            arguments.close()
            call.close()


def _continues(piece: FunctionCall, part: Part, call: Call) -> bool:
    return piece.name in (None, "", call.name) and piece.id in (None, "", part.id)
