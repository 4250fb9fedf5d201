"""Google's citations count bytes of UTF-8, where an answer's count characters."""

from itertools import pairwise

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # Every other byte starts a character.


def characters_before(utf8: bytes, offsets: set[int]) -> dict[int, int]:
    """How many characters come before each offset in bytes. It reads the text once."""
    counts = {0: 0}
    for before, offset in pairwise(sorted({0, *offsets})):
        starts = utf8[before:offset].translate(None, _CONTINUATION_BYTES)
        counts[offset] = counts[before] + len(starts)
    return counts
