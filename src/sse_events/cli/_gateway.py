"""Serve both Responses and Chat Completions from an upstream that speaks one of them."""

import argparse

from .._model import DEFAULT_MAX_FRAME_BYTES
from ._shell import UsageError, needs_extra, note, positive_int, seconds

MIB = 1024 * 1024


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--upstream", metavar="URL", required=True, help="its base URL, which usually ends in /v1")
    add("--protocol", choices=("chat", "responses"), required=True, help="what the upstream speaks")
    add("--api-key-env", metavar="NAME", help="the variable that holds the upstream's key")
    add("--client-token-env", metavar="NAME", help="the variable that holds the clients' token")
    for flag, metavar, kind, default, about in (
        ("--host", "HOST", str, "127.0.0.1", "listen on this address"),
        ("--port", "N", _port, 4000, "listen on this port; 0 takes a free one"),
        ("--idle-timeout", "S", _period, 300, "fail a request after this much silence"),
        ("--keepalive", "S", _period, 15, "keep a silent converted stream alive this often"),
        ("--grace-period", "S", seconds, 25, "let requests finish for this long after SIGTERM"),
        ("--max-body-bytes", "N", positive_int, 64 * MIB, "refuse a larger request body"),
        (
            "--max-frame-bytes",
            "N",
            positive_int,
            DEFAULT_MAX_FRAME_BYTES,
            "convert no larger frame",
        ),
        ("--max-output-bytes", "N", positive_int, 64 * MIB, "convert no larger response"),
    ):
        add(flag, metavar=metavar, type=kind, default=default, help=f"{about} (default: {default})")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)


def _period(text: str) -> float:
    if period := seconds(text):
        return period
    raise argparse.ArgumentTypeError("expected more than 0 seconds")


def run(args: argparse.Namespace) -> None:
    with needs_extra("gateway"):
        from ..gateway._server import serve
        from ..gateway._settings import Settings, StartError, base_url, secret

    try:
        settings = Settings(
            upstream=base_url(args.upstream),
            protocol=args.protocol,
            host=args.host,
            port=args.port,
            api_key=secret("--api-key-env", args.api_key_env),
            client_token=secret("--client-token-env", args.client_token_env),
            idle_timeout=args.idle_timeout,
            keepalive=args.keepalive,
            grace_period=args.grace_period,
            max_body_bytes=args.max_body_bytes,
            max_frame_bytes=args.max_frame_bytes,
            max_output_bytes=args.max_output_bytes,
        )
    except StartError as error:
        raise UsageError(str(error)) from None
    serve(settings, note)
