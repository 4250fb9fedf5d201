import pytest

from tests import reference
from tests.assembler.drive import check_reader, drive, in_reads
from tests.shared import shared_files


@pytest.mark.parametrize("path", shared_files("streams/*/*.sse"))
def test_a_recorded_stream_comes_back_byte_for_byte(backend, path):
    stream = path.read_bytes()
    expected = reference.read(stream)
    for size in (61, 16 * 1024):
        reading = drive(backend.Assembler(), in_reads(stream, size))
        kept = len(stream) - reading.discarded
        assert b"".join(frame.raw for frame in reading.frames) == stream[:kept]
        assert reading == expected
        check_reader(backend, in_reads(stream, size))
