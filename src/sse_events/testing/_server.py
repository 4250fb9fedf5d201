"""HTTP on loopback, with a thread for each connection. It knows nothing of models."""

import json
import re
import socket
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler
from threading import Event, Thread
from typing import Any, Literal, NamedTuple

from .._http import EVENT_STREAM

HOST = "127.0.0.1"
MAX_BODY_BYTES = 64 * 2**20
HEARTBEAT_SECONDS = 0.05
RESET_SECONDS = 0.1  # A reset can destroy what a client has yet to read, so it comes this late.
_LOCAL_PAGE = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


class Request(NamedTuple):
    """What a client asked. The names of `headers` are looked up in any case."""

    method: str
    path: str  # With the query.
    headers: Message
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Response(NamedTuple):
    chunks: Sequence[bytes]
    status: int = 200
    headers: Mapping[str, str] = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-cache"}
    then: Literal["end", "reset", "stall", "silence"] = "end"
    heartbeat: bytes = b""  # For a stall.


class _Site(NamedTuple):
    respond: Callable[[Request], Response]
    delay: float
    closing: Event


@contextmanager
def serve(respond: Callable[[Request], Response], port: int, delay: float) -> Iterator[str]:
    """Give the server's URL. On leaving, end every connection and wait for every thread."""
    site = _Site(respond, delay, Event())
    handlers: dict[socket.socket, Thread] = {}

    def handle(connection: socket.socket) -> None:
        with connection, suppress(OSError):  # A client may leave at any time.
            _Handler(connection, (HOST, 0), site)  # type: ignore[arg-type]

    def accept() -> None:
        while not site.closing.is_set():
            try:
                connection, _ = listener.accept()
            except OSError:  # The client has left already, or a load test has used every file.
                site.closing.wait(0.01)
                continue
            for ended in [each for each, thread in handlers.items() if not thread.is_alive()]:
                del handlers[ended]
            handlers[connection] = Thread(target=handle, args=[connection], daemon=True)
            handlers[connection].start()

    with socket.create_server((HOST, port), backlog=socket.SOMAXCONN) as listener:
        acceptor = Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            site.closing.set()
            with socket.socket() as waker:
                waker.connect_ex(listener.getsockname())
            acceptor.join()
            for connection, thread in handlers.items():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
                thread.join()


class _Handler(BaseHTTPRequestHandler):
    server: _Site  # type: ignore[assignment]
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        try:
            request = Request(self.command, self.path, self.headers, self._read_body())
        except ValueError:
            self.send_error(400, f"The body is malformed, or over {MAX_BODY_BYTES} bytes")
        else:
            self._send(self.server.respond(request))

    do_GET = do_POST

    def do_OPTIONS(self) -> None:
        """A browser asks this before it lets a page send JSON."""
        self._send(Response([], 204, {"Access-Control-Allow-Headers": "*, Authorization"}))

    def log_message(self, *_: object) -> None:
        pass

    def _read_body(self) -> bytes:
        body = bytearray()

        def read(size: int) -> None:
            if not 0 <= size <= MAX_BODY_BYTES - len(body):
                raise ValueError(size)
            body.extend(self.rfile.read(size))

        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
            while size := int(self.rfile.readline(100), 16):
                read(size)
                self.rfile.readline(2)
            self.rfile.readline(2)
        else:
            read(int(self.headers.get("Content-Length", 0)))
        return bytes(body)

    def _send(self, response: Response) -> None:
        # nginx asks in HTTP/1.0 by default, where only a close can end a body.
        is_chunked = self.request_version == "HTTP/1.1" and response.status != 204
        headers = {name.title(): value for name, value in response.headers.items()}
        headers |= {"Transfer-Encoding": "chunked"} if is_chunked else {"Connection": "close"}
        if _LOCAL_PAGE.fullmatch(origin := self.headers.get("Origin", "")):
            headers |= {"Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": "*"}
        self.send_response(response.status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

        def write(chunk: bytes, pause: float) -> None:
            if self.server.closing.wait(pause):
                raise ConnectionAbortedError
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if is_chunked else chunk)

        for chunk in response.chunks:
            write(chunk, self.server.delay)
        self.close_connection |= response.then != "end"
        match response.then:
            case "end":
                write(b"", 0)
            case "reset":
                self.server.closing.wait(RESET_SECONDS)
                no_linger = struct.pack("ii", 1, 0)
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
            case "stall":
                while True:
                    write(response.heartbeat, HEARTBEAT_SECONDS)
            case "silence":
                self.rfile.read(1)  # Until either side closes.
