"""Race the parsers and relays against the other libraries that are installed."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

from .._backend import Assembler, Frame
from .._errors import IncompleteStreamError
from ._capture import read_frames
from ._shell import CommandError, UsageError, escape, note, read_chunks, seconds, write

if TYPE_CHECKING:
    from ..bench._race import Suite

CAPTURE_SUITES = ("live-captures", "captures", "sdk-captures", "relay-captures", "answer-captures")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="race on these captures, or folders of them"
    )
    parser.add_argument(
        "--suite",
        metavar="NAME",
        action="append",
        default=[],
        help="run this suite, such as parsers or scaling, or all; may be repeated",
    )
    parser.add_argument("--seconds", metavar="S", type=seconds, help="time each race this long")
    parser.add_argument("--tables", action="store_true", help="show each race before the summary")
    parser.add_argument(
        "--json", action="store_true", help="print each race as JSON; the rest goes to stderr"
    )


def run(args: argparse.Namespace) -> None:
    from ..bench import SUITES
    from ..bench._report import report

    names = [*(suite.name for suite in SUITES), "all", *CAPTURE_SUITES]
    for name in args.suite:
        if name not in names:
            raise UsageError(f"there is no suite {name!r}: choose from {', '.join(names)}")
        if name in CAPTURE_SUITES and not args.files:
            raise UsageError(f"the suite {name!r} needs a FILE to race on")
    if args.suite or args.files:
        suites = [suite for suite in SUITES if {suite.name, "all"} & set(args.suite)]
    else:
        suites = [suite for suite in SUITES if suite.default]
    if args.files:
        captures = {name: frames for path in args.files for name, frames in find_captures(path)}
        suites += capture_suites(captures, [name for name in args.suite if name in CAPTURE_SUITES])

    def show(line: str) -> None:
        _progress("")
        note(line) if args.json else write(escape(line).encode() + b"\n")

    try:
        results = report(suites, args.seconds, show, _progress, args.tables)
    finally:
        _progress("")
    if args.json:
        write(json.dumps(results, indent=2).encode() + b"\n")


def _progress(line: str) -> None:
    """Replace the last line of a terminal. It must not wrap, or the next could not erase it."""
    if sys.stderr is not None and sys.stderr.isatty():
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(f"\r\x1b[K{escape(line)[: columns - 1]}", end="", file=sys.stderr, flush=True)


def capture_suites(captures: dict[str, list[Frame]], wanted: list[str]) -> list["Suite"]:
    """The suites that are wanted, or else each that has something to race on."""
    from ..bench import _answers, _dropins, _live, _llm_workloads, _parsers, _relays, _workloads

    workloads = [each for capture in captures.items() for each in _workloads.captured(*capture)]
    suites = [_parsers.on_captures(workloads)]
    if sdks := _dropins.on_captures(workloads):
        suites.append(sdks)
    elif "sdk-captures" in wanted:
        raise CommandError("no capture is a Chat, Responses or Anthropic stream")
    answers = list(filter(None, starmap(_llm_workloads.captured, captures.items())))
    if answers:
        suites += [_relays.on_captures(answers), _answers.on_captures(answers)]
    elif {"relay-captures", "answer-captures"} & set(wanted):
        raise CommandError("no capture is an LLM's stream that can be read to its end")
    if live := _live.on_captures(answers):
        suites.insert(0, live)
    elif "live-captures" in wanted:
        raise CommandError(
            "no capture is a whole Chat, Responses or Anthropic answer,"
            f" with text and at least {_live.RATE} events"
        )
    return [suite for suite in suites if suite.name in wanted or not wanted]


def find_captures(path: str) -> Iterator[tuple[str, list[Frame]]]:
    """A file's frames, or those of each stream below a folder."""
    if not Path(path).is_dir():
        yield path, _read(path)
        return
    is_empty = True
    for file in map(str, sorted(Path(path).rglob("*.sse"))):
        try:
            yield file, _read(file)
            is_empty = False
        except CommandError as error:
            note(f"left out {error}")
    if is_empty:
        raise CommandError(f"{path}: the folder has no stream in a file named *.sse")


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
