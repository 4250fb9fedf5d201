"""Fails each allocation of each call in turn: `python -m tests.assembler.starve MODULE`.

The hook that does it is global, so this runs in a process of its own.
"""

import _testcapi
import gc
import json
import sys
from importlib import import_module
from operator import attrgetter, methodcaller

from sse_events import SSEError, _pure
from tests.assembler.drive import views
from tests.reference import BOM, Views

FULL = BOM + b": note\nevent: \xc3\xa9e\nid: 77\nretry: 5000\ndata: \xffx\r\ndata: yy\n\n"
PLAIN = b"event: ee\ndata: xx\n\n"
LONG = b"x" * 3000
LIMITS = 20_000, 10_000
PAST_THE_LAST = 20  # A few failures in a row may be absorbed. This many are beyond the call.

STREAMS = {
    "whole frames": [PLAIN, FULL + PLAIN * 4, "finish"],
    "a small tail": [FULL[:20], FULL[20:40], FULL[40:] + b"data", "cancel", "reset", PLAIN],
    "plain frames cut": [PLAIN[:5], PLAIN[5:] + PLAIN[:5], PLAIN[5:], "finish"],
    "a growing tail": [b"data: " + LONG, LONG, LONG + b"\ndata: ", LONG + b"\n\n" + LONG, "finish"],
    "buffers": [bytearray(PLAIN + FULL[:20]), memoryview(FULL[20:]), "finish"],
    "a waiting CR": [b"data: xx\n\r", b"data: " + LONG + b"\n\r", "finish"],
    "limits": [PLAIN, LONG, LONG * 3, "reset", PLAIN + (LONG + b"\n") * 7, "finish"],
}


def attempt(call, subject, failing=None):
    """The call's result or the type of its error, when allocation number `failing` fails."""
    try:
        if failing is None:
            return call(subject)
        _testcapi.set_nomemory(failing, failing + 1)
        try:
            return call(subject)
        finally:
            _testcapi.remove_mem_hooks()
    except (MemoryError, SSEError) as error:
        return type(error)
    except SystemError:
        # CPython can lose a MemoryError as it unwinds Python code, but not compiled code.
        if isinstance(subject, _pure.Assembler | _pure.Frame) or call is _pure.Assembler:
            return MemoryError
        raise


def attempts(backend, call, make_subject):
    """A new subject and the call's result on it, for each allocation that the call makes."""
    failing = unharmed = 0
    while unharmed < PAST_THE_LAST:
        subject = make_subject()
        # An object from a free list is no allocation, so empty them all.
        gc.collect()
        hoard = backend.Assembler().feed(b"\n" * 1000) if backend is not _pure else None
        result = attempt(call, subject, failing)
        del hoard
        failing, unharmed = failing + 1, 0 if result is MemoryError else unharmed + 1
        yield subject, result


def seen(result):
    """Frames are equal when their bytes are, which says nothing of their views."""
    if isinstance(result, tuple):
        return seen(result.frames), *result[1:]
    return [*map(views, result)] if isinstance(result, list) else result


def play(assembler, calls):
    return [seen(attempt(call, assembler)) for call in calls]


def starve_stream(backend, steps):
    calls = [methodcaller(s) if isinstance(s, str) else methodcaller("feed", s) for s in steps]
    expected = play(backend.Assembler(*LIMITS), calls)
    for n, call in enumerate(calls):

        def ready(before=calls[:n]):
            assembler = backend.Assembler(*LIMITS)
            play(assembler, before)
            return assembler

        for assembler, result in attempts(backend, call, ready):
            if result is not MemoryError:
                assert [seen(result), *play(assembler, calls[n + 1 :])] == expected[n:], n
            elif assembler.disposition is None:
                # Still open, so it took none of the chunk, or all of one that ended no frame.
                taken = expected[n] == [] and assembler.buffered_bytes != ready().buffered_bytes
                assert play(assembler, calls[n + taken :]) == expected[n + taken :], n
            else:
                assert issubclass(attempt(methodcaller("feed", PLAIN), assembler), SSEError), n
                assert assembler.cancel().frames == []
            assembler.reset()
            assert play(assembler, calls) == expected, n
            yield result


def starve_frame(backend):
    for raw in FULL, PLAIN:

        def make(raw=raw):
            return backend.Assembler().feed(raw)[0]

        for call in *map(attrgetter, Views._fields), repr, hash, make().__eq__:
            for frame, result in attempts(backend, call, make):
                assert result in (MemoryError, call(make())), call
                assert views(frame) == views(make()), call
                yield result


def starve_constructor(backend):
    for _, result in attempts(backend, backend.Assembler, lambda: LIMITS[0]):
        assert result is MemoryError or result.feed(PLAIN)[0].raw == PLAIN
        yield result


def count_failures(backend):
    """How many allocations were failed, for each case."""
    cases = {name: starve_stream(backend, steps) for name, steps in STREAMS.items()}
    cases |= {"a frame": starve_frame(backend), "a new one": starve_constructor(backend)}
    return {name: sum(each is MemoryError for each in results) for name, results in cases.items()}


if __name__ == "__main__":
    module = import_module(sys.argv[1])
    gc.freeze()  # Collections are then quick.
    print(json.dumps(count_failures(module)))
