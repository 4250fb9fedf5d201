"""Takes a stream through an assembler, and records it in the terms of the reference."""

from sse_events import SizeLimitError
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
