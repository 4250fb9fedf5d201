"""Runs examples/fastapi_chat.py under uvicorn, in a thread."""

import importlib
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import tenacity
import uvicorn

EXAMPLES = Path(__file__).parents[3] / "examples"


@contextmanager
def serve_example(upstream_url):
    """Yields the example's module and its URL. It retries without a pause."""
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as listener:
        patch.syspath_prepend(EXAMPLES)
        patch.setenv("UPSTREAM", upstream_url)
        patch.setattr("sys.dont_write_bytecode", True)
        module = importlib.reload(importlib.import_module("fastapi_chat"))
        module.BACKOFF = tenacity.wait_none()
        server = uvicorn.Server(uvicorn.Config(module.app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield module, f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
