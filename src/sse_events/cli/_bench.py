"""Race both backends against the other parsers that are installed."""

import argparse
import json

from .._backend import Assembler, Frame
from .._errors import IncompleteStreamError
from ._capture import read_frames
from ._shell import CommandError, UsageError, escape, note, read_chunks, seconds, write


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="race on these captures, not the built-in streams"
    )
    parser.add_argument(
        "--suite",
        metavar="NAME",
        action="append",
        default=[],
        help="run this suite, such as parsers or scaling, or all; may be repeated",
    )
    parser.add_argument("--seconds", metavar="S", type=seconds, help="time each race this long")
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and the tables on standard error"
    )


def run(args: argparse.Namespace) -> None:
    from ..bench import SUITES
    from ..bench._parsers import on_captures
    from ..bench._report import report
    from ..bench._workloads import captured

    names = [*(suite.name for suite in SUITES), "all"]
    for name in args.suite:
        if name not in names:
            raise UsageError(f"there is no suite {name!r}: choose from {', '.join(names)}")
    if args.suite or args.files:
        suites = [suite for suite in SUITES if {suite.name, "all"} & set(args.suite)]
    else:
        suites = [suite for suite in SUITES if suite.default]
    if args.files:
        suites.append(on_captures([w for path in args.files for w in captured(path, _read(path))]))

    if args.json:
        write(json.dumps(report(suites, args.seconds, note), indent=2).encode() + b"\n")
    else:
        report(suites, args.seconds, lambda line: write(escape(line).encode() + b"\n"))


def _read(path: str) -> list[Frame]:
    frames: list[Frame] = []
    try:
        for completed in read_frames(read_chunks(path), Assembler(max_frame_bytes=None)):
            frames += completed
    except IncompleteStreamError as error:  # As a capture that was stopped by hand does.
        note(f"{path}: {error}")
    except CommandError as error:
        raise CommandError(f"{path}: {error}") from None
    if all(frame.data is None for frame in frames):
        raise CommandError(f"{path}: the stream has no event to time")
    return frames
