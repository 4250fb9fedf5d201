"""A streamed text writes, keeps and counts each delta alike, compiled or not."""

import json
from itertools import count
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_events import BACKEND
from sse_events.llm._json._codec import dumps
from sse_events.llm._output import _streamed
from sse_events.llm._output._limits import OutputLimit, OutputLimitError

deltas = st.lists(st.text(st.sampled_from('a"\\\n\0é😀\ud83d'), max_size=4), max_size=6)


def stream(backend, limit, out, numbers):
    with patch.object(_streamed, "BACKEND", backend):
        return _streamed.StreamedText(limit, out, (b"[", b",", b"]"), numbers)


@pytest.mark.parametrize("backend", sorted({"pure", BACKEND}))
@given(deltas=deltas)
def test_each_delta_is_a_numbered_frame_and_is_kept(backend, deltas):
    out = []
    text = stream(backend, OutputLimit(None), out, count(99))
    for done, delta in enumerate(deltas, 1):
        text.add(delta)
        assert text.length == len("".join(deltas[:done]))
    assert [json.loads(frame) for frame in out] == [list(each) for each in enumerate(deltas, 99)]
    assert text.value() == "".join(deltas)


@pytest.mark.parametrize("backend", sorted({"pure", BACKEND}))
def test_a_delta_past_the_limit_is_neither_written_nor_kept(backend):
    limit, out = OutputLimit(1000), []
    text = stream(backend, limit, out, None)
    fits = "x" * (limit.room - 4) + "é\n"
    text.add(fits)
    with pytest.raises(OutputLimitError):
        text.add("y")
    assert (len(out), text.value()) == (1, fits)


@pytest.mark.parametrize("backend", sorted({"pure", BACKEND}))
def test_a_delta_is_escaped_as_the_encoder_escapes_it(backend):
    out, characters = [], [*map(chr, range(0x100)), "\u2028", "😀"]
    text = stream(backend, OutputLimit(None), out, None)
    for character in characters:
        text.add(character)
    assert out == [b"[,%b]" % dumps(character) for character in characters]
