"""Recognises a credential by its name, and redacts its value from text that others will read.

A long secret is redacted wherever it stands, and a short one only as a whole word. A short one may
also be an ordinary word or number, such as "none". That is redacted only where it is quoted as a
credential: after a word such as "key", as a whole value, or in a response that refuses credentials.
"""

import re
from collections.abc import Iterable
from functools import partial

_LONG = 8  # A value of this length is in no text by chance.
# A longer key is matched by its start, so that a client's cannot make a pattern slow to compile.
_MAX_MATCHED_LENGTH = 256
_MARK = b"[redacted]"
_LONGEST_ESCAPE = len(r"\\\u002b")
_CONTEXT_BYTES = 48  # How much of the text before a short secret is looked at.
_REFUSALS = 401, 403, 407
_CREDENTIAL = (
    r"(key|token|secret|auth|authorization|bearer|password|credentials?|cookie|signature)(?![a-z])"
)
_CREDENTIAL_NAME = re.compile(rf"{_CREDENTIAL}|^(sig|code)$", re.IGNORECASE)
_AFTER_CREDENTIAL = re.compile(rf"({_CREDENTIAL}[^,.\n]*|\b(sig|code)=)\Z".encode(), re.IGNORECASE)
_SCHEME = re.compile(r"^(bearer|basic|token) +", re.IGNORECASE)
_ORDINARY = re.compile(r"[A-Za-z]+|[\d.]+|..?")
# A word starts after any other character, or after an escape.
_WORD_START = re.compile(rb"(?<!\w)|(?<=\\[nrt])|(?<=%\w\w)|(?<=\\u\w{4})")


def is_credential(name: str) -> bool:
    """Whether a header or query parameter is named as credentials are, such as `api-key`."""
    return bool(_CREDENTIAL_NAME.search(name))


def _spellings(value: str) -> str:
    """A pattern for a value as it is, and as JSON, JSON inside JSON, or a URL may escape it."""

    def spell(char: str) -> str:
        code = f"(?i:{ord(char):02x})"
        return rf"(?:\\{{0,3}}{re.escape(char)}|\\{{1,3}}u00{code}|%{code})"

    rest = r"[\w.+/=%-]*" if len(value) == _MAX_MATCHED_LENGTH else ""
    return "".join(char if char.isalnum() else spell(char) for char in value) + rest


def _is_quoted(value: str, found: re.Match[bytes], status: int | None) -> bool:
    """Whether a match is the secret, and not other text that happens to be spelt the same."""
    text, (start, end) = found.string, found.span()
    if len(value) >= _LONG or end - start == len(text):
        return True
    before, after = text[max(start - _CONTEXT_BYTES, 0) : start], text[end : end + 2]
    if not _WORD_START.match(text, start) or after[:1].isalnum() or after[:1] == b"_":
        return False
    if not _ORDINARY.fullmatch(value):
        return True
    if after == b'":' or before.endswith((b'":', b'": ')):
        return False  # It is a field's name or a literal, such as null, and the JSON needs it.
    return status in _REFUSALS or bool(_AFTER_CREDENTIAL.search(before))


class Secrets:
    """Upstreams quote keys in their errors and redirects, so leaving them out is not enough."""

    def __init__(self, values: Iterable[str]) -> None:
        bare = {_SCHEME.sub("", value) for value in values if value and value.isascii()}
        # A scheme that we do not know may be quoted without its name.
        bare |= {last for value in bare if len(last := value.rpartition(" ")[2]) >= _LONG}
        # The longest first, since one may be part of another.
        cut = {value[:_MAX_MATCHED_LENGTH] for value in bare if value}
        self.values = sorted(cut, key=len, reverse=True)
        # How much of a chunk's end may hold the start of a secret, with the word that names it.
        self.reach = max(_LONGEST_ESCAPE * max(map(len, cut), default=0), 2 * _CONTEXT_BYTES)
        # One pattern each, since a search for a plain prefix is far faster than for alternatives.
        self._patterns = [(value, re.compile(_spellings(value).encode())) for value in self.values]

    def redact(self, text: str, status: int | None = None) -> str:
        return self.redact_bytes(text.encode(), status).decode() if self._patterns else text

    def redact_bytes(
        self, data: bytes, status: int | None = None, *, same_length: bool = False
    ) -> bytes:
        """`status` is that of the upstream's response, if `data` comes from one."""

        def replace(value: str, found: re.Match[bytes]) -> bytes:
            if not _is_quoted(value, found, status):
                return found[0]
            return b"*" * len(found[0]) if same_length else _MARK

        for value, pattern in self._patterns:
            data = pattern.sub(partial(replace, value), data)
        return data
