"""`inspect --answer`: an LLM's text as it comes, then what the answer came to."""

import argparse
import json
from collections.abc import Iterator

from .._controls import spell_controls
from .._streams._sync import Stream
from ..llm import Answer, AnswerStream, Citation, Delta, Media
from ._first_answer import FirstAnswer
from ._shell import is_terminal, limits, plural, write_as_is
from ._trace import Trace


def _printable(text: str) -> str:
    return spell_controls(text.replace("\r\n", "\n"), keep="\n\t")


def _source(citation: Citation) -> str:
    named = filter(None, (citation.title, citation.url))
    return ", ".join(dict.fromkeys(named)) or json.dumps(citation.raw, ensure_ascii=False)


def _media(media: Media) -> str:
    where = media.url or plural(len(media.data or b""), "byte")
    return f"{media.mime_type}, {where}"


def _costs(raw_usage: dict[str, object]) -> list[str]:
    """Under the server's own names, since the units differ."""
    return [
        f"{name} {json.dumps(value)}"
        for name, value in raw_usage.items()
        if "cost" in name.lower() and value is not None
    ]


class _Transcript:
    """Prints deltas, and times them by the reads that brought them."""

    def __init__(self) -> None:
        self._first = self._last = 0.0
        self._deltas = 0
        self._timed_deltas = 0  # Those that came after the first one's read.
        self._kind = "text"
        self._in_line = False
        self._held = ""  # A CR, until the next delta shows whether it starts a CRLF.

    def show(self, delta: Delta, arrived: float) -> None:
        if not self._deltas:
            self._first = arrived
        self._last = arrived
        self._deltas += 1
        self._timed_deltas += arrived > self._first
        if delta.kind == "arguments":
            return  # A call is shown once it is whole.
        if delta.kind != self._kind:
            self.end_line()
            self._print(f"[{delta.kind}]\n")
        self._kind = delta.kind
        self._print(delta.text)

    def end_line(self) -> None:
        if self._in_line:
            self._print("\n")

    def _print(self, text: str) -> None:
        self._in_line = not text.endswith("\n")
        if is_terminal():
            text, self._held = self._held + text, "\r" if text.endswith("\r") else ""
            text = _printable(text.removesuffix(self._held))
        write_as_is(text.encode())

    def summary(self, answer: Answer) -> Iterator[str]:
        for call in answer.calls:
            # Its further lines are indented, so that none can pass for one of ours.
            arguments = _printable(call.arguments).replace("\n", "\n  ")
            name = f"{call.namespace}.{call.name}" if call.namespace else call.name
            yield f"call: {spell_controls(name)}({arguments}), id {spell_controls(call.id)}"
        for media in answer.media:
            yield f"media: {spell_controls(_media(media))}"
        for source in dict.fromkeys(map(_source, answer.citations)):
            yield f"citation: {spell_controls(source)}"
        yield f"finish reason: {answer.finish_reason}"
        counts = answer.usage._asdict() if answer.usage else {}
        given = [f"{name} {count}" for name, count in counts.items() if count is not None]
        yield f"usage: {', '.join(given) or 'not given'}"
        if costs := _costs(answer.raw_usage or {}):
            yield f"raw usage: {spell_controls(', '.join(costs))}"
        if self._deltas:
            yield f"time to first token: {self._first:.3f} s"
            yield f"speed: {self._speed(answer)}"

    def _speed(self, answer: Answer) -> str:
        seconds, usage = self._last - self._first, answer.usage
        if not seconds:
            return "unknown, as the whole answer came in one read"
        rate = self._timed_deltas / seconds
        if not (usage and usage.output_tokens):
            return f"{rate:,.1f} deltas a second"
        # Reasoning that was not streamed was done before the first delta.
        unseen = 0 if answer.reasoning else usage.reasoning_tokens or 0
        tokens = usage.output_tokens - (unseen if unseen < usage.output_tokens else 0)
        return f"{rate * tokens / self._deltas:,.1f} tokens a second"


def show_answer(args: argparse.Namespace, trace: Trace) -> None:
    transcript = _Transcript()
    source = FirstAnswer(iter(trace), args.file, args)
    try:
        # The trace ends a stalled answer, since only it can stop waiting for a read.
        with AnswerStream(Stream(source, **limits(args)), idle_timeout=None) as stream:
            for delta in stream:
                text = trace.response.redact(delta.text.encode()).decode()
                transcript.show(delta._replace(text=text), trace.time)
            answer = stream.answer()
    finally:
        transcript.end_line()
    lines = ["", *transcript.summary(answer), ""]
    write_as_is(trace.response.redact("\n".join(lines).encode()))
    source.note_another()
