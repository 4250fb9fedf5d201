"""The backends must agree with each other on every call, and with the reference on every stream.

An input is a stream's bytes from the front, and choices from the back: limits, calls and chunks.
"""

import sys
from array import array
from copy import copy
from operator import methodcaller

import atheris

with atheris.instrument_imports(include=["sse_events"]):
    from sse_events import SSEError, _native, _pure

from tests import reference
from tests.assembler.drive import check_reader, drive, views

BUFFERS = [
    *[bytes] * 4,
    bytearray,
    memoryview,
    type("Subclass", (bytes,), {}),
    lambda chunk: memoryview(b"\n" + chunk + b"\n")[1:-1],
    # With no spare byte at its end, so that ASan sees a read that is one too far.
    *[lambda chunk: array("B", chunk)[:]] * 2,
]
CALLS = [
    *["feed bytes", "feed a field"] * 8,
    *("feed a long line", "feed again", "finish", "cancel", "reset", "reset", "misfeed", "copy"),
]
NAMES = [b"data: ", b"data: ", b"data:", b"event: ", b"event: ", b"id: ", b"retry: ", b":"]
LINE_ENDS = [b"\n\n", b"\n\n", b"\n", b"\r\n\r\n", b"\r\n", b"\r\r", b"\r", b""]
MAX_CALLS = 40


def observe(assembler, call):
    """The frames that a call gives, and all else that shows after it."""
    frames, rest = [], None
    try:
        result = call(assembler)
    except (SSEError, TypeError) as error:
        rest = type(error), error.args
    else:
        frames, *rest = result if isinstance(result, tuple) else [result or []]
    return frames, (
        rest,
        assembler.buffered_bytes,
        assembler.disposition,
        assembler.completion_bytes(),
    )


def compare(native, pure, call):
    """Make a call on both, and return the views of its frames."""
    frames, state = observe(native, call)
    twins, twin_state = observe(pure, call)
    seen, twin_seen = [*map(views, frames)], [*map(views, twins)]
    assert (seen, state) == (twin_seen, twin_state), (call, seen, twin_seen, state, twin_state)
    assert frames == twins
    assert [(hash(each), repr(each)) for each in frames] == [(hash(t), repr(t)) for t in twins]
    return seen


def check_stream(chunks, limits, delivered):
    expected = reference.read(b"".join(chunks), *limits)
    assert delivered == expected.frames[: len(delivered)], (chunks, limits)
    assert drive(_native.Assembler(*limits), chunks) == expected, (chunks, limits)
    check_reader(_native, chunks, limits)
    check_reader(_pure, chunks, limits)


def make_chunk(name, choose):
    if name == "feed a field":  # Bytes alone seldom reach the views with a value of every shape.
        value = b"7" * choose.ConsumeIntInRange(0, 70)
        at = choose.ConsumeIntInRange(0, len(value))
        value = value[:at] + choose.ConsumeBytes(choose.ConsumeIntInRange(0, 4)) + value[at:]
        return choose.PickValueInList(NAMES) + value + choose.PickValueInList(LINE_ENDS)
    padding = b"x" * choose.ConsumeIntInRange(0, 20_000) if name == "feed a long line" else b""
    return padding + choose.ConsumeBytes(choose.ConsumeIntInRange(0, 63))


def test_one_input(data):
    choose = atheris.FuzzedDataProvider(data)
    limits = [
        choose.PickValueInList([None, None, small, small * 100])
        for small in (choose.ConsumeIntInRange(1, 100), choose.ConsumeIntInRange(1, 50))
    ]
    native, pure = _native.Assembler(*limits), _pure.Assembler(*limits)
    chunks, delivered = [], []  # Since the last reset.
    for _ in range(MAX_CALLS):
        if not choose.remaining_bytes():
            break
        name = choose.PickValueInList(CALLS)
        if name == "copy":
            native, pure = copy(native), copy(pure)
            continue
        if name == "misfeed":
            call = methodcaller("feed", choose.PickValueInList(["\n", memoryview(b"\n\n\n")[::2]]))
        elif name.startswith("feed"):
            wrap = choose.PickValueInList(BUFFERS)
            chunk = chunks[-1] if name == "feed again" and chunks else make_chunk(name, choose)
            if native.disposition is None:
                chunks.append(chunk)
            call = methodcaller("feed", wrap(chunk))
        else:
            call = methodcaller(name)
        delivered += compare(native, pure, call)
        if name == "reset":
            check_stream(chunks, limits, delivered)
            chunks, delivered = [], []
    delivered += compare(native, pure, methodcaller("finish"))
    check_stream(chunks, limits, delivered)


if __name__ == "__main__":
    sys.set_int_max_str_digits(0)  # The reference reads any retry with int().
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
