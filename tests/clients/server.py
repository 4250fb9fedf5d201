"""Loopback servers that write exactly what a test scripts, when it says."""

import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import h2.config
import h2.connection
import h2.events

SSE = {"Content-Type": "text/event-stream"}
HANG, DROP = object(), object()


@dataclass
class Reply:
    """Each step is bytes to send, seconds or an Event to wait for, HANG, or DROP."""

    steps: object = ()
    status: int = 200
    headers: dict = field(default_factory=SSE.copy)
    framing: str = "chunked"  # Or "close", or "length" with that header.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # The client left.
            super().handle()

    def do_GET(self):
        server = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(self.headers)
        server.paths.append(self.path)
        server.peers.append(self.client_address)
        reply = server.replies.pop(0)
        if reply is DROP or isinstance(reply, bytes):  # Bytes are all that the connection gives.
            self.wfile.write(b"" if reply is DROP else reply)
            self.close_connection = True
            return
        self.close_connection = reply.framing == "close"
        chunked = reply.framing == "chunked" and reply.status != 204
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if chunked:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for step in reply.steps:
            if isinstance(step, bytes):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(step), step) if chunked else step)
            elif isinstance(step, threading.Event):
                step.wait(20)
            elif step is HANG:  # Until the client leaves.
                select.select([self.connection], [], [], 20)
                self.close_connection = True
                return
            elif step is DROP or server.stopping.wait(step):
                self.close_connection = True
                return
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    do_POST = do_GET

    def do_CONNECT(self):
        """Be a proxy, to one server of the test's and no other."""
        self.server.tunnels += 1
        status = self.server.refusals.pop(0) if self.server.refusals else 200
        self.send_response(status)
        self.end_headers()
        self.close_connection = True
        if status != 200:
            return
        with socket.create_connection(self.server.tunnel_to) as upstream:
            other = {self.connection: upstream, upstream: self.connection}
            while ready := select.select(list(other), [], [], 20)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, tls=None, listening=True):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/"
        self.replies, self.requests, self.paths, self.peers = [], [], [], []
        self.tunnels = 0
        self.tunnel_to = self.server_address
        self.refusals = []  # The statuses for the next requests to CONNECT.
        self.stopping = threading.Event()
        self._listening = False
        if listening:
            self.listen()

    def listen(self):
        """Until this is called, the port refuses connections."""
        self._listening = True
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def script(self, *replies):
        self.replies += replies
        return self.url

    def __exit__(self, *error):
        self.stopping.set()
        if self._listening:
            self.shutdown()
        self.server_close()


def serve_http2(listener, first, last):
    """One connection. Each request gets `first` at once, and ends with `last` at the third."""
    sock, _ = listener.accept()
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    connection.initiate_connection()
    streams = []
    with sock, suppress(OSError):
        while data := sock.recv(65536):
            for event in connection.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    streams.append(event.stream_id)
                    connection.send_headers(event.stream_id, [(":status", "200"), *SSE.items()])
                    connection.send_data(event.stream_id, first)
                    for stream in streams if len(streams) == 3 else ():
                        connection.send_data(stream, last, end_stream=True)
            sock.sendall(connection.data_to_send())


@contextmanager
def http2_heartbeats(first):
    """The URL of a server for one connection. Each request gets `first`, and then comments."""

    def serve():
        sock, _ = listener.accept()
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        connection.initiate_connection()
        streams, deadline = [], time.monotonic() + 20
        with sock, suppress(OSError):
            while time.monotonic() < deadline:
                if not select.select([sock], [], [], 0.02)[0]:
                    for stream in streams:
                        connection.send_data(stream, b":\n\n")
                elif data := sock.recv(65536):
                    for event in connection.receive_data(data):
                        if isinstance(event, h2.events.RequestReceived):
                            streams.append(event.stream_id)
                            connection.send_headers(streams[-1], [(":status", "200"), *SSE.items()])
                            connection.send_data(streams[-1], first)
                else:
                    return
                sock.sendall(connection.data_to_send())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
