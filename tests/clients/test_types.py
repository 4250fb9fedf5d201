"""What a type checker accepts. Under --strict, an ignore that is not needed is an error."""

import subprocess
import sys

import pytest

PROGRAM = """
import http.client, urllib.error
import aiohttp, httpx, httpx2, requests, urllib3
from sse_events import AsyncStream
from sse_events.clients import afollow, aopen_stream, areconnect, follow, open_stream, reconnect

def read(plain: http.client.HTTPResponse, error: urllib.error.HTTPError) -> None:
    open_stream(httpx.get(""))
    open_stream(httpx2.get(""))
    open_stream(requests.get(""))
    open_stream(urllib3.request("GET", ""))
    open_stream(plain)
    open_stream(error)
    reconnect(lambda id: requests.get(""))
    follow("", requests.Session(), last_event_id="1", retry_if=lambda error: None)
    follow("", delay="1")  # type: ignore[arg-type]
    open_stream("http://x")  # type: ignore[arg-type]
    open_stream(httpx.Client())  # type: ignore[arg-type]
    open_stream(httpx.stream("GET", ""))  # type: ignore[arg-type]
    reconnect(str.upper)  # type: ignore[arg-type]

async def aread(a: httpx.AsyncClient, b: httpx2.AsyncClient, c: aiohttp.ClientSession) -> None:
    await aopen_stream(await a.get(""))
    await aopen_stream(await b.get(""))
    await aopen_stream(await c.get(""))
    areconnect(lambda id: a.get(""))
    areconnect(lambda id: c.get(""))
    afollow("", client=c, idle_timeout=60)
    AsyncStream([b""])
    await aopen_stream("http://x")  # type: ignore[arg-type]
    await aopen_stream(c.get(""))  # type: ignore[arg-type]
"""


@pytest.mark.slow
def test_every_clients_response_passes_mypy_and_a_url_does_not(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "-c", PROGRAM]
    result = subprocess.run([*command, "--cache-dir", tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
