"""Takes a stream through an assembler, and records it in the terms of the reference."""

from contextlib import suppress

from sse_events import Event, EventDecoder, SizeLimitError
from tests.reference import Reading, Views


def views(frame):
    return Views(*(getattr(frame, name) for name in Views._fields))


def drive(assembler, chunks, cancel=False):
    frames, waited, error = [], [], None
    try:
        for chunk in chunks:
            frames += assembler.feed(chunk)
        if not cancel or assembler.disposition:
            waited = assembler.finish().frames
    except SizeLimitError as refused:
        error = refused.classification, refused.limit_bytes, refused.frame_offset
    _, disposition, discarded = assembler.cancel()
    return Reading([*map(views, frames + waited)], bool(waited), disposition, discarded, error)


def split(stream, cuts):
    return [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def in_reads(stream, size):
    return split(stream, range(size, len(stream), size))


def pull_all(reader, chunks):
    """Each item that a reader gives for these chunks, as it is asked for."""
    with suppress(SizeLimitError):
        for chunk in chunks:
            item = reader.push(chunk)
            while item is not None:
                yield item
                item = reader.pull()


def check_reader(backend, chunks, limits=(None, None)):
    """A reader's frames are those of `feed`, and its events what a decoder makes of them."""
    expected = drive(backend.Assembler(*limits), chunks, cancel=True)
    reader = backend.Reader(backend.Assembler(*limits))
    assert [*map(views, pull_all(reader, chunks))] == expected.frames
    assert reader.assembler.cancel()[1:] == (expected.disposition, expected.discarded)

    reader = backend.Reader(backend.Assembler(*limits))
    ours, plain = EventDecoder("first"), EventDecoder("first")
    reader.decoder = ours
    events = filter(None, map(plain.decode, expected.frames))
    for event, same in zip(pull_all(reader, chunks), events, strict=True):
        assert (type(event), event, hash(event)) == (Event, same, hash(same))
        assert (ours.last_event_id, ours.retry) == (plain.last_event_id, plain.retry)
    assert (ours.last_event_id, ours.retry) == (plain.last_event_id, plain.retry)
