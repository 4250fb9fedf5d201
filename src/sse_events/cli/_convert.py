"""Convert a stream between Chat Completions and Responses."""

import argparse

from ._capture import HEAD_BYTES, refuse_other_formats
from ._shell import CommandError, UsageError, add_input, add_limits, needs_extra, read_chunks, write

PROTOCOLS = ("chat", "responses")


def configure(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add = parser.add_argument
    add("--from", dest="source", choices=PROTOCOLS, required=True, help="the input's protocol")
    add("--to", dest="target", choices=PROTOCOLS, required=True, help="the output's protocol")
    add_limits(parser)


def run(args: argparse.Namespace) -> None:
    if args.source == args.target:
        raise UsageError("--from and --to must differ")
    with needs_extra("llm"):
        from ..llm import ChatToResponses, Reason, ResponsesToChat

    converter = ChatToResponses if args.source == "chat" else ResponsesToChat
    relay = converter(max_frame_bytes=args.max_frame_bytes, max_line_bytes=args.max_line_bytes)
    head = b""
    for chunk in read_chunks(args.file):
        head += chunk[: HEAD_BYTES - len(head)]
        write(relay.feed(chunk))
        if relay.outcome:
            break  # The next read may never return.
    write(relay.finish())

    if relay.outcome and (message := relay.outcome.message):
        reason, stats = relay.outcome.reason, relay.stats
        if not stats.events:
            refuse_other_formats(head)
        if reason is Reason.SIZE_LIMIT:  # The frame at fault was never counted.
            flags = "--max-frame-bytes" + (" or --max-line-bytes" if args.max_line_bytes else "")
            raise CommandError(f"{reason} at frame {stats.frames + 1}: it is over {flags}")
        unrecognised = reason is not Reason.UPSTREAM_ERROR and stats.json_events and not stats.model
        hint = f" Is the input a {args.source} stream?" if unrecognised else ""
        raise CommandError(f"{reason} at frame {stats.frames}: {message}{hint}")
