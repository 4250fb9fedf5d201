"""Inputs on both sides of each size at which a backend changes its method."""

import pytest

from tests.assembler.drive import drive, in_reads
from tests.reference import read


@pytest.mark.parametrize("odd", ["é".encode(), b"\xff"], ids=["valid", "invalid"])
@pytest.mark.parametrize("size", [*range(1, 70), 16383, 16384, 16385])
def test_what_is_not_ascii_is_noticed_anywhere(backend, size, odd):
    for at in {*range(min(size, 40)), *range(max(size - 40, 0), size)}:
        data = b"x" * at + odd + b"x" * (size - at - 1)
        [frame] = backend.Assembler().feed(b"event: %b\nid: %b\ndata: %b\n\n" % ((data,) * 3))
        assert frame.event == frame.id == frame.text == data.decode(errors="replace")


def test_a_frame_never_takes_the_name_of_the_one_before(backend):
    names = ["a", "a", "b", "ab", "a", "é", "é", "Ã©", "", "a", None, "a", "n" * 64, "n" * 65, "a"]
    lines = ["" if name is None else f"event: {name}\n" for name in names]
    frames = backend.Assembler().feed("".join(f"{line}data: x\n\n" for line in lines).encode())
    assert [frame.event for frame in frames] == names


def test_a_view_is_found_by_a_name_that_was_built(backend):
    [frame] = backend.Assembler().feed(b"event: e\ndata: x\n\n")
    views = [getattr(frame, name.lower()) for name in ("TEXT", "EVENT", "DATA")]
    assert views == ["x", "e", b"x"]


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("reads", [1000, 2047, 2048, 2049, 10_000])
@pytest.mark.parametrize(("lines", "size"), [(63, 1), (64, 1), (65, 1), (1, 2040), (2, 3000)])
def test_long_frames_read_like_short_ones(backend, end, reads, lines, size):
    stream = ((b"data: " + b"x" * size + end) * lines + end + b"data: y" + end + end) * 3
    assert drive(backend.Assembler(), in_reads(stream, reads)) == read(stream)


def test_a_line_that_starts_after_a_whole_frame_is_measured_from_its_start(backend):
    chunks = [b"id: 1\nda", b"ta\n\nxx", b"x" * 15]
    assert drive(backend.Assembler(None, 16), chunks) == read(b"".join(chunks), None, 16)


def test_ascii_text_is_a_str_that_knows_it(backend):
    [frame] = backend.Assembler().feed(b"event: name\ndata: text\n\n")
    assert frame.event.isascii()
    assert frame.text.isascii()
