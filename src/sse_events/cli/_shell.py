"""What every subcommand needs to sit in a pipeline: input, output, flags and exit statuses."""

import argparse
import errno
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf

from .._controls import spell, spell_controls
from .._errors import IncompleteStreamError, SizeLimitError, SSEError
from .._model import DEFAULT_MAX_FRAME_BYTES

READ_BYTES = 64 * 1024
FAILED, USAGE = 1, 2
INTERRUPTED, PIPE_CLOSED = 130, 141  # As a shell reports those signals.

_LIMIT_FLAGS = {"frame_too_large": "--max-frame-bytes", "line_too_long": "--max-line-bytes"}
_READS_AHEAD = 256


class CommandError(SSEError):
    """A failure that the user can mend. Its message is all that they see."""


class UsageError(CommandError):
    """Arguments that are wrong in a way that the parser cannot see."""


def exit_status(name: str, command: Callable[[], None]) -> int:
    """Run a subcommand, and turn what it raises into a message and a status."""
    try:
        command()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except UsageError as error:
        note(f"sse-events: {error}")
        return USAGE
    except SizeLimitError as error:
        message = f"{error}; {_LIMIT_FLAGS[error.classification]} sets it"
    except IncompleteStreamError as error:
        message = f"{error}; a frame ends with a blank line"
    except SSEError as error:
        message = str(error)
    except OSError as error:
        message = _explain(error, name)
    else:
        return 0
    note(f"sse-events: {message}")
    return FAILED


def _explain(error: OSError, command: str) -> str:
    path = str(error.filename or "")
    if path.lower().startswith(("http://", "https://")):
        pipe = f"curl -sN {shlex.quote(path)} | sse-events {command}"
        return f"FILE cannot be a URL. Pipe the stream in: {pipe}"
    return f"{path}: {error.strerror}" if path else str(error)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into advice to install this extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(f"this needs {error.name}: pip install 'sse-events[{extra}]'") from None


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="standard input if absent or -"
    )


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


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number of seconds, not {text!r}")


def read_chunks(path: str) -> Iterator[bytes]:
    """The bytes of a file, or of standard input for "-". No read waits to fill a buffer."""
    with open(0 if path == "-" else path, "rb", buffering=0, closefd=path != "-") as file:
        while chunk := os.read(file.fileno(), READ_BYTES):
            yield chunk


def read_ahead(path: str) -> Iterator[tuple[float, bytes]]:
    """Each chunk, and the seconds from now until it came, however busy the caller is meanwhile."""
    from queue import Queue
    from threading import Thread

    started = time.monotonic()
    arrivals: Queue[tuple[float, bytes] | Exception | None] = Queue(_READS_AHEAD)

    def read() -> None:
        try:
            for chunk in read_chunks(path):
                arrivals.put((time.monotonic() - started, chunk))
        except Exception as error:
            arrivals.put(error)
        arrivals.put(None)

    def take() -> Iterator[tuple[float, bytes]]:
        while arrival := arrivals.get():
            if isinstance(arrival, Exception):
                raise arrival
            yield arrival

    Thread(target=read, daemon=True).start()
    return take()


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


def escape(text: str, keep: str = "") -> str:
    """Spell out each character that a terminal would obey or hide, except those in `keep`."""
    if text.isprintable():
        return text
    return re.sub(f"[^ -~{keep}]", lambda m: m[0] if m[0].isprintable() else spell(m[0]), text)
