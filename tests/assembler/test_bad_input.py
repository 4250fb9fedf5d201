import array
import ctypes
import traceback

import pytest

from sse_events import SSEError

SECRET = "hunter" + "2"  # In two parts, since a traceback quotes source lines.
LINE = f"data: {SECRET}".encode()


def test_a_str_is_refused_with_advice_and_the_stream_goes_on(backend):
    assembler = backend.Assembler()
    assembler.feed(b"data: a")
    with pytest.raises(TypeError, match="pass bytes"):
        assembler.feed("\n\n")
    assert [frame.data for frame in assembler.feed(b"\n\n")] == [b"a"]


@pytest.mark.parametrize("chunk", [None, 5, [10], memoryview(b"abcd")[::2]], ids=type)
def test_what_is_not_contiguous_bytes_is_a_type_error(backend, chunk):
    with pytest.raises(TypeError, match="bytes"):
        backend.Assembler().feed(chunk)


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(type("Subclass", (bytes,), {}), id="subclass"),
        pytest.param(lambda raw: memoryview(b"x" + raw + b"x")[1:-1], id="slice"),
        pytest.param(lambda raw: array.array("H", raw), id="wide items"),
        pytest.param(lambda raw: memoryview(raw).cast("B", (2, 5)), id="two dimensions"),
        pytest.param(lambda raw: ctypes.create_string_buffer(raw, len(raw)), id="ctypes"),
    ],
)
def test_any_contiguous_buffer_is_read_as_its_bytes(backend, wrap):
    [frame] = backend.Assembler().feed(wrap(b"data: ab\n\n"))
    assert (type(frame.raw), frame.raw, frame.data) == (bytes, b"data: ab\n\n", b"ab")


@pytest.mark.parametrize("name", ["max_frame_bytes", "max_line_bytes"])
@pytest.mark.parametrize(
    ("limit", "error"),
    [(0, ValueError), (-1, ValueError), (1.5, TypeError), ("1", TypeError), (True, TypeError)],
)
def test_a_bad_limit_is_refused_by_name(backend, name, limit, error):
    with pytest.raises(error, match=name):
        backend.Assembler(**{name: limit})


def test_a_limit_beyond_any_machine_is_no_limit(backend):
    assert len(backend.Assembler(10**30, 10**30).feed(b"data: a\n\n" * 2)) == 2


@pytest.mark.parametrize(
    "fail",
    [
        pytest.param(lambda new: new(max_frame_bytes=len(LINE) - 1).feed(LINE), id="frame"),
        pytest.param(lambda new: new(max_line_bytes=len(LINE) - 1).feed(LINE), id="line"),
        pytest.param(lambda new: new().feed(LINE.decode()), id="str"),
        pytest.param(lambda new: new().feed([LINE]), id="list"),
        pytest.param(lambda new: (a := new(), a.cancel(), a.feed(LINE)), id="closed"),
        pytest.param(
            lambda new: (a := new(), a.feed(LINE), a.finish().raise_if_incomplete()), id="cut off"
        ),
    ],
)
def test_an_error_never_quotes_the_stream(backend, fail):
    with pytest.raises((SSEError, TypeError)) as caught:
        fail(backend.Assembler)
    error = caught.value
    assert SECRET not in "".join([*traceback.format_exception(error), repr((error, vars(error)))])
