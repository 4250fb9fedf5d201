"""The fast path: nearly every frame of an LLM stream repeats the last, but for a few scalars.

A frame that was read in full becomes a *template*, and the compiled `FastPath` takes the frames
that fit it without decoding them. A *shape* says which scalars may differ. Each field of a
protocol's structs must repeat unless its shape says otherwise, so a new field is safe by default.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from msgspec import DecodeError, Meta, Struct, inspect
from msgspec.json import Decoder

from ..._backend import BACKEND
from .._json._wire import Logprob


class _NoFastPath:
    """Stands in for the compiled classes. They only save time, so it takes no frame."""

    taken = 0

    def __init__(self, *arguments: object) -> None:
        pass

    def _decline(self, *arguments: object) -> bool:
        return False

    learn = forget = take = take_payload = feed = _decline


if TYPE_CHECKING or BACKEND == "native":
    from ..._templates import FastPath as FastPath
    from ..._templates import Shape as Shape
else:
    FastPath = Shape = _NoFastPath

T = TypeVar("T")

# Takes the text of one delta. The full reading and the fast path end in the same one.
Sink = Callable[[str], None]
# Is shown one value of a frame, as JSON, before the sink. If it refuses, the frame is read in full.
Hook = Callable[[bytes], bool]
Hooks = dict[str, Hook]  # By the value's path in the shape.


class FastPathRule(Struct):
    """All that a frame like the last one needs: a call of each hook, and then of the sink."""

    shape: Shape  # How the frames may differ.
    sink: Sink | None = None  # Frames that are only counted have none.
    text: str = ""  # What the frame just read gave the sink.
    hooks: Hooks = {}  # For the values that change, and matter, beside the text.
    # Whether the rule still holds after frames of other such rules, as for parallel tool calls.
    interleavable: bool = False


def hook(decoder: Decoder[T], see: Callable[[T], None]) -> Hook:
    """Seeing a value twice must do no harm, since another hook may still refuse the frame."""

    def accept(value: bytes) -> bool:
        try:
            see(decoder.decode(value))
        except DecodeError:
            return False
        return True

    return accept


_LOGPROBS: Decoder[list[Logprob]] = Decoder(Annotated[list[Logprob], Meta(min_length=1)])


def rule_with_logprobs(
    shape: Shape, path: str, add: Callable[[str, list[Logprob]], object], text: str
) -> FastPathRule:
    """For text with logprobs at `path` beside each delta. `add` is given both."""
    latest: list[Logprob] = []

    def keep(logprobs: list[Logprob]) -> None:
        latest[:] = logprobs

    def sink(delta: str) -> None:
        add(delta, latest)

    return FastPathRule(shape, sink, text, {path: hook(_LOGPROBS, keep)})


def _paths(info: inspect.Type, path: str, seen: tuple[type, ...] = ()) -> Iterator[str]:
    """The dotted path of each value that a decoder of this type reads."""
    match info:
        case inspect.UnionType():
            for each in info.types:
                yield from _paths(each, path, seen)
        case inspect.CollectionType():
            yield from _paths(info.item_type, path, seen)
        case inspect.StructType() if info.cls not in seen:
            for field in info.fields:
                yield from _paths(field.type, f"{path}.{field.encode_name}", (*seen, info.cls))
        case inspect.NoneType():
            pass
        case _:
            yield path.lstrip(".")


def all_fixed(struct: type, under: str = "") -> dict[str, Any]:
    """Roles for a `Shape` in which every value that the struct reads must repeat."""
    return dict.fromkeys(_paths(inspect.type_info(struct), under), "fixed")
