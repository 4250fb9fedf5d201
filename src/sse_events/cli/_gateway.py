"""Serve both Responses and Chat Completions from an upstream that speaks one of them."""

import argparse
import os
import sys
from collections.abc import Callable
from io import StringIO
from typing import Any, Literal, NamedTuple

from .._http import IDLE_TIMEOUT
from .._model import DEFAULT_MAX_FRAME_BYTES
from ._shell import UsageError, escape, needs_extra, port, positive_int, seconds

MIB = 1024 * 1024
MIN_DEFAULT_PENDING_BYTES = 256 * MIB
_SWITCH_WORDS = dict.fromkeys(["1", "true", "yes", "on"], True)
_SWITCH_WORDS |= dict.fromkeys(["0", "false", "no", "off"], False)


def _protocol(text: str) -> str:
    if text not in ("chat", "responses"):
        raise argparse.ArgumentTypeError(f"expected chat or responses, not {text!r}")
    return text


def _period(text: str) -> float:
    if period := seconds(text):
        return period
    raise argparse.ArgumentTypeError("expected more than 0 seconds")


def _switch(text: str) -> bool:
    if text.lower() not in _SWITCH_WORDS:
        raise argparse.ArgumentTypeError(f"expected 1 or 0, not {text!r}")
    return _SWITCH_WORDS[text.lower()]


def _size(text: str) -> int:
    if (size := positive_int(text)) > sys.maxsize // 4:
        raise argparse.ArgumentTypeError(f"expected fewer bytes than {text}")
    return size


class Flag(NamedTuple):
    usage: str
    about: str
    read: Callable[[str], Any] = str
    default: Any = None
    kind: Literal["optional", "required", "repeatable", "switch"] = "optional"

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def key(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")

    @property
    def variable(self) -> str:
        return f"SSE_EVENTS_{self.key.upper()}"


FLAGS = {
    "the upstream": [
        Flag("--upstream URL", "its base URL, which usually ends in /v1", kind="required"),
        Flag("--protocol NAME", "what it speaks: chat or responses", _protocol, kind="required"),
        Flag("--api-key-env NAME", "the variable that holds its key"),
        Flag("--api-key-header NAME", "send the key in this header, not as a bearer token"),
        Flag('--header "NAME: VALUE"', "add a header to each request", kind="repeatable"),
        Flag("--proxy URL", "reach it through this HTTP proxy"),
    ],
    "converted requests": [
        Flag("--model NAME", "name this model, whichever the client named"),
        Flag("--set FIELD=JSON", "set a field, or with null remove it", kind="repeatable"),
        Flag("--pass FIELD", "forward a field that would be left out", kind="repeatable"),
        Flag("--rename OLD=NEW", "send a field under another name", kind="repeatable"),
        Flag("--think-tags", "read a leading <think> as reasoning", _switch, False, "switch"),
    ],
    "clients": [
        Flag("--host HOST", "listen on this address", str, "127.0.0.1"),
        Flag("--port N", "listen on this port; 0 takes a free one", port, 4000),
        Flag("--client-token-env NAME", "the variable that holds the clients' token"),
    ],
    "limits": [
        Flag(
            "--idle-timeout S",
            "give up on an answer or a client that stalls for this long",
            _period,
            IDLE_TIMEOUT,
        ),
        Flag("--keepalive S", "keep a silent converted stream alive this often", _period, 15),
        Flag("--grace-period S", "let requests finish for this long after SIGTERM", seconds, 25),
        Flag("--max-body-bytes N", "refuse a larger request body", _size, 64 * MIB),
        Flag(
            "--max-pending-bytes N",
            f"hold no more request bytes at once (default: {MIN_DEFAULT_PENDING_BYTES}, "
            "or twice --max-body-bytes if that is more)",
            _size,
        ),
        Flag("--max-frame-bytes N", "convert no larger frame", _size, DEFAULT_MAX_FRAME_BYTES),
        Flag("--max-output-bytes N", "convert no larger response", _size, 64 * MIB),
    ],
    "monitoring": [
        Flag("--quiet-health", "log no successful /healthz or /metrics", _switch, False, "switch"),
        Flag("--metrics", "serve Prometheus metrics at /metrics", _switch, False, "switch"),
        Flag("--capture DIR", "store the content of each request and response here"),
    ],
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each flag is also a variable, such as SSE_EVENTS_MODEL. A flag wins."
    for title, flags in FLAGS.items():
        add = parser.add_argument_group(title).add_argument
        for flag in flags:
            name, _, metavar = flag.usage.partition(" ")
            if flag.kind == "switch":
                add(name, action=argparse.BooleanOptionalAction, help=flag.about)
            else:
                remark = f"default: {flag.default}" if flag.default else flag.kind
                about = flag.about if remark == "optional" else f"{flag.about} ({remark})"
                action = "append" if flag.kind == "repeatable" else "store"
                add(name, metavar=metavar, action=action, type=flag.read, help=about)


def _from_environment(flag: Flag) -> Any:
    text = os.environ.get(flag.variable, "").strip()
    if flag.kind == "repeatable":
        return [line for line in StringIO(text) if line.strip()]
    # Kubernetes sets SSE_EVENTS_PORT to such a URL wherever a service is named sse-events.
    if not text or (flag.key == "port" and text.startswith("tcp://")):
        return flag.default
    try:
        return flag.read(text)
    except argparse.ArgumentTypeError as error:
        raise UsageError(f"{flag.variable}: {error}") from None


def run(args: argparse.Namespace) -> None:
    for flag in (flag for flags in FLAGS.values() for flag in flags):
        if getattr(args, flag.key) is None:
            setattr(args, flag.key, _from_environment(flag))
        if flag.kind == "required" and getattr(args, flag.key) is None:
            raise UsageError(f"the gateway needs {flag.name}, or {flag.variable}")
    with needs_extra("gateway"):
        from ..gateway import _options as read
        from ..gateway._errors import StartError
        from ..gateway._server import serve
        from ..gateway._settings import Settings

        if args.metrics:
            import prometheus_client  # noqa: F401

    try:
        api_key = read.secret("--api-key-env", args.api_key_env)
        settings = Settings(
            upstream=read.base_url(args.upstream),
            protocol=args.protocol,
            proxy=read.proxy_url(args.proxy),
            headers=read.headers(args.header, api_key, args.api_key_header),
            api_key=api_key,
            client_token=read.secret("--client-token-env", args.client_token_env),
            overrides=read.overrides(args.set, args.model),
            passed=read.passed(getattr(args, "pass")),
            renames=read.renames(args.rename),
            think_tags=args.think_tags,
            host=args.host,
            port=args.port,
            idle_timeout=args.idle_timeout,
            keepalive=args.keepalive,
            grace_period=args.grace_period,
            max_body_bytes=args.max_body_bytes,
            max_pending_bytes=args.max_pending_bytes
            or max(MIN_DEFAULT_PENDING_BYTES, 2 * args.max_body_bytes),
            max_frame_bytes=args.max_frame_bytes,
            max_output_bytes=args.max_output_bytes,
            capture=read.capture_folder(args.capture),
            metrics=args.metrics,
            quiet_health=args.quiet_health,
        )
    except StartError as error:
        raise UsageError(str(error)) from None
    serve(settings, escape)
