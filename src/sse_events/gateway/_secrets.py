"""Knows a credential by its name, and takes its value out of what others will read."""

import re
from collections.abc import Iterable

# A shorter value is a stand-in, such as "none", and would match ordinary text.
MIN_SECRET_LENGTH = 8
_MARK = "[redacted]"
_CREDENTIAL_WORDS = {
    *("apikey", "auth", "authorization", "code", "cookie", "key", "password", "secret", "sig"),
    *("signature", "token"),
}


def is_credential(name: str) -> bool:
    """Whether a header or query parameter is named as credentials are, such as `api-key`."""
    return not _CREDENTIAL_WORDS.isdisjoint(re.split(r"[-_.]", name.lower()))


class Secrets:
    """Upstreams quote keys in their errors and redirects, so leaving them out is not enough."""

    def __init__(self, values: Iterable[str]) -> None:
        bare = {value.rpartition(" ")[2] for value in values}  # Without "Bearer" or its like.
        long = (value for value in bare if len(value) >= MIN_SECRET_LENGTH and value.isascii())
        self.values = sorted(long, key=len, reverse=True)  # One may be part of another.

    def redact(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, _MARK)
        return text

    def redact_bytes(self, data: bytes) -> bytes:
        for value in self.values:
            data = data.replace(value.encode(), _MARK.encode())
        return data
