"""The result of a request's `moderation`. Responses gives one for each side, and Chat a list."""

from msgspec import Raw, ValidationError
from msgspec.json import Decoder

from .._json._codec import load_field
from .._json._wire import Object, Wire


class _Sides(Wire):
    input: Raw
    output: Raw


class _Result(Wire):
    type: str
    model: str = ""


_SIDES, _RESULT = Decoder(_Sides | None), Decoder(_Result | None)


def chat_moderation(moderation: Raw) -> Object | Raw | None:
    """One of an unknown shape goes on as it came, since it may say that the answer is flagged."""
    try:
        sides = load_field(moderation, _SIDES)
        if sides is None:
            return None
        return {"input": _listed(sides.input), "output": _listed(sides.output)}
    except ValidationError:
        return moderation


def _listed(side: Raw) -> Object | Raw:
    result = load_field(side, _RESULT)
    if result and result.type == "moderation_result":
        return {"type": "moderation_results", "model": result.model, "results": [side]}
    return side  # An error is the same in both.
