"""The fast path must give what reading each frame in full gives. The fuzzer checks it too."""

from itertools import count
from unittest.mock import patch

from sse_events.llm._output import _streamed
from sse_events.llm._reading import _fast_path, _payloads

# What may be put into a frame, to break out of a hole in its template.
SMUGGLED = [
    *(b'"', b"\\", b"\\x", b"\\u12", b"\\ud83d", b"\\ude00", b"\xff", b"\xed\xa0\x80", b"\0"),
    *(b'","content":"x', b'","finish_reason":"length', b'","error":"x', b'","item_id":"j'),
    *(b',"index":1', b',"output_index":1', b"0", b"-", b".5", b"e999"),
    *(b" ", b"\t", b"\n", b"\n\n", b""),
]


def _carry(make, chunks):
    with patch("secrets.token_hex", return_value="0"), patch("time.time", return_value=0):
        relay = make(clock=count().__next__)
    seen = [(relay.feed(chunk), relay.outcome) for chunk in chunks]
    return getattr(relay, "_watcher", relay)._payloads.fast_frames, [
        *seen,
        relay.finish(),
        relay.stats,
        relay.outcome,
    ]


def check_parity(make, chunks):
    """Compare each call's bytes, the stats and the outcome. Return how many frames went fast."""
    taken, fast = _carry(make, chunks)
    with (
        patch.object(_payloads, "FastPath", _fast_path._NoFastPath),
        patch.object(_streamed, "BACKEND", "pure"),
    ):
        none, full = _carry(make, chunks)
    assert none == 0
    assert fast == full
    return taken
