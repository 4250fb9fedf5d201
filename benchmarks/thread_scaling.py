"""How throughput grows with threads that each read their own stream with their own assembler.

    python benchmarks/thread_scaling.py [--threads 1 2 4]

With the GIL it cannot grow, so run it on a free-threaded build.
"""

import argparse
import os
import platform
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from sse_events import BACKEND, Assembler

FRAME = b'event: delta\ndata: {"index":0,"delta":{"content":"a few more tokens"}}\n\n'
FRAMES = 10_000
READ = 4096


def read_streams(start: threading.Barrier, seconds: float) -> float:
    """This thread's frames a second."""
    stream = FRAME * FRAMES
    chunks = [stream[at : at + READ] for at in range(0, len(stream), READ)]
    start.wait()
    began, streams = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        feed, frames = Assembler().feed, 0
        for chunk in chunks:
            for frame in feed(chunk):
                if frame.event and frame.text:
                    frames += 1
        assert frames == FRAMES
        streams += 1
    return streams * FRAMES / elapsed


def measure(threads: int, seconds: float) -> float:
    start = threading.Barrier(threads)
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(read_streams, [start] * threads, [seconds] * threads))


def main() -> None:
    cores = os.cpu_count() or 1
    parser = argparse.ArgumentParser(description="Frames a second, by number of threads.")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, cores], help="besides 1")
    parser.add_argument("--seconds", type=float, default=1, help="the length of one run")
    parser.add_argument("--runs", type=int, default=5, help="the best one counts")
    args = parser.parse_args()

    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    print(f"Python {platform.python_version()}, GIL {gil}, {BACKEND} backend, {cores} cores")
    print("threads  frames a second  against one")
    rates = {}
    for threads in sorted({1, *args.threads}):
        rate = rates[threads] = max(measure(threads, args.seconds) for _ in range(args.runs))
        print(f"{threads:7}  {rate:15,.0f}  {rate / rates[1]:10.2f}x")


if __name__ == "__main__":
    main()
