"""Race the parsers and relays against the other libraries that are installed."""

import argparse
import json
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

from .._backend import Assembler, Frame
from .._errors import IncompleteStreamError
from ._capture import read_frames
from ._shell import CommandError, UsageError, escape, needs_extra, note, read_chunks, seconds, write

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
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and the tables on standard error"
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

    if args.json:
        write(json.dumps(report(suites, args.seconds, note), indent=2).encode() + b"\n")
    else:
        report(suites, args.seconds, lambda line: write(escape(line).encode() + b"\n"))


def capture_suites(captures: dict[str, list[Frame]], wanted: list[str]) -> list["Suite"]:
    """The suites that are wanted, or else each that has something to race on."""
    from ..bench import _answers, _dropins, _live, _llm_workloads, _parsers, _relays, _workloads

    workloads = [each for capture in captures.items() for each in _workloads.captured(*capture)]
    suites = [_parsers.on_captures(workloads)]
    if sdks := _dropins.on_captures(workloads):
        suites.append(sdks)
    elif "sdk-captures" in wanted:
        raise CommandError("no capture is a Chat, Responses or Anthropic stream")
    needs_answers = any(name not in ("captures", "sdk-captures") for name in wanted)
    if needs_answers or find_spec("msgspec"):
        with needs_extra("llm"):
            answers = list(filter(None, starmap(_llm_workloads.captured, captures.items())))
        if live := _live.on_captures(answers):
            suites.insert(0, live)
        elif "live-captures" in wanted:
            raise CommandError(
                "no capture is a whole Chat, Responses or Anthropic answer,"
                f" with text and at least {_live.RATE} events"
            )
        if answers:
            suites += [_relays.on_captures(answers), _answers.on_captures(answers)]
        elif needs_answers:
            raise CommandError("no capture is an LLM's stream that can be read to its end")
    return [suite for suite in suites if suite.name in wanted or not wanted]


def find_captures(path: str) -> Iterator[tuple[str, list[Frame]]]:
    """A file's frames, or those of each stream below a folder."""
    if not Path(path).is_dir():
        yield path, read_capture(path)
        return
    is_empty = True
    for file in map(str, sorted(Path(path).rglob("*.sse"))):
        try:
            yield file, read_capture(file)
            is_empty = False
        except CommandError as error:
            note(f"left out {error}")
    if is_empty:
        raise CommandError(f"{path}: the folder has no stream in a file named *.sse")


def read_capture(path: str) -> list[Frame]:
    frames: list[Frame] = []
    try:
        for completed in read_frames(read_chunks(path), Assembler(max_frame_bytes=None)):
            frames += completed
    except IncompleteStreamError as error:  # As a capture that was stopped by hand does.
        note(f"{path}: {error}")
    except CommandError as error:
        raise CommandError(f"{path}: {error}") from None
    if all(frame.data is None for frame in frames):
        raise CommandError(f"{path}: the stream has no event")
    return frames
