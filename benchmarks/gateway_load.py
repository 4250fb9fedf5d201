"""Load the gateway on loopback: its CPU for an event beside nginx's, and its memory for a stream.

Linux only, with nginx installed. Run it from the checkout; it takes about a minute, and exits
with 1 if a target is missed. Every stream is checked for every event before a figure is shown.
"""

import argparse
import asyncio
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
from contextlib import asynccontextmanager
from pathlib import Path

import uvloop
from aiohttp import ClientSession, ClientTimeout, TCPConnector, web

from sse_events import Assembler, encode

MAX_CPU_RATIO, MAX_STREAM_KIB = 4, 100
ROUTES = {
    "transparent": ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
    "converted": ("/v1/responses", {"input": "Hi"}),
}
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
    access_log off;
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


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    head = {"id": "chatcmpl-0123456789abcdefghijklmnopqrs", "object": "chat.completion.chunk"}
    fields = {**head, "created": 1700000000, "model": "model-1", "choices": [choice]}
    return encode(json.dumps(fields, separators=(",", ":")))


class Source:
    """The upstream. It holds its streams open, and `play` writes to them all in turn."""

    def __init__(self):
        self.streams = []
        self.over = asyncio.Event()

    async def handle(self, request):
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(chunk(role="assistant"))
        self.streams.append(response)
        await self.over.wait()
        await response.write(chunk("stop") + encode("[DONE]"))
        return response

    async def play(self, events, rate):
        """Send `events` on each stream, at `rate` a second, with the streams' turns spread out."""
        started, sent = time.monotonic(), 0
        for number in range(events):
            frame = chunk(content=f"{number} ")
            for stream in self.streams:
                ahead = started + sent / rate / len(self.streams) - time.monotonic()
                if ahead > 0.001:
                    await asyncio.sleep(ahead)
                await stream.write(frame)
                sent += 1
        await asyncio.sleep(0.3)  # For the proxy to pass on the last of them.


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


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_kib(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1024


def command(name, port, upstream, folder):
    if name == "nginx":
        Path(folder, "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))
        return [nginx_path(), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    flags = [f"--upstream=http://127.0.0.1:{upstream}/v1", "--protocol=chat", f"--port={port}"]
    return [sys.executable, "-m", "sse_events", "gateway", *flags]


def nginx_path():
    return shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or sys.exit("install nginx")


@asynccontextmanager
async def proxy(name, source):
    """nginx or the gateway, in a fresh process in front of `source`: its pid and URL."""
    listener = await asyncio.get_running_loop().create_server(
        web.Server(source.handle, handler_cancellation=True), "127.0.0.1", 0, backlog=4096
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        words = command(name, port, listener.sockets[0].getsockname()[1], folder)
        process = await asyncio.create_subprocess_exec(
            *words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        try:
            while not accepts(port):
                if process.returncode is not None:
                    sys.exit((await process.stderr.read()).decode())
                await asyncio.sleep(0.05)
            yield process.pid, f"http://127.0.0.1:{port}"
        finally:
            listener.close()
            if process.returncode is None:
                process.kill()
            await process.communicate()


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def measure(name, streams, events, rate):
    """Microseconds of CPU for an event, and KiB for a stream while all of them are open."""
    source = Source()
    path, fields = ROUTES.get(name, ROUTES["transparent"])
    request = {"model": "model-1", "stream": True, **fields}
    async with (
        asyncio.timeout(events / rate + 120),
        proxy(name, source) as (pid, url),
        ClientSession(connector=TCPConnector(limit=0), timeout=ClientTimeout()) as session,
    ):
        idle_kib = resident_kib(pid)
        posts = (session.post(url + path, json=request) for _ in range(streams))
        bodies = asyncio.gather(*(response.read() for response in await asyncio.gather(*posts)))
        before = cpu_seconds(pid)
        await source.play(events, rate)
        cpu, kib = cpu_seconds(pid) - before, resident_kib(pid) - idle_kib
        source.over.set()
        for body in await bodies:
            check(body, events)
    return cpu / (streams * events) * 1e6, kib / streams


async def main(args):
    costs = {name: [] for name in ("nginx", *ROUTES)}
    for _ in range(args.rounds):  # In turns, so that a busy spell falls on all three.
        for name, samples in costs.items():
            samples.append((await measure(name, args.streams, 40 * args.seconds, 40))[0])
    print(f"CPU, {args.streams} streams at 40 events a second, median of {args.rounds} rounds")
    cost = {name: statistics.median(samples) for name, samples in costs.items()}
    ratios = {name: cost[name] / cost["nginx"] for name in cost}
    for name in cost:
        print(f"  {name:<12} {cost[name]:6.1f} us an event {ratios[name]:6.2f}x nginx")

    print(f"Memory, {args.open_streams} open streams, none of which lost an event")
    sizes = {name: (await measure(name, args.open_streams, 10, 4))[1] for name in ROUTES}
    for name, kib in sizes.items():
        print(f"  {name:<12} {kib:6.1f} KiB a stream")

    met = max(ratios.values()) <= MAX_CPU_RATIO and max(sizes.values()) <= MAX_STREAM_KIB
    print(f"Targets of {MAX_CPU_RATIO}x and {MAX_STREAM_KIB} KiB: {'met' if met else 'missed'}")
    return 0 if met else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default, least, most in (
        ("--streams", 200, 100, 1000),  # With fewer, nginx's CPU is under one tick of the clock.
        ("--seconds", 5, 1, 60),
        ("--rounds", 3, 1, 9),
        ("--open-streams", 2000, 100, 4000),
    ):
        choices, about = range(least, most + 1), f"{least} to {most} (default: {default})"
        parser.add_argument(
            flag, type=int, default=default, choices=choices, metavar="N", help=about
        )
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    sys.exit(uvloop.run(main(parser.parse_args())))
