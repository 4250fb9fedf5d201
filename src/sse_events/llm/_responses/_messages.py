"""Decides the final text of a Responses stream's messages, where it is not just their deltas.

A finished text may contradict its deltas. And Chat has one text for all messages, so where the
request asked for JSON, only one value may go in it. Only the end of the response can tell either.
"""

from .._json._codec import is_json
from .._output._arguments import canonical_json
from .._output._limits import OutputLimit, Text
from .._output._options import ReplyOptions
from .._output._writer import TextKind, Writer
from .._reading._progress import Progress
from .._reading._reader import Steps, WriterUser
from ._items import ItemState, PartKey
from ._shapes import Part

_KINDS: dict[str, TextKind] = {"output_text": "text", "refusal": "refusal"}


def _comparable(text: str) -> bytes:
    """A text without its white space, and with the characters whole that deltas cut in two."""
    whole = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return whole.encode().translate(None, b" \t\r\n")


def _covers(streamed: str, finished: str) -> bool:
    """Servers trim a finished text, so it contradicts only if the client lacks some of it."""
    return finished == streamed or _comparable(finished) in _comparable(streamed)


def _streamed(state: ItemState, type: str) -> str:
    return "".join([part.text.value() for key, part in state.parts.items() if key[0] == type])


def _one_value(texts: list[str]) -> list[int]:
    """Which texts to keep for one JSON value: the first, all joined, a later one, or else all."""
    values = [[index] for index, text in enumerate(texts) if is_json(text)]
    if values and (values[0] == [0] or not is_json("".join(texts))):
        return values[0]
    return list(range(len(texts)))


class Messages(WriterUser):
    def __init__(
        self,
        options: ReplyOptions,
        progress: Progress,
        limit: OutputLimit,
        writer: Writer,
        steps: Steps,
    ) -> None:
        self._json_output = options.json_output
        self._progress = progress
        self._limit = limit
        self._rule_writer, self.steps = writer, steps
        self._all: dict[ItemState, None] = {}
        # Finished texts that their deltas do not cover, by part, and by type for a whole item.
        # None says that the deltas do cover the finished item, whatever its parts said.
        self._finished_parts: dict[tuple[ItemState, PartKey], Text] = {}
        self._finished: dict[tuple[ItemState, str], Text | None] = {}
        # For JSON output: the message that is sent as it comes, and those that wait.
        self._live: ItemState | None = None
        self._held: set[ItemState] = set()

    def holds(self, state: ItemState, kind: TextKind, delta: str) -> bool:
        """Note a part that starts with this delta, and return whether it must wait for the end."""
        self._all[state] = None
        if kind != "text" or not self._json_output:
            return False
        # A phase may come only with the finished item, so until then prose is taken as commentary.
        is_prose = bool(delta) and not delta.lstrip().startswith(("{", "[", '"'))
        is_answer = state.phase != "commentary" if state.phase else not is_prose
        if self._live is None and is_answer and state not in self._held:
            self._live = state
        if state is not self._live:
            self._held.add(state)
        return state is not self._live

    def see_finished_part(self, state: ItemState, key: PartKey, whole: str) -> None:
        if key[0] in _KINDS and not _covers(state.parts[key].text.value(), whole):
            self._finished_parts[state, key] = Text.of(whole, self._limit)

    def see_finished(self, state: ItemState, parts: list[Part]) -> None:
        """A finished item overrules what was said of each of its parts."""
        for type in _KINDS:
            whole = "".join(
                [each.text or each.refusal or "" for each in parts if each.type == type]
            )
            if not whole:
                continue
            if not _covers(_streamed(state, type), whole):
                self._all[state] = None
                self._finished[state, type] = Text.of(whole, self._limit)
            elif self._finished or self._finished_parts:
                self._finished[state, type] = None

    def close(self, has_calls: bool) -> None:
        if not (self._held or self._finished or self._finished_parts):
            return
        for type, kind in _KINDS.items():
            texts = self._final_texts(type)
            if kind == "text" and self._held:
                texts = self._json_answer(texts, has_calls)
            self._settle(type, "".join(texts.values()))

    def _final_texts(self, type: str) -> dict[ItemState, str]:
        """Each message's text: what was streamed, unless the finished ones say something else."""
        streamed = {state: _streamed(state, type) for state in self._all}
        finished = {state: self._finished_text(state, type) for state in self._all}
        # The terminal may divide the same text into other messages, so all are searched.
        everything, at = _comparable("".join(streamed.values())), 0
        for state, text in finished.items():
            if everything and text != streamed[state]:
                at = everything.find(_comparable(text), at)
                if at < 0:
                    return finished
        return streamed

    def _finished_text(self, state: ItemState, type: str) -> str:
        if (state, type) in self._finished:
            text = self._finished[state, type]
            return text.value() if text else _streamed(state, type)
        parts = [(key, part.text) for key, part in state.parts.items() if key[0] == type]
        return "".join([self._finished_parts.get((state, key), t).value() for key, t in parts])

    def _json_answer(self, texts: dict[ItemState, str], has_calls: bool) -> dict[ItemState, str]:
        """Commentary is the answer only if there is no other, and no call."""
        said = [state for state, text in texts.items() if text]
        wanted = [state for state in said if state.phase != "commentary"]
        wanted = [state for state in wanted if state.phase == "final_answer"] or wanted
        if not wanted:
            wanted = [self._live] if self._live else [] if has_calls else said[-1:]
        wanted = [wanted[index] for index in _one_value([texts[state] for state in wanted])]
        self._progress.see_skipped(len({*said} - {*wanted}))
        return {state: texts[state] for state in wanted}

    def _settle(self, type: str, whole: str) -> None:
        """Extend or correct the writer's text of this type, so that it equals `whole`."""
        kind = _KINDS[type]
        parts = [
            part.text
            for state in self._all
            for key, part in state.parts.items()
            if key[0] == type and (part.is_answer or kind == "refusal")
        ]
        sent = "".join([part.value() for part in parts])
        if whole.startswith(sent):
            if rest := whole[len(sent) :]:
                self._writer_off_fast_path().open_text(kind).add(rest)
        elif not (self._json_output and canonical_json(sent) == canonical_json(whole)):
            self._writer_off_fast_path().correct_text(kind, parts, whole)
