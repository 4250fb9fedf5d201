"""Run a fake model, which goes wrong on request, and a small feed."""

import argparse
import os
import time
from contextlib import ExitStack
from itertools import count

from ._capture import HEAD_BYTES, refuse_other_formats
from ._shell import CommandError, port, read_chunks, seconds, write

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
        type=port,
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


def run(args: argparse.Namespace) -> None:
    from ..testing._replies import Question, frames_of
    from ..testing._script import respond
    from ..testing._server import Request, Response, serve

    frames = None
    if args.file:
        capture = b"".join(read_chunks(args.file))
        refuse_other_formats(capture[:HEAD_BYTES])
        frames = frames_of(capture)
    numbers = count(1)

    def answer(request: Request) -> Response:
        """Unlike a FakeModel, this keeps no request, so a load test cannot fill the memory."""
        return respond(Question(request, next(numbers)), frames)

    with ExitStack() as running:
        try:
            url = running.enter_context(serve(answer, args.port, args.delay))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise CommandError(f"port {args.port}: {cause}. Choose another with --port") from None
        write(f"listening on {url}\n".encode())
        while True:
            time.sleep(3600)
