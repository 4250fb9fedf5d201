"""What the operator decided, checked before anything listens."""

from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from yarl import URL

from ._errors import StartError
from ._telemetry._redaction import Secrets, is_credential

# A header or query value this long is redacted whatever its name. An API version is shorter.
_KEY_LENGTH = 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    upstream: URL = field(repr=False)  # Its query may hold a key.
    protocol: Literal["chat", "responses"]
    proxy: URL | None = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)  # Including the key's header.
    api_key: str | None = field(repr=False)
    client_token: str | None = field(repr=False)
    overrides: Mapping[str, Any] = field(repr=False)
    passed: tuple[str, ...]
    renames: Mapping[str, str]
    think_tags: bool
    host: str
    port: int
    idle_timeout: float
    keepalive: float
    grace_period: float
    max_body_bytes: int
    max_pending_bytes: int
    max_frame_bytes: int
    max_output_bytes: int
    capture: Path | None
    metrics: bool
    quiet_health: bool

    def __post_init__(self) -> None:
        if self.think_tags and self.protocol != "chat":
            raise StartError("--think-tags is for a Chat upstream: it needs --protocol chat")
        if self.keys and not self.client_token and not is_loopback(self.host):
            raise StartError(
                f"anyone who can reach --host {self.host!r} could spend the key: "
                "add --client-token-env, or listen on loopback"
            )

    @cached_property
    def keys(self) -> list[str]:
        """The upstream's credentials that the gateway holds, by whichever flag they came."""
        keys = [value for name, value in self._added if is_credential(name)]
        return [*keys, self.api_key] if self.api_key else keys

    @cached_property
    def secrets(self) -> Secrets:
        values = [*self.keys, self.client_token or ""]
        values += [value for _, value in self._added if len(value) >= _KEY_LENGTH]
        for name, value in self.overrides.items():
            if isinstance(value, str) and is_credential(name) and name != "prompt_cache_key":
                values.append(value)
        if self.proxy and (password := self.proxy.password):
            values += password, b64encode(f"{self.proxy.user}:{password}".encode()).decode()
        return Secrets(values)

    @property
    def conversion_flags(self) -> dict[str, Any]:
        """What a capture must record for a replay to convert as the gateway did."""
        return {
            "protocol": self.protocol,
            "set": self.overrides,
            "pass": self.passed,
            "rename": self.renames,
            "think_tags": self.think_tags,
        }

    @property
    def _added(self) -> list[tuple[str, str]]:
        """The headers and query parameters that go with each request."""
        query = (part.partition("=") for part in self.upstream.raw_query_string.split("&"))
        return [*self.headers, *((name, unquote(value)) for name, _, value in query)]


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"
