"""Convert a stream between Chat Completions and Responses, or replay a gateway's capture."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ._capture import EMPTY, refuse_other_formats
from ._shell import CommandError, UsageError, add_limits, limits, read_chunks, write

if TYPE_CHECKING:
    from ..llm import Reason, Relay

PROTOCOLS = ("chat", "responses")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", default="-", help="standard input if absent or -")
    add("--from", dest="source", choices=PROTOCOLS, help="the input's protocol")
    add("--to", dest="target", choices=PROTOCOLS, help="the output's protocol")
    add_limits(parser)


def run(args: argparse.Namespace) -> None:
    is_folder = args.file != "-" and Path(args.file).is_dir()
    if not (is_folder or (args.source and args.target)):
        raise UsageError("--from and --to are required, unless FILE is a gateway's capture folder")
    if args.source and args.source == args.target:
        raise UsageError("--from and --to must differ")
    from ..llm import ChatToResponses, ResponsesToChat
    from ._replay import load

    if is_folder:
        source, make_relay, response, interruption = load(Path(args.file))
        if args.source not in (None, source) or args.target == source:
            raise UsageError(f"the captured upstream speaks {source}: leave out --from and --to")
        _convert(make_relay(**limits(args)), str(response), source, args, interruption)
    else:
        converter = ChatToResponses if args.source == "chat" else ResponsesToChat
        _convert(converter(**limits(args)), args.file, args.source, args)


def _convert(
    relay: "Relay",
    path: str,
    source: str,
    args: argparse.Namespace,
    interruption: "Reason | None" = None,
) -> None:
    from ..llm import Reason
    from ._first_answer import FirstAnswer

    chunks = FirstAnswer(read_chunks(path), path, args)
    for chunk in chunks:
        write(relay.feed(chunk))
        if relay.outcome:
            break  # The next read may never return.
    write(relay.fail(interruption) if interruption else relay.finish())

    if relay.outcome and (message := relay.outcome.message):
        reason, stats = relay.outcome.reason, relay.stats
        if not (chunks.head or interruption):
            raise CommandError(EMPTY)
        if not stats.saw_error:
            refuse_other_formats(chunks.head)
        # In these two cases the frame at fault was never counted.
        if reason is Reason.SIZE_LIMIT:
            flags = "--max-frame-bytes" + (" or --max-line-bytes" if args.max_line_bytes else "")
            raise CommandError(f"{reason} at frame {stats.frames + 1}: it is over {flags}")
        if reason is Reason.TRUNCATED and stats.discarded_bytes:
            raise CommandError(
                f"{reason} at frame {stats.frames + 1}: no blank line ends the input's last "
                f"{stats.discarded_bytes} bytes, so they are no frame. "
                "The stream was cut, or an editor removed that line"
            )
        if reason is Reason.MALFORMED and stats.malformed_cause:
            message = f"{message.removesuffix('.')}: {stats.malformed_cause.removesuffix('.')}."
        unrecognised = reason is not Reason.UPSTREAM_ERROR and stats.json_events and not stats.model
        hint = f" Is the input a {source} stream?" if unrecognised else ""
        raise CommandError(f"{reason} at frame {stats.frames}: {message}{hint}")
    chunks.note_another()
