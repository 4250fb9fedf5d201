"""What the command line decided, checked before anything listens."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Literal

from yarl import URL

from .._errors import SSEError


class StartError(SSEError):
    """The gateway cannot start as asked. The message never quotes a secret."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    upstream: URL
    protocol: Literal["chat", "responses"]
    host: str
    port: int
    api_key: str | None = field(repr=False)
    client_token: str | None = field(repr=False)
    idle_timeout: float
    keepalive: float
    grace_period: float
    max_body_bytes: int
    max_frame_bytes: int
    max_output_bytes: int

    def __post_init__(self) -> None:
        if self.api_key and not self.client_token and not is_loopback(self.host):
            raise StartError(
                f"anyone who can reach --host {self.host!r} could spend the key: "
                "add --client-token-env, or listen on loopback"
            )


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def base_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            url.host.encode("idna")  # Or else the resolver would raise this on every request.
            if url.user or url.password:
                raise StartError("--upstream cannot hold credentials: use --api-key-env")
            if url.query_string or url.fragment:
                raise StartError("--upstream cannot have a query or fragment: let clients send it")
            if url.path.rstrip("/").endswith(("/chat/completions", "/responses")):
                raise StartError("--upstream is the base URL, without the endpoint at its end")
            return url
    raise StartError("--upstream must be an http or https URL, such as http://127.0.0.1:8080/v1")


def secret(flag: str, variable: str | None) -> str | None:
    """The value of the variable that `flag` named. The name may be a key pasted by mistake."""
    if variable is None:
        return None
    value = os.environ.get(variable, "").strip()
    if not value:
        raise StartError(f"the environment variable that {flag} names is unset or empty")
    if not (value.isascii() and value.isprintable()):
        raise StartError(f"the environment variable that {flag} names must be one line of ASCII")
    return value
