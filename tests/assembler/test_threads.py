"""Misuse by threads may give odd frames, but never a crash or bytes that nobody fed.

These bite hardest on a free-threaded build, and under .ci/sanitize.
"""

import ctypes
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count

import pytest

from sse_events import SSEError
from tests import reference
from tests.assembler.drive import drive, in_reads, views

THREADS = 4
FULL = b"event: e\nid: 7\nretry: 5\ndata: \xc3\xa9\r\ndata: y\n\n"


@pytest.fixture
def native():
    return import_module("sse_events._native")


def for_a_while():
    """Counts from 1 for long enough that threads overlap, even on a busy machine."""
    end = time.monotonic() + 0.5
    for n in count(1):
        yield n
        if time.monotonic() > end:
            return


def together(*jobs):
    """Each job's result, with the threads starting at once and switching as often as they can."""
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        return job()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            return [*pool.map(run, jobs)]
    finally:
        sys.setswitchinterval(interval)


def test_separate_assemblers_do_not_disturb_each_other(backend):
    streams = [(b"event: e%d\ndata: %d\n\n" % (n, n) + FULL) * 1000 for n in range(THREADS)]
    jobs = [lambda s=stream: drive(backend.Assembler(), in_reads(s, 100)) for stream in streams]
    assert together(*jobs) == [*map(reference.read, streams)]


@pytest.mark.native
def test_each_feed_of_a_shared_assembler_is_atomic(native):
    assembler = native.Assembler()
    assembler.feed(b"data: ")

    def feed(n):
        chunk = b"%d\nevent: e%d\n\ndata: " % (n, n)  # It ends one frame and starts another.
        for _ in for_a_while():
            assert [(f.event, f.text) for f in assembler.feed(chunk)] == [(f"e{n}", str(n))]

    together(*(partial(feed, n) for n in range(THREADS)))


@pytest.mark.native
def test_any_calls_on_a_shared_assembler_give_sound_frames(native):
    assembler = native.Assembler()
    chunks = [FULL, FULL[:20], FULL[20:], b"data: " + b"x" * 3000, b"\n\n", b"\r", bytearray(FULL)]
    calls = [
        *[lambda chunk=chunk: assembler.feed(chunk) for chunk in chunks] * 4,
        *[assembler.reset] * 4,
        lambda: assembler.finish().frames,
        lambda: assembler.cancel().frames,
        lambda: assembler.__init__(5000, 4000),
        lambda: assembler.__init__(50),
        lambda: assembler.__init__(),
    ]

    def call_at_random(seed):
        frames, choices = [], random.Random(seed).choices
        for _ in for_a_while():
            for call in choices(calls, k=1000):
                with suppress(SSEError):
                    frames += call() or ()
        return {*map(views, frames[:: len(frames) // 5000 + 1])}

    frames = set().union(*together(*(partial(call_at_random, n) for n in range(THREADS))))
    assert len(frames) > 10
    for frame in frames:
        assert reference.read(frame.raw).frames == [frame]


def test_threads_that_share_a_frame_see_the_same_views(backend):
    stream = (FULL + b"event: other\ndata: x\n\n") * 1000
    frames = backend.Assembler().feed(stream)
    seen = together(*[lambda: [*map(views, frames)]] * THREADS)
    assert seen == [reference.read(stream).frames] * THREADS


@pytest.mark.native
def test_a_buffer_that_changes_under_a_scan_gives_only_bytes_that_it_held(native):
    size = 2**15
    # A scan may measure little data in a frame that has much by the time it is copied.
    little, much = b"data\ndata\n" + b": x\n" * 2000, (b"data: " + b"x" * 500 + b"\n") * 16
    patterns = little + b"\n", much + b"\n", FULL, b"id: " + b"x" * 3000 + b"\r\r"
    contents = [(pattern * size)[:size] for pattern in patterns]
    alphabet = bytes({*b"".join(patterns)})
    buffer = bytearray(contents[0])
    target = (ctypes.c_char * size).from_buffer(buffer)
    done = threading.Event()

    def overwrite():
        while not done.is_set():
            for content in contents:
                ctypes.memmove(target, content, size)  # It lets go of the GIL while it copies.

    def scan():
        assembler, delivered = native.Assembler(), 0
        try:
            for n in for_a_while():
                frames = assembler.feed(buffer)
                delivered += sum(len(frame.raw) for frame in frames)
                assert delivered + assembler.buffered_bytes == n * size
                for frame in frames[:10]:
                    data, text = frame.data, frame.text
                    assert (frame.raw + (data or b"")).translate(None, alphabet) == b""
                    assert data is text is None or text == data.decode("utf-8", "replace")
        finally:
            done.set()

    together(overwrite, scan)


@pytest.mark.native
def test_a_buffer_cannot_be_resized_under_a_scan(native):
    stream = FULL * 100
    buffer = bytearray(stream)

    def resize():
        for _ in for_a_while():
            with suppress(BufferError):
                buffer.clear()
                buffer.extend(stream)

    def scan():
        return {frame.raw for _ in for_a_while() for frame in native.Assembler().feed(buffer)}

    assert together(resize, scan)[1] <= {FULL}


@pytest.mark.native
@pytest.mark.free_threaded
def test_importing_leaves_the_gil_off():
    env = {name: value for name, value in os.environ.items() if name != "PYTHON_GIL"}
    code = "import sys, sse_events._native; print(sys._is_gil_enabled())"
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "False\n"
