"""Run a fake model, which goes wrong on request, and a small feed."""

import argparse
import os
import time
from itertools import count

from ._bench import read_capture
from ._shell import CommandError, seconds, write

EPILOG = """The model's name chooses a fault: cut, reset, stall, silence, error, or a status such as
429. Any other name gets a whole answer. GET /events is a countdown that hangs up halfway."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EPILOG
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="answer every request with this capture"
    )
    parser.add_argument(
        "--port",
        metavar="N",
        type=_port,
        default=8080,
        help="listen here, on 127.0.0.1; 0 takes a free port (default: %(default)s)",
    )
    parser.add_argument(
        "--delay",
        metavar="S",
        type=seconds,
        default=0.05,
        help="wait this long before each frame (default: %(default)s)",
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)


def run(args: argparse.Namespace) -> None:
    from ..testing._replies import Question
    from ..testing._script import respond
    from ..testing._server import serve

    capture = [frame.raw for frame in read_capture(args.file)] if args.file else None
    numbers = count(1)
    try:
        with serve(
            lambda request: respond(Question(request, next(numbers)), capture),
            args.port,
            args.delay,
        ) as url:
            write(f"listening on {url}\n".encode())
            while True:
                time.sleep(3600)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CommandError(f"port {args.port}: {cause}. Choose another with --port") from None
