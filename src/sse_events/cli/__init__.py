"""The `sse-events` command.

A subcommand is a module in COMMANDS. Its docstring is its help, `configure` adds its arguments,
and `run` imports whatever is optional or slow to load, then does the work or raises.
"""

import argparse
import re
from collections.abc import Sequence

from .._backend import BACKEND
from . import _bench, _convert, _gateway, _inspect, _serve
from ._shell import exit_status

__all__: list[str] = []

COMMANDS = {
    "inspect": _inspect,
    "serve": _serve,
    "convert": _convert,
    "gateway": _gateway,
    "bench": _bench,
}


class _Version(argparse.Action):
    """Looks the version up only when asked, because that takes longer than the rest of start-up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"{parser.prog} {version('sse-events')} ({BACKEND} backend)")
        parser.exit()


def _piped(args: argparse.Namespace) -> str:
    """How the same subcommand reads standard input."""
    if args.command == "convert":
        return f"convert --from {args.source} --to {args.target}"
    return f"{args.command} -" if args.command in ("bench", "serve") else str(args.command)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="sse-events", description="Tools for Server-Sent Events.", allow_abbrev=False
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and backend")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        about = module.__doc__
        module.configure(
            commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        )
    args, unknown = parser.parse_known_args(argv)
    if unknown:  # After a mistyped flag comes its value, which may be a key.
        flag = re.match(r"--[a-z-]+(?==|$)|-[A-Za-z]$", unknown[0])
        parser.error(
            f"unrecognized argument: {flag[0] if flag else 'a word too many. Are quotes missing?'}"
        )
    return exit_status(_piped(args), lambda: COMMANDS[args.command].run(args))
