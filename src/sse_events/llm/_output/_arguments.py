"""What every reader asks of a call's arguments: whether they are empty, cut or the same."""

import json
import re

from msgspec import Struct
from msgspec.json import Decoder

from .._json._codec import dumps, is_json, loads

# A model may use single quotes, or forget to escape a quote. So a string starts only where a value
# can, and ends only at a quote that JSON can go on from. For valid JSON that changes nothing.
_STRING = "|".join(
    rf"{quote}(?:[^{quote}\\]++|\\.|{quote}(?!\s*+(?:[,:}}\]]|\Z)))*+{quote}" for quote in "\"'"
)
_STRINGS = re.compile(_STRING, re.DOTALL)
_UP_TO_A_LOOSE_QUOTE = re.compile(
    rf"(?:{_STRING})?+(?:[^\"'{{\[,:]++|[{{\[,:]\s*+(?:{_STRING})?+)*+", re.DOTALL
)
_has_its_closing_quote = re.compile(
    r""" "(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' """, re.DOTALL | re.VERBOSE
).match
_opens_an_object = re.compile(r'\s*+\{\s*+(?:"|\Z)').match
_is_placeholder = re.compile(r"\s*+(?:null|\{\s*+\})?\s*+").fullmatch
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]++|\\.?)*+"?)|\s+', re.DOTALL)
_CLOSERS = {"{": "}", "[": "]", '"': '"'}


def is_nothing(arguments: str) -> bool:
    """Whether a function's arguments are one of the ways to say that there are none."""
    return arguments.strip() in ("", "null")


def is_placeholder(arguments: str) -> bool:
    """Whether they are nothing or `{}`, which some servers send beside the real ones."""
    return bool(_is_placeholder(arguments))


def is_truncated_json(arguments: str, may_be_text: bool = False) -> bool:
    """Whether JSON ends inside a string or a bracket. JSON that is only invalid does not.

    `may_be_text` is for a custom tool, whose input a model may give with no JSON object around it.
    """
    text = arguments.strip()
    if text[:1] not in _CLOSERS or is_json(text) or (may_be_text and not _opens_an_object(text)):
        return False
    opener, closer = text[0], _CLOSERS[text[0]]
    match = _UP_TO_A_LOOSE_QUOTE.match(text)
    assert match is not None
    clear, rest = match[0], text[match.end() :]
    if rest and clear.rstrip()[-1:] in "{[,:" and not _has_its_closing_quote(rest):
        return True
    structure = _STRINGS.sub("", clear)
    # After a stray quote, strings cannot be told from brackets, so only the last character counts.
    is_open = structure.count(opener) > structure.count(closer)
    return is_open and not (rest and text.endswith(closer))


def without_spaces(arguments: str) -> str:
    """JSON, whole or not, without the white space between its tokens."""
    return _STRING_OR_SPACE.sub(r"\1", arguments)


def _number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


_DECODER = json.JSONDecoder(parse_float=_number)


def canonical_json(arguments: str) -> str:
    """A text that is the same for all spellings of a value: spaces, escapes, key order, `1.0`."""
    try:
        return json.dumps(_DECODER.decode(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return without_spaces(arguments)


class _AnyObject(Struct):
    """Decoding as this checks that JSON is an object, and builds none of its values."""


_ANY_OBJECT = Decoder(_AnyObject)


def object_arguments(arguments: str) -> str:
    """A past call's arguments as a JSON object. Other text is wrapped, so the model sees it."""
    try:
        loads(arguments.encode(errors="replace"), _ANY_OBJECT)
    except ValueError:
        return "{}" if is_nothing(arguments) else dumps({"invalid_arguments": arguments}).decode()
    return arguments
