# JSON's strings and numbers, read more strictly than any decoder reads them.
#
# Each `*_end` takes the bytes from `pos` up to `stop`, and returns where the scalar at `pos` ends.
# It returns NULL for what is not JSON, and for JSON on which decoders differ: a lone surrogate,
# or a number that could overflow or round to zero.

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcpy

from capi cimport bytes_data

ctypedef const unsigned char *Bytes

cdef enum:
    QUOTE = 34
    BACKSLASH = 92
    MAX_DIGITS = 18  # Any integer of this length fits 64 bits.
    MAX_FRACTION_DIGITS = 32
    MAX_EXPONENT_DIGITS = 2


cdef inline int hex_escape(Bytes pos, Bytes stop) noexcept:
    """The value of the escape of four hex digits at `pos`, or -1."""
    cdef int i, digit, value = 0
    if stop - pos < 6 or pos[0] != BACKSLASH or pos[1] != c"u":
        return -1
    for i in range(2, 6):
        digit = pos[i]
        if c"0" <= digit <= c"9":
            value = value * 16 + digit - c"0"
        elif c"a" <= digit | 0x20 <= c"f":
            value = value * 16 + (digit | 0x20) - c"a" + 10
        else:
            return -1
    return value


cdef inline Bytes escape_end(Bytes pos, Bytes stop, int *character) noexcept:
    """Also gives the character that the escape, or the pair of surrogates, stands for."""
    cdef const char *letters = b'"\\/bfnrt'
    cdef const char *meanings = b'"\\/\b\f\n\r\t'
    cdef const char *letter = <const char *>memchr(letters, pos[1], 8) if stop - pos > 1 else NULL
    if letter:
        character[0] = meanings[letter - letters]
        return pos + 2
    cdef int high = hex_escape(pos, stop)
    if high < 0:
        return NULL
    if not 0xD800 <= high <= 0xDFFF:
        character[0] = high
        return pos + 6
    cdef int low = hex_escape(pos + 6, stop)
    if high > 0xDBFF or not 0xDC00 <= low <= 0xDFFF:
        return NULL
    character[0] = 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)
    return pos + 12


cdef inline Bytes multibyte_end(Bytes pos, Bytes stop) noexcept:
    """One character of UTF-8 that is not ASCII."""
    cdef int i, lead = pos[0]
    cdef int size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if not 0xC2 <= lead <= 0xF4 or stop - pos < size:
        return NULL
    # These bounds leave out overlong forms, surrogates, and what is past U+10FFFF.
    cdef int least = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    cdef int most = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not least <= pos[1] <= most:
        return NULL
    for i in range(2, size):
        if pos[i] & 0xC0 != 0x80:
            return NULL
    return pos + size


cdef inline Bytes plain_words_end(Bytes pos, Bytes stop) noexcept:
    """Skip eight bytes at a time while they are ASCII, with no control, quote or backslash."""
    cdef uint64_t word, flags, ones = 0x0101010101010101ULL
    while stop - pos >= 8:
        memcpy(&word, pos, 8)
        # Subtracting sets the top bit of each byte that is less than the amount subtracted.
        flags = word | (word - ones * 0x20)
        flags |= ((word ^ ones * 0x22) - ones) | ((word ^ ones * 0x5C) - ones)
        if flags & ones * 0x80:
            break
        pos += 8
    return pos


cdef inline Bytes string_end(Bytes pos, Bytes stop) noexcept:
    """A string, with its quotes."""
    cdef int character
    if pos == stop or pos[0] != QUOTE:
        return NULL
    pos = plain_words_end(pos + 1, stop)
    while pos and pos < stop and pos[0] >= 0x20:
        if pos[0] == QUOTE:
            return pos + 1
        if pos[0] == BACKSLASH:
            pos = escape_end(pos, stop, &character)
        elif pos[0] >= 0x80:
            pos = multibyte_end(pos, stop)
        else:
            pos += 1
    return NULL


cdef inline Bytes digits_end(Bytes pos, Bytes stop, Py_ssize_t most) noexcept:
    cdef Bytes start = pos
    while pos < stop and c"0" <= pos[0] <= c"9":
        pos += 1
    return pos if 0 < pos - start <= most else NULL


cdef inline Bytes integer_end(Bytes pos, Bytes stop) noexcept:
    if pos < stop and pos[0] == c"-":
        pos += 1
    return digits_end(pos, stop, 1 if pos < stop and pos[0] == c"0" else MAX_DIGITS)


cdef inline Bytes number_end(Bytes pos, Bytes stop) noexcept:
    pos = integer_end(pos, stop)
    if pos and pos < stop and pos[0] == c".":
        pos = digits_end(pos + 1, stop, MAX_FRACTION_DIGITS)
    if pos and pos < stop and pos[0] | 0x20 == c"e":
        pos += 2 if stop - pos > 1 and (pos[1] == c"+" or pos[1] == c"-") else 1
        pos = digits_end(pos, stop, MAX_EXPONENT_DIGITS)
    return pos


cdef inline Bytes spaces_end(Bytes pos, Bytes stop) noexcept:
    """Any number of spaces. Line ends are left out: they would end a field."""
    while pos < stop and (pos[0] == c" " or pos[0] == c"\t"):
        pos += 1
    return pos


cdef inline bint is_filled(Bytes start, Bytes end) noexcept:
    """Whether a checked scalar is neither the empty string nor zero."""
    if start[0] == QUOTE:
        return end - start > 2
    while start < end and start[0] | 0x20 != c"e":
        if c"1" <= start[0] <= c"9":
            return True
        start += 1
    return False


cdef inline bint is_blank(Bytes start, Bytes end) noexcept:
    """Whether a checked string has nothing but JSON's white space."""
    cdef int character = 32
    cdef Bytes pos = start + 1
    while pos < end - 1 and character in (9, 10, 13, 32):
        character = pos[0]
        pos = escape_end(pos, end, &character) if character == BACKSLASH else pos + 1
    return character in (9, 10, 13, 32)


cdef inline char *put_utf8(char *out, int character) noexcept:
    if character < 0x80:
        out[0] = <char>character
        return out + 1
    cdef int i, size = 2 if character < 0x800 else 3 if character < 0x10000 else 4
    for i in range(size - 1, 0, -1):
        out[i] = <char>(0x80 | character & 0x3F)
        character >>= 6
    out[0] = <char>(0xFF00 >> size | character)  # As many leading ones as there are bytes.
    return out + size


cdef inline str string_value(Bytes start, Bytes end):
    """The text of a checked string."""
    cdef Bytes pos = start + 1
    cdef Bytes stop = end - 1
    cdef int character = 0
    if not memchr(pos, BACKSLASH, stop - pos):
        return PyUnicode_DecodeUTF8(<const char *>pos, stop - pos, NULL)
    # No escape is shorter than its character.
    cdef bytes unescaped = PyBytes_FromStringAndSize(NULL, stop - pos)
    cdef char *first = bytes_data(<void *>unescaped)
    cdef char *out = first
    while pos < stop:
        if pos[0] == BACKSLASH:
            pos = escape_end(pos, stop, &character)
            out = put_utf8(out, character)
        else:
            out[0] = pos[0]
            out += 1
            pos += 1
    return PyUnicode_DecodeUTF8(first, out - first, NULL)
