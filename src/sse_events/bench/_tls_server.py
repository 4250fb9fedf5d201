"""The live race's server: HTTP/1.1 over TLS on loopback, in a process of its own.

It answers every request with the same body: at once, or a chunk at a time.
The process runs this file as a script, so the file imports only the standard library.
"""

import asyncio
import pickle
import re
import ssl
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

HOST = "127.0.0.1"
LAST_CHUNK = b"0\r\n\r\n"
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


class Server(NamedTuple):
    port: int
    tls: ssl.SSLContext  # For a client. It trusts this server alone.
    authority: bytes  # The certificate that `tls` trusts, as PEM.
    # Takes the seconds between a stream's chunks, or 0, and how many streams will come together.
    set_pace: Callable[[float, int], object]

    @property
    def url(self) -> str:
        return f"https://{HOST}:{self.port}"


def chunked(pieces: Sequence[bytes]) -> list[bytes]:
    """An HTTP chunk for each piece. The end of the body comes with the last."""
    *chunks, last = (b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    return [*chunks, last + LAST_CHUNK]


@contextmanager
def serve(pieces: Sequence[bytes]) -> Iterator[Server]:
    """A server that answers every request with these pieces."""
    import trustme

    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(tls)
    certificate = authority.issue_cert(HOST).private_key_and_cert_chain_pem.bytes()
    # It ends when its input closes. In a session of its own, Ctrl-C does not reach it.
    with subprocess.Popen(
        [sys.executable, "-I", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:

        def ask(*message: object) -> bytes:
            assert process.stdin
            assert process.stdout
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            return process.stdout.readline()

        port = int(ask(certificate, chunked(pieces)))
        yield Server(port, tls, authority.cert_pem.bytes(), ask)


class _Responder:
    def __init__(self, chunks: list[bytes]) -> None:
        self._chunks = chunks
        self.gap, self.streams = 0.0, 1
        self.held: list[asyncio.StreamWriter] = []

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
                await reader.readexactly(int(length[1]) if length else 0)
                writer.write(_HEAD if self.gap else b"".join([_HEAD, *self._chunks]))
                if self.gap:
                    self.held.append(writer)
                    if len(self.held) == self.streams:
                        await self._send_held()
        writer.close()

    async def _send_held(self) -> None:
        """Send each held body, with the streams' writes spread evenly over a gap."""
        writers, self.held = self.held, []
        clock = asyncio.get_running_loop().time
        times = count(clock() + self.gap, self.gap / len(writers))
        for chunk in self._chunks:
            for writer in writers:
                if (early := next(times) - clock()) > 0:
                    await asyncio.sleep(early)
                if not writer.is_closing():
                    writer.write(chunk)


def _tls_context(certificate: bytes) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with TemporaryDirectory() as folder:
        path = Path(folder, "server.pem")
        path.write_bytes(certificate)
        tls.load_cert_chain(path)
    return tls


async def _main() -> None:
    certificate, chunks = pickle.load(sys.stdin.buffer)
    tls = _tls_context(certificate)
    responder = _Responder(chunks)
    server = await asyncio.start_server(responder.answer, HOST, 0, ssl=tls, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    with suppress(EOFError):
        while True:
            responder.gap, responder.streams = await asyncio.to_thread(
                pickle.load, sys.stdin.buffer
            )
            responder.held.clear()
            print(flush=True)


if __name__ == "__main__":
    asyncio.run(_main())
