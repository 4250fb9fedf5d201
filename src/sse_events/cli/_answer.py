"""`inspect --answer`: an LLM's text as it comes, then what the answer came to."""

import argparse
import time
from collections.abc import Iterator

from .._errors import IncompleteStreamError
from .._streams._sync import Stream
from ..llm import Answer, AnswerError, AnswerStream, Delta, Reason
from ._capture import HEAD_BYTES, ends_inside_frame, refuse_other_formats
from ._shell import CommandError, escape, read_chunks, write


class _Transcript:
    """Prints deltas, and times them by the reads that brought them."""

    def __init__(self) -> None:
        self.head = b""  # The start of the input.
        self._started = time.monotonic()
        self._arrived = 0.0
        self._first = self._last = 0.0
        self._deltas = 0
        self._kind = "text"
        self._in_line = False

    def read(self, path: str) -> Iterator[bytes]:
        for chunk in read_chunks(path):
            self._arrived = time.monotonic() - self._started
            self.head += chunk[: HEAD_BYTES - len(self.head)]
            yield chunk

    def show(self, delta: Delta) -> None:
        if not self._deltas:
            self._first = self._arrived
        self._last = self._arrived
        self._deltas += 1
        if delta.kind == "arguments":
            return  # A call is shown once it is whole.
        if delta.kind != self._kind:
            self.end_line()
            write(f"[{delta.kind}]\n".encode())
        self._kind, self._in_line = delta.kind, not delta.text.endswith("\n")
        write(delta.text.encode(), keep="\n\t")

    def end_line(self) -> None:
        if self._in_line:
            write(b"\n")
        self._in_line = False

    def summary(self, answer: Answer) -> Iterator[str]:
        for call in answer.calls:
            yield f"call: {call.name}({call.arguments}), id {call.id}"
        yield f"finish reason: {answer.finish_reason}"
        counts = answer.usage._asdict() if answer.usage else {}
        given = [f"{name} {count}" for name, count in counts.items() if count is not None]
        yield f"usage: {', '.join(given) or 'not given'}"
        if self._deltas:
            yield f"time to first token: {self._first:.3f} s"
            yield f"speed: {self._speed(answer)}"

    def _speed(self, answer: Answer) -> str:
        seconds, usage = self._last - self._first, answer.usage
        if not seconds:
            return "no tokens a second to measure: they all came in one read"
        if not (usage and usage.output_tokens):
            return f"{self._deltas / seconds:,.1f} deltas a second"
        # Reasoning that was not streamed was done before the first delta.
        unseen = 0 if answer.reasoning else usage.reasoning_tokens or 0
        tokens = usage.output_tokens - (unseen if unseen < usage.output_tokens else 0)
        return f"{tokens / seconds:,.1f} tokens a second"


def show_answer(args: argparse.Namespace) -> None:
    transcript = _Transcript()
    limits = {"max_frame_bytes": args.max_frame_bytes, "max_line_bytes": args.max_line_bytes}
    try:
        with AnswerStream(Stream(transcript.read(args.file), **limits)) as stream:
            for delta in stream:
                transcript.show(delta)
            answer = stream.answer()
    except AnswerError as error:
        transcript.end_line()
        raise CommandError(_explain(error, transcript.head)) from None
    transcript.end_line()
    lines = ["", *map(escape, transcript.summary(answer)), ""]
    write("\n".join(lines).encode())


def _explain(error: AnswerError, head: bytes) -> str:
    if error.reason is not Reason.UPSTREAM_ERROR:
        refuse_other_formats(head)
    if isinstance(cause := error.__cause__, IncompleteStreamError):
        return f"{error.reason}: {ends_inside_frame(cause.discarded_bytes)}"
    if error.reason is Reason.SIZE_LIMIT:
        return f"{error} --max-frame-bytes and --max-line-bytes set it."
    return str(error)
