"""Runs tests/fixtures/, whose README describes a case."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import reference
from tests.assembler.drive import check_reader, drive, in_reads, split
from tests.reference import Reading, Views

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Case(NamedTuple):
    """A misspelt key in a fixture is an error here."""

    frames: tuple = ()
    tail: str = ""
    waits: bool = False
    max_frame_bytes: int | None = None
    max_line_bytes: int | None = None
    error: list | None = None
    cancel: bool = False
    before: str | None = None
    disposition: str = "complete"
    discarded: int = 0

    @property
    def stream(self):
        return to_bytes("".join(frame["raw"] for frame in self.frames) + self.tail)

    @property
    def limits(self):
        return self.max_frame_bytes, self.max_line_bytes

    @property
    def expected(self):
        read = reference.read(self.stream).frames
        frames = [to_views(read[n].lines, **frame) for n, frame in enumerate(self.frames)]
        error = None
        if self.error:
            classification, offset = self.error
            error = classification, self.limits[classification == "line_too_long"], offset
        return Reading(frames, self.waits, self.disposition, self.discarded, error)


def to_bytes(literal):
    return literal.encode().decode("unicode_escape").encode("latin-1")


def to_views(read_lines, raw, data=None, text=None, event=None, id=None, retry=None, lines=None):
    if data is not None:
        data = to_bytes(data)
        text = text or data.decode()
    if lines is not None:
        read_lines = tuple(
            (to_bytes(r), to_bytes(n or "") or None, to_bytes(v)) for r, n, v in lines
        )
    return Views(to_bytes(raw), data, text, event, id, retry, read_lines)


CASES = {
    f"{path.stem}: {name}": Case(**keys)
    for path in sorted(FIXTURES.glob("*.toml"))
    for name, keys in tomllib.loads(path.read_text("utf-8")).items()
}


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_however_it_is_chunked(backend, name):
    case = CASES[name]
    stream, expected = case.stream, case.expected
    halves = [split(stream, [cut]) for cut in range(len(stream) + 1)]
    for chunks in [[stream], in_reads(stream, 1), *halves]:
        for kind in (bytes, bytearray):  # Each backend has a path for bytes and one for the rest.
            assembler = backend.Assembler(*case.limits)
            if case.before is not None:
                assembler.feed(to_bytes(case.before))
                assembler.reset()
            assert drive(assembler, map(kind, chunks), case.cancel) == expected, (kind, chunks)


@pytest.mark.parametrize("name", CASES)
def test_a_reader_gives_a_cases_frames_and_events_however_it_is_chunked(backend, name):
    stream = CASES[name].stream
    for chunks in [in_reads(stream, 1), *(split(stream, [cut]) for cut in range(len(stream) + 1))]:
        check_reader(backend, chunks, CASES[name].limits)


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name].cancel])
def test_the_reference_agrees_with_a_case(name):
    case = CASES[name]
    assert reference.read(case.stream, *case.limits) == case.expected


def test_every_fixture_file_is_found():
    assert {name.partition(":")[0] for name in CASES} >= {
        "bom", "endings", "fields", "limits", "line_ends"
    }  # fmt: skip
