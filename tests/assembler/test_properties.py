import copy
import pickle
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sse_events import SSEError
from tests import reference
from tests.assembler.drive import check_reader, drive, split, views

BOM = reference.BOM
PIECES = [
    *(b"\n", b"\n\n", b"\r", b"\r\r", b"\r\n", b"\r\n\r\n", BOM, BOM[:1], BOM[:2]),
    *(b"data", b"data: ", b"event: ", b"id:", b"retry: ", b":", b" ", b"\0", b"\xff"),
    *(b"x", b"7", b"2147483647", "é".encode()),
    *(b"data: x\n\n", b"event: e\ndata: x\n\n", b"data: x\r\n\r\n"),
]

streams = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join) | st.binary(max_size=40)
limits = st.tuples(st.none() | st.integers(1, 40), st.none() | st.integers(1, 16))


@st.composite
def chunkings(draw, streams=streams):
    stream = draw(streams)
    cuts = draw(st.lists(st.integers(0, len(stream)), max_size=8))
    return split(stream, sorted(cuts))


@settings(max_examples=400)
@given(chunkings(), limits)
def test_any_chunking_reads_as_the_whole_buffer_does(backend, chunks, limits):
    assert drive(backend.Assembler(*limits), chunks) == reference.read(b"".join(chunks), *limits)


@given(chunkings(st.lists(st.sampled_from([*PIECES, b"y" * 1021, b"y" * 2040])).map(b"".join)))
def test_frames_that_outgrow_a_small_buffer_read_the_same(backend, chunks):
    assert drive(backend.Assembler(), chunks) == reference.read(b"".join(chunks))


@given(chunkings(), limits, st.sampled_from([bytes, bytearray, memoryview]))
def test_chunking_changes_nothing(backend, chunks, limits, kind):
    whole = drive(backend.Assembler(*limits), [b"".join(chunks)])
    assert drive(backend.Assembler(*limits), map(kind, chunks)) == whole


@settings(max_examples=400)
@given(chunkings(), limits)
def test_a_reader_agrees_with_feed_and_the_decoder(backend, chunks, limits):
    check_reader(backend, chunks, limits)


@given(chunkings())
def test_every_byte_is_in_one_frame_or_still_buffered(backend, chunks):
    assembler = backend.Assembler()
    fed = delivered = b""
    for chunk in chunks:
        fed += chunk
        delivered += b"".join(frame.raw for frame in assembler.feed(chunk))
        assert delivered == fed[: len(fed) - assembler.buffered_bytes]
    frames, _, discarded = assembler.finish()
    assert delivered + b"".join(frame.raw for frame in frames) == fed[: len(fed) - discarded]


@given(streams)
def test_any_frame_survives_pickling(backend, stream):
    assembler = backend.Assembler()
    frames = assembler.feed(stream) + assembler.finish().frames
    assert [*map(views, pickle.loads(pickle.dumps(frames)))] == [*map(views, frames)]


@settings(max_examples=400)
@given(chunkings())
def test_completion_bytes_are_the_fewest_that_end_the_frame_and_do_not_end_it(backend, chunks):
    def frames_after(ending):
        twin = copy.copy(assembler)
        return len(twin.feed(ending)), twin.buffered_bytes

    assembler = backend.Assembler()
    for chunk in chunks:
        assembler.feed(chunk)
    held, ending = assembler.buffered_bytes, assembler.completion_bytes()
    assert assembler.buffered_bytes == held
    assert frames_after(ending) == (int(held > 0), 0)
    assert all(frames_after(short)[1] for short in (b"", b"\n", b"\r") if len(short) < len(ending))
    assembler.cancel()
    assert assembler.completion_bytes() == ending


COPIES = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@settings(max_examples=300)
@given(
    streams, st.sampled_from([b"", "finish", "cancel"]), streams, limits, st.sampled_from(COPIES)
)
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(
    backend, before, call, after, limits, make_copy
):
    def go_on(assembler):
        calls = "completion_bytes", after, "finish", "cancel"
        return [observe(assembler, call) for call in calls]

    original = backend.Assembler(*limits)
    observe(original, before)
    observe(original, call)
    assert go_on(make_copy(original)) == go_on(original)


def observe(assembler, call):
    try:
        result = assembler.feed(call) if isinstance(call, bytes) else getattr(assembler, call)()
    except SSEError as error:
        result = type(error), error.args
    return result, assembler.buffered_bytes, assembler.disposition


@pytest.mark.native
@settings(max_examples=200)
@given(st.lists(streams | st.sampled_from(["finish", "cancel", "reset"]), max_size=12), limits)
def test_the_backends_agree_in_any_order_of_calls(calls, limits):
    native, pure = (
        import_module(f"sse_events.{m}").Assembler(*limits) for m in ("_native", "_pure")
    )
    for call in calls:
        assert observe(native, call) == observe(pure, call)
