"""What is known of an HTTP response beside its body, and how to read it from curl's output."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from .._model import DEFAULT_MAX_FRAME_BYTES
from ..gateway._telemetry._redaction import Secrets, is_credential

_starts_as_curl = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:HTTP/\d|% Total|\* |Note: |Warning: |curl: \()"
).match
# The meter is a column narrower in newer versions. Its width matters, since the body may go on with
# a digit.
_METER = (
    rb"(?:[ \d.kMGT]{45}(?: [ \d-]{2}:[\d-]{2}:[\d-]{2}){3}[ \d.kMGT]{6}"
    rb"|[ \d]{2}\d [ \d.:kMGTdhms]{73})"
)
_shows_curl = re.compile(rb"[\r\n](?:%b|curl: \(\d+\) )" % _METER).search
# With 2>&1, these land wherever the body's last write ended, even inside a line.
_INTERRUPTION = re.compile(
    rb"(?:\r|^)%b(?:\r?\n)?"
    rb"|[{}] \[\d+ bytes data\]\r?\n"
    rb"|\* (?:Connection #\d|[Cc]losing connection|TLSv1\.\d \().*\n"
    rb"|curl: \((?P<code>\d+)\) .*\n?" % _METER
)
_is_remark = re.compile(rb"[*<>]\s|Note: |Warning: | *% Total| +Dload ").match
_status_in = re.compile(rb"HTTP/[\d.]+ (\d{3})").match
_STOPPED_BY_USER = (b"23", b"28")  # curl's codes for a closed pipe, and for its own --max-time.


@dataclass
class Response:
    """Whoever reads the body fills this in. A plain file or pipe leaves it empty."""

    path: str | None = None  # That of the request, if it was a POST.
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)  # By their names in lower case.
    broke: str | None = None  # How the connection failed.
    secrets: Secrets = field(default_factory=lambda: Secrets([]))  # The request's.

    @property
    def is_refusal(self) -> bool:
        """A browser reads a stream only if its status is 200."""
        return self.status not in (None, 200)

    def see_request(self, name: str, value: str) -> None:
        """Remember a header or a parameter if it is a secret, since a server may quote it."""
        if is_credential(name):
            cookies = re.findall(r"=([^;]{8,})", value) if name.lower() == "cookie" else []
            self.secrets = Secrets([*self.secrets.values, value.strip(), *cookies])

    def see_tokens(self, *texts: str) -> None:
        """Remember what looks like a key, whatever its name."""
        words = re.findall(r"[\w-]{20,}", " ".join(texts))
        self.secrets = Secrets([*self.secrets.values, *filter(re.compile(r"\d").search, words)])

    def redact(self, output: bytes) -> bytes:
        return self.secrets.redact_bytes(output, self.status)

    def add_header(self, name: str, value: str) -> None:
        name, value = name.lower(), value.strip()
        self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value


def without_curl(chunks: Iterator[bytes], response: Response) -> Iterator[bytes]:
    """The body alone. Input is left as it is until it shows that curl wrote in it."""
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= 16 or start.endswith((b"\n", b"\r")):
            break
    chunks = chain([start], chunks)
    for chunk in chunks:
        if _shows_curl(chunk) or (chunk is start and _starts_as_curl(start)):
            yield from filter(None, _body(chain([chunk], chunks), response))
        elif chunk:
            yield chunk


def _body(chunks: Iterator[bytes], response: Response) -> Iterator[bytes]:
    def see_interruption(match: re.Match[bytes]) -> bytes:
        if match["code"] and match["code"] not in _STOPPED_BY_USER:
            response.broke = f"curl's error {match['code'].decode()}"
        return b""

    line, unread = bytearray(), bytearray()  # What is and is not yet free of interruptions.
    in_headers = False
    for chunk in chunks:
        body = bytearray()
        for piece in io.BytesIO(chunk):
            unread += piece
            if unread.endswith(b"\n"):
                line += _INTERRUPTION.sub(see_interruption, unread)
                unread.clear()
            if not line.endswith(b"\n"):
                continue
            text = bytes(line).removeprefix(b"\xef\xbb\xbf")
            line.clear()
            is_verbose = text.startswith(b"< ")  # -v marks each header so, and -i does not.
            name, _, value = text.decode("latin-1").lstrip("<> ").partition(":")
            if status := _status_in(text.removeprefix(b"< ")):
                # An earlier status was a proxy's, a redirect's or 100 Continue.
                response.status, response.headers = int(status[1]), {}
                in_headers = not is_verbose
            elif is_verbose or (in_headers and not _is_remark(text)):
                response.add_header(name, value)
                in_headers = in_headers and not text.isspace()
            elif text.startswith(b"> "):
                response.see_request(name, value)
            elif not _is_remark(text):
                body += text
        if len(line) + len(unread) > DEFAULT_MAX_FRAME_BYTES:  # It is the reader's to refuse.
            body += line + unread
            line, unread = bytearray(), bytearray()
        yield bytes(body)
    rest = bytes(line) + _INTERRUPTION.sub(see_interruption, unread)
    yield b"" if in_headers or _is_remark(rest) else rest
