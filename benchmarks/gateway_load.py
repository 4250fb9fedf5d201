"""Load the gateway on loopback: its CPU beside codex-relay's and nginx's, and its memory.

Linux only, with nginx and the extra [load] installed. Run it from the checkout; it takes about a
minute and a half, and exits with 1 if a target is missed. Every stream is checked for every event
before a figure is shown.
"""

import argparse
import asyncio
import ctypes
import json
import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import uvloop
from aiohttp import ClientSession, ClientTimeout, TCPConnector, web

from sse_events import Assembler
from sse_events.bench._workloads import made_up

# Each proxy, and the protocol that its client speaks. The upstream always speaks Chat.
PROXIES = {
    "nginx": "chat",
    "transparent": "chat",
    "codex-relay": "responses",
    "converted": "responses",
}
MAX_LIVE_RATIO_TO_NGINX, MAX_STREAM_KIB = 4, 100
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
    access_log off; client_max_body_size 64m; client_body_buffer_size 2m;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    upstream source {{ server 127.0.0.1:{upstream}; keepalive 256; }}
    server {{
        listen 127.0.0.1:{port} backlog=4096;
        location / {{
            proxy_pass http://source; proxy_buffering off;
            proxy_http_version 1.1; proxy_set_header Connection "";
        }}
    }}
}}
"""


def answer(events):
    """The frames that FakeModel would send for a text of this many deltas."""
    whole = made_up("chat", "text", [f"{number} " for number in range(events)])
    return [whole.frame(event) for event in whole.events()]


OPENING, *ENDING = answer(0)


def deltas(events):
    return answer(events)[1 : -len(ENDING)]


class Source:
    """The upstream. It sends `frames` on each stream, or with none holds it open for `play`."""

    def __init__(self):
        self.frames = None
        self.streams = []
        self.over = asyncio.Event()

    async def handle(self, request):
        if request.method != "POST":  # codex-relay asks for the models as it starts.
            return web.json_response({"data": []})
        await request.content.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(OPENING)
        if self.frames is None:
            self.streams.append(response)
            await self.over.wait()
        for frame in (self.frames or []) + ENDING:
            await response.write(frame)
        return response

    async def play(self, events, rate):
        """Send `events` on each stream, at `rate` a second, with the streams' turns spread out."""
        frames = deltas(events)
        started, sent = time.monotonic(), 0
        for frame in frames:
            for stream in self.streams:
                ahead = started + sent / rate / len(self.streams) - time.monotonic()
                if ahead > 0.001:
                    await asyncio.sleep(ahead)
                await stream.write(frame)
                sent += 1
        await asyncio.sleep(0.1)  # For the proxy to pass on the last of them.


def check(body, events):
    """Raise unless this is a whole stream with every event, in order."""
    *payloads, last = [frame.text for frame in Assembler().feed(body) if frame.data]
    text = ""
    for payload in map(json.loads, payloads):
        match payload:
            case {"type": "response.output_text.delta", "delta": delta}:
                text += delta
            case {"choices": [{"delta": {"content": delta}}]}:
                text += delta
    ended = last == "[DONE]" or json.loads(last).get("type") == "response.completed"
    if not ended or text != "".join(f"{number} " for number in range(events)):
        raise SystemExit("a stream lost events")


class Proxy:
    """A running proxy, with a client for it and an upstream of its own."""

    def __init__(self, pid, url, protocol, session, source):
        self.source = source
        self._pid, self._url, self._protocol, self._session = pid, url, protocol, session
        self._clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(self._clock)):
            raise OSError(error, os.strerror(error))

    def cpu_seconds(self):
        """Of all its threads, in user and system mode."""
        return time.clock_gettime(self._clock.value)

    def resident_kib(self):
        pages = int(Path(f"/proc/{self._pid}/statm").read_text().split()[1])
        return pages * resource.getpagesize() / 1024

    def body(self, texts=("Hi",)):
        roles = "user", "assistant"
        history = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
        field = "messages" if self._protocol == "chat" else "input"
        return json.dumps({"model": "model-1", "stream": True, field: history}).encode()

    def post(self, body):
        path = "/chat/completions" if self._protocol == "chat" else "/responses"
        headers = {"Content-Type": "application/json"}
        return self._session.post(self._url + path, data=body, headers=headers)


def program(name):
    places = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin"])
    return shutil.which(name, path=places) or sys.exit(f"install {name}")


def command(name, port, upstream, folder):
    flags = [f"--upstream=http://127.0.0.1:{upstream}/v1", f"--port={port}"]
    if name == "nginx":
        Path(folder, "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))
        return [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    if name == "codex-relay":
        return [program("codex-relay"), *flags]
    return [sys.executable, "-m", "sse_events", "gateway", "--protocol=chat", *flags]


@asynccontextmanager
async def start(name):
    """A proxy in a fresh process."""
    source = Source()
    listener = await asyncio.get_running_loop().create_server(
        web.Server(source.handle, handler_cancellation=True), "127.0.0.1", 0, backlog=4096
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        words = command(name, port, listener.sockets[0].getsockname()[1], folder)
        process = await asyncio.create_subprocess_exec(
            *words,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={**os.environ, "NO_PROXY": "127.0.0.1"},
        )
        try:
            while not accepts(port):
                if process.returncode is not None:
                    sys.exit((await process.stderr.read()).decode())
                await asyncio.sleep(0.05)
            connector = TCPConnector(limit=0)
            async with ClientSession(connector=connector, timeout=ClientTimeout(120)) as session:
                url = f"http://127.0.0.1:{port}/v1"
                yield Proxy(process.pid, url, PROXIES[name], session, source)
        finally:
            listener.close()
            if process.returncode is None:
                process.kill()
            await process.communicate()


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def paced(proxy, streams, events, rate):
    """Seconds of CPU for an event, and KiB for a stream while all of them are open."""
    source, idle_kib = proxy.source, proxy.resident_kib()
    source.frames, source.streams, source.over = None, [], asyncio.Event()
    posts = asyncio.gather(*(proxy.post(proxy.body()) for _ in range(streams)))
    bodies = asyncio.gather(*(response.read() for response in await posts))
    while len(source.streams) < streams:  # noqa: ASYNC110  codex-relay answers before it asks.
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.05)
    before = proxy.cpu_seconds()
    await source.play(events, rate)
    cpu, kib = proxy.cpu_seconds() - before, proxy.resident_kib() - idle_kib
    source.over.set()
    for body in await bodies:
        check(body, events)
    return cpu / (streams * events), kib / streams


async def in_turn(proxy, requests, body, events, clients=1):
    """Seconds of CPU for a request, when each client asks again as soon as it has its answer."""

    async def client():
        for _ in range(requests // clients):
            bodies.append(await (await proxy.post(body)).read())

    proxy.source.frames, bodies = deltas(events), []
    before = proxy.cpu_seconds()
    await asyncio.gather(*(client() for _ in range(clients)))
    await asyncio.sleep(0.05)  # For the last line of its log.
    cpu = proxy.cpu_seconds() - before
    for received in bodies:
        check(received, events)
    return cpu / requests


async def live(proxy, args):
    """an event, on live streams at 40 events a second"""
    return (await paced(proxy, args.streams, 40 * args.seconds, 40))[0]


async def short(proxy, args):
    """a short request, from 20 clients at once"""
    return await in_turn(proxy, 600, proxy.body(), args.short_events, clients=20)


async def backlog(proxy, args):
    """an event, when 20,000 come at once"""
    return await in_turn(proxy, 2, proxy.body(), 20_000) / 20_000


async def large(proxy, args):
    """a request of 1 MB, in 401 messages"""
    text = 'A line of a "file" that a tool read, as it stands.\n' * 46
    return await in_turn(proxy, 8, proxy.body([text] * 401), 10)


# Each load, and the most CPU that a converted route may spend for each unit of codex-relay's.
LOADS = {live: 1.2, short: 1.7, backlog: 1, large: 1}


async def compare(load, proxies, args):
    """Print each proxy's cost under a load, and return whether the gateway met its targets."""
    samples = {name: [] for name in proxies}
    for _ in range(args.rounds):  # In turns, so that a busy spell falls on them all.
        for name, proxy in proxies.items():
            samples[name].append(await load(proxy, args))
    costs = {name: statistics.median(seconds) for name, seconds in samples.items()}
    print(f"CPU for {load.__doc__} (target: {LOADS[load]}x codex-relay)")
    for name, cost in costs.items():
        ratios = (f"{cost / costs[peer]:6.2f}x {peer}" for peer in ("codex-relay", "nginx"))
        print(f"  {name:<12} {cost * 1e6:8.1f} us", *ratios)
    ours = max(costs["converted"], costs["transparent"])
    if load is live and ours > MAX_LIVE_RATIO_TO_NGINX * costs["nginx"]:
        return False
    return costs["converted"] <= LOADS[load] * costs["codex-relay"]


async def weigh(name, streams):
    async with start(name) as proxy:
        _, kib = await paced(proxy, streams, 8, 4)
    print(f"  {name:<12} {kib:8.1f} KiB")
    return kib <= MAX_STREAM_KIB


async def main(args):
    print(f"Medians of {args.rounds} rounds")
    print(f"{args.streams} live streams, and {args.short_events} events in a short answer")
    async with AsyncExitStack() as stack:
        proxies = {name: await stack.enter_async_context(start(name)) for name in PROXIES}
        chosen = [load for load in LOADS if args.only in (None, load.__name__)]
        met = [await compare(load, proxies, args) for load in chosen]
    if args.only in (None, "memory"):
        print(f"Memory for one of {args.open_streams} open streams (target: {MAX_STREAM_KIB} KiB)")
        met += [await weigh(name, args.open_streams) for name in ("transparent", "converted")]
    print(f"Targets: {'met' if all(met) else 'missed'}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default, least, most in (
        ("--streams", 100, 1, 1000),
        ("--seconds", 2, 1, 60),
        ("--short-events", 10, 1, 1000),
        ("--rounds", 5, 1, 9),
        ("--open-streams", 2000, 100, 4000),
    ):
        choices, about = range(least, most + 1), f"{least} to {most} (default: {default})"
        parser.add_argument(
            flag, type=int, default=default, choices=choices, metavar="N", help=about
        )
    parser.add_argument("--only", choices=[*(load.__name__ for load in LOADS), "memory"])
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    sys.exit(uvloop.run(main(parser.parse_args())))
