"""An HTTP server on loopback that answers with bodies written beforehand.

It runs in a thread, and sends a whole response in one call, during which it does not hold the GIL.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n"
_responses: list[bytes] = []


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ConnectionError):  # A reader may leave at a stream's last event.
            self.wfile.write(_responses[int(self.path.split("/")[1])])

    do_POST = do_GET


@cache
def _port() -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    Thread(target=server.serve_forever, args=[3600], daemon=True).start()
    return server.server_port


def publish(chunks: Iterable[bytes], chunked: bool = True) -> str:
    """A URL that gives this stream to a GET or a POST, as does every path under it."""
    if chunked:
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
        _responses.append(b"%bTransfer-Encoding: chunked\r\n\r\n%b0\r\n\r\n" % (_HEAD, body))
    else:
        _responses.append(b"%b\r\n%b" % (_HEAD, b"".join(chunks)))
    return f"http://127.0.0.1:{_port()}/{len(_responses) - 1}"
