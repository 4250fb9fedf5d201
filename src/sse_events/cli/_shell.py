"""What every subcommand needs to sit in a pipeline: input, output, flags and exit statuses."""

import argparse
import errno
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from math import inf
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from .._controls import spell, spell_controls
from .._errors import IncompleteStreamError, SizeLimitError, SSEError
from .._model import DEFAULT_MAX_FRAME_BYTES
from ._response import Response, without_curl

READ_BYTES = 64 * 1024
FAILED, USAGE = 1, 2
INTERRUPTED, PIPE_CLOSED = 130, 141  # As a shell reports those signals.

_LIMIT_FLAGS = {"frame_too_large": "--max-frame-bytes", "line_too_long": "--max-line-bytes"}
_READS_AHEAD = 256
_MAX_WAIT_SECONDS = 0.1  # Ctrl-C does not always wake a thread that waits for a lock.
_looks_like_url = re.compile(r"://|\?.*=|:\d+/|:.*@").search


class CommandError(SSEError):
    """A failure that the user can mend. Its message is all that they see."""


class UsageError(CommandError):
    """Arguments that are wrong in a way that the parser cannot see."""


def exit_status(name: str, command: Callable[[], int | None]) -> int:
    """Run a subcommand, and turn what it raises into a message and a status."""
    try:
        return command() or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except SSEError as error:
        note(f"sse-events: {explain(error)}")
        return USAGE if isinstance(error, UsageError) else FAILED
    except OSError as error:
        note(f"sse-events: {_explain_file(error, name)}")
        return FAILED


def explain(error: SSEError) -> str:
    if isinstance(error, SizeLimitError):
        return f"{error}; {_LIMIT_FLAGS[error.classification]} sets it"
    if isinstance(error, IncompleteStreamError):
        return f"{error}; a frame ends with a blank line"
    return str(error)


def _explain_file(error: OSError, command: str) -> str:
    path = str(error.filename or "")
    if not _looks_like_url(path):  # A URL is never quoted, since it may hold a key.
        return f"{path}: {error.strerror}" if path else str(error)
    if command == "inspect":
        return "there is no such file, and a URL starts with http:// or https://"
    return f"FILE cannot be a URL. Pipe the stream in: curl -sN URL | sse-events {command}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into advice to install this extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(f"this needs {error.name}: pip install 'sse-events[{extra}]'") from None


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-frame-bytes",
        metavar="N",
        type=positive_int,
        default=DEFAULT_MAX_FRAME_BYTES,
        help="refuse a larger frame (default: %(default)s)",
    )
    parser.add_argument(
        "--max-line-bytes",
        metavar="N",
        type=positive_int,
        help="refuse a longer line (default: no limit but the frame's)",
    )


def limits(args: argparse.Namespace) -> dict[str, Any]:
    return {"max_frame_bytes": args.max_frame_bytes, "max_line_bytes": args.max_line_bytes}


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number of seconds, not {text!r}")


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)


def read_chunks(path: str, response: Response | None = None) -> Iterator[bytes]:
    """The body in a file, or in standard input for "-". No read waits to fill a buffer."""
    with open(0 if path == "-" else path, "rb", buffering=0, closefd=path != "-") as file:
        chunks = iter(lambda: os.read(file.fileno(), READ_BYTES), b"")
        yield from without_curl(chunks, response or Response())


class ReadAhead:
    """Reads in a thread, so that each chunk is timed when it comes, however busy the caller is."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._started = time.monotonic()
        # Ctrl-C can break the lock of a bounded `Queue`, so a second queue holds the free places.
        self._reads: SimpleQueue[tuple[float, bytes | None] | Exception] = SimpleQueue()
        self._places: SimpleQueue[None] = SimpleQueue()
        for _ in range(_READS_AHEAD):
            self._places.put(None)
        Thread(target=self._read, args=(chunks,), daemon=True).start()

    def now(self) -> float:
        return time.monotonic() - self._started

    def take(self, until: float) -> tuple[float, bytes | None]:
        """The next read's time and chunk, which is None at the end. Raises `TimeoutError`."""
        while True:
            try:
                read = self._reads.get(timeout=min(max(until - self.now(), 0), _MAX_WAIT_SECONDS))
            except Empty:
                if self.now() >= until:
                    raise TimeoutError from None
            else:
                if isinstance(read, Exception):
                    raise read
                self._places.put(None)
                return read

    def _read(self, chunks: Iterator[bytes]) -> None:
        try:
            for chunk in chain(chunks, [None]):
                self._reads.put((self.now(), chunk))
                self._places.get()
        except Exception as error:
            self._reads.put(error)


def is_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def write(output: bytes | bytearray) -> None:
    """Send bytes to standard output now. A terminal gets them as text that cannot command it."""
    if is_terminal():
        output = escape(output.decode("utf-8", "backslashreplace"), keep="\n").encode()
    write_as_is(output)


def write_as_is(output: bytes | bytearray) -> None:
    if sys.stdout is None:  # It was closed before Python started.
        raise BrokenPipeError
    try:
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Otherwise Python would flush the rest at exit, fail again, and print that error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EINVAL and sys.platform == "win32":  # A closed pipe, on Windows.
            raise BrokenPipeError from None
        raise


def note(line: str) -> None:
    """Send a line to standard error."""
    if sys.stderr is not None:  # If it is closed, `print` would write into the output.
        print(spell_controls(line), file=sys.stderr, flush=True)


def plural(count: int, unit: str) -> str:
    return f"{count} {unit}{'' if count == 1 else 's'}"


def escape(text: str, keep: str = "") -> str:
    """Spell out each character that a terminal would obey or hide, except those in `keep`."""
    if text.isprintable():
        return text
    return re.sub(f"[^ -~{keep}]", lambda m: m[0] if m[0].isprintable() else spell(m[0]), text)
