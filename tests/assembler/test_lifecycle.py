"""What an assembler does from call to call, which a fixture's final result does not show."""

import pickle

import pytest

from sse_events import (
    AssemblerClosedError,
    Disposition,
    Ending,
    IncompleteStreamError,
    SizeLimitError,
    SSEError,
)


def test_an_open_assembler_counts_its_unfinished_frame(backend):
    assembler = backend.Assembler()
    assert (assembler.buffered_bytes, assembler.disposition) == (0, None)
    assembler.feed(b"data: a\n\nid: 1\nda")
    assert (assembler.buffered_bytes, assembler.disposition) == (8, None)
    assembler.finish()
    assert (assembler.buffered_bytes, assembler.disposition) == (0, Disposition.INCOMPLETE)


def test_an_empty_chunk_does_not_end_the_wait_of_a_cr(backend):
    assembler = backend.Assembler()
    assert assembler.feed(b"data: a\r\n\r") == assembler.feed(b"") == []
    assert [frame.raw for frame in assembler.feed(b"\n")] == [b"data: a\r\n\r\n"]


def test_dispositions_are_strings():
    assert [*map(str, Disposition)] == ["complete", "incomplete", "cancelled", "size_limit"]


@pytest.mark.parametrize(
    ("close", "disposition"), [("finish", "incomplete"), ("cancel", "cancelled")]
)
def test_a_closed_assembler_refuses_input_and_repeats_its_ending(backend, close, disposition):
    assembler = backend.Assembler()
    assembler.feed(b"data")
    assert getattr(assembler, close)() == Ending([], disposition, 4)
    with pytest.raises(AssemblerClosedError, match="reset"):
        assembler.feed(b"")
    with pytest.raises(AssemblerClosedError):
        assembler.finish()
    assert assembler.cancel() == assembler.cancel() == Ending([], disposition, 4)


def test_cancel_does_not_repeat_the_frame_that_finish_gave(backend):
    assembler = backend.Assembler()
    assembler.feed(b"data: a\n\r")
    assert len(assembler.finish().frames) == 1
    assert assembler.cancel() == Ending([], "complete", 0)


@pytest.mark.parametrize("close", ["finish", "cancel"])
def test_reset_reopens(backend, close):
    assembler = backend.Assembler()
    assembler.feed(b"data")
    getattr(assembler, close)()
    assembler.reset()
    assert assembler.disposition is None
    assert [frame.data for frame in assembler.feed(b"data: a\n\n")] == [b"a"]
    assert assembler.finish() == Ending([], "complete", 0)


def test_a_complete_stream_is_closed_and_recalls_no_limit_from_before_a_reset(backend):
    assembler = backend.Assembler(max_frame_bytes=4)
    with pytest.raises(SizeLimitError):
        assembler.feed(b"data:")
    assembler.reset()
    assert assembler.finish() == Ending([], "complete", 0)
    for call in lambda: assembler.feed(b""), assembler.finish:
        with pytest.raises(AssemblerClosedError):
            call()


def test_only_an_incomplete_ending_raises_and_it_gives_the_count():
    for disposition in set(Disposition) - {Disposition.INCOMPLETE}:
        Ending([], disposition, 4).raise_if_incomplete()
    with pytest.raises(IncompleteStreamError, match="4 bytes") as caught:
        Ending([], Disposition.INCOMPLETE, 4).raise_if_incomplete()
    assert caught.value.discarded_bytes == 4


def test_a_limit_raises_at_once_when_the_chunk_completed_no_frame(backend):
    assembler = backend.Assembler(max_frame_bytes=4)
    assert assembler.feed(b"data") == []
    with pytest.raises(SizeLimitError):
        assembler.feed(b":")
    assert (assembler.buffered_bytes, assembler.disposition) == (0, Disposition.SIZE_LIMIT)


def test_a_limit_returns_earlier_frames_first_and_then_raises_for_ever(backend):
    assembler = backend.Assembler(max_line_bytes=7)
    assert [frame.data for frame in assembler.feed(b"data: a\n\ndata: ab")] == [b"a"]
    assert (assembler.buffered_bytes, assembler.disposition) == (0, Disposition.SIZE_LIMIT)
    for call in [lambda: assembler.feed(b""), assembler.finish] * 2:
        with pytest.raises(SizeLimitError, match=r"line_too_long: .* at byte 9 .* 7 bytes"):
            call()
        assert assembler.cancel() == Ending([], "size_limit", 8)


def test_the_default_limit_is_16_mib_a_frame_and_none_lifts_it(backend):
    at_limit = b":" * (16 * 1024 * 1024 - 2) + b"\n\n"
    assert len(backend.Assembler().feed(at_limit)) == 1
    with pytest.raises(SizeLimitError, match="frame_too_large"):
        backend.Assembler().feed(b":" + at_limit)
    assert len(backend.Assembler(max_frame_bytes=None).feed(b":" + at_limit)) == 1


def test_assemblers_share_no_state(backend):
    one, other = backend.Assembler(), backend.Assembler()
    one.feed(b"event: e\ndata: 1")
    other.feed(b"data: 2")
    frames = one.feed(b"\n\n") + other.feed(b"\n\n")
    assert [(frame.event, frame.text) for frame in frames] == [("e", "1"), (None, "2")]


@pytest.mark.parametrize(
    "error",
    [AssemblerClosedError("x"), IncompleteStreamError(3), SizeLimitError("line_too_long", 7, 9)],
    ids=lambda error: type(error).__name__,
)
def test_an_error_is_an_sse_error_that_can_cross_processes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, SSEError)
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.mark.native
def test_a_native_object_that_was_never_initialised_is_harmless():
    from sse_events._native import Assembler, Frame

    frame = Frame.__new__(Frame)
    assert (frame.data, frame.text, frame.event, frame.id, frame.retry) == (None,) * 5
    with pytest.raises(AssemblerClosedError):
        Assembler.__new__(Assembler).feed(b"data: x\n\n")


@pytest.mark.parametrize(
    ("fed", "ending"),
    [
        (b"", b""),
        (b"data: a\n\n", b""),
        (b"data: a", b"\n\n"),
        (b"\xef\xbb", b"\n\n"),
        (b"data: a\n", b"\n"),
        (b"data: a\r\n", b"\n"),
        (b"data: a\r", b"\r"),
        (b"data: a\r\n\r", b"\n"),
        (b"data: a\n\n" + b"data: b\n" * 3, b"\n\n"),  # Past the limit, where lines are not read.
    ],
)
def test_completion_bytes_end_what_was_fed(backend, fed, ending):
    assembler = backend.Assembler(max_frame_bytes=20)
    assembler.feed(fed)
    assert assembler.completion_bytes() == ending
