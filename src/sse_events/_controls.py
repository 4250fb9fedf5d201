"""Makes untrusted text safe to print, without escaping the letters of any language."""

import re

# Control characters, overrides of text direction, and surrogates, which cannot be encoded.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def spell(char: str) -> str:
    # Not \n or \t, which could not be told from the same two characters in JSON.
    return f"\\x{ord(char):02x}" if char.isascii() else ascii(char)[1:-1]


def spell_controls(text: str, keep: str = "") -> str:
    """Spell out control characters and overrides of direction, except those in `keep`."""
    return _CONTROLS.sub(lambda match: match[0] if match[0] in keep else spell(match[0]), text)
