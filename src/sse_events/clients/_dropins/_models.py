"""Makes each payload's model with a builder that fits it, or else leaves it to the SDK.

Learning a builder takes as long as the SDK does for dozens of payloads, so a shape is learnt only
after it has come often, and only while the time spent on learning is within a budget.

Invariants:
- A builder only saves time. Whatever goes wrong in learning one, the SDK's result stands.
- Shapes that seldom come never push a builder out.
- Threads share the tables without a lock. A race can lose a builder, a count or some budget.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

from ._builders import Builder, learn

MAX_VALUES = 256  # In a payload. Learning a larger one would stall its stream.
MAX_KEY_TEXT = 1024  # The most characters in a payload's top keys, which the tables hold on to.
MAX_SHAPES = 512  # In each table of builders.
MAX_BUILDERS = 4  # For one outline: they differ in their enum values.
MAX_COUNTS = 4096  # Outlines being counted.

# A shape is learnt once it has come this often, or has brought this many values in all.
# Large payloads are slower to build, so their builder pays for itself in fewer of them.
ENOUGH_PAYLOADS = 32
ENOUGH_VALUES = 1024

# Outlining and learning may take the time that builders have saved, and this share of what the SDK
# has spent. So ever new shapes cannot make a stream much slower than the plain SDK's.
LEARNING_SHARE = 0.25
MAX_BUDGET = 0.02  # Seconds that can be saved up.

# The id of a payload's declared type, then its top-level keys. The type itself is not used:
# hashing a union of sixty event types is slower than building a model.
TopKeys = tuple[Any, ...]


class Outline(NamedTuple):
    """A quick summary of a shape. Shapes that differ only in an enum's value share one."""

    digest: int
    values: int


def outline_of(payload: dict[str, Any]) -> Outline | None:
    """Sums up a payload's keys, lengths, types and `type` tags. None if it is too large."""
    values: list[Any] = [payload]
    marks: list[object] = []
    for value in values:  # It grows as containers are opened.
        if type(value) is dict:
            tag = value.get("type")
            marks.append((tag if type(tag) is str else None, *value))
            items: Any = value.values()
        elif type(value) is list:
            # A list of ints may have any length, as in `learn`.
            items = value[:1] if value and type(value[0]) is int else value
            marks.append(len(items))
        else:
            continue
        if len(values) + len(value) > MAX_VALUES:
            return None
        values += items
    return Outline(hash((*marks, *map(type, values))), len(values))


class _Shapes:
    """The builders that have been learnt, and how often the SDK has had to build each outline."""

    def __init__(self) -> None:
        self.latest: dict[TopKeys, Builder] = {}  # The last that fitted, which is tried first.
        self.budget = 0.0  # Seconds for learning. The last shape learnt may have overdrawn it.
        self.quickest = inf  # The least that the SDK has taken, and so that a builder saves.
        self._builders: dict[tuple[TopKeys, Outline], tuple[Builder, ...]] = {}
        self._counts: dict[int, int] = {}

    def build(self, top: TopKeys, outline: Outline, payload: dict[str, Any]) -> Any:
        """The payload's model, or None if no builder fits."""
        for builder in self._builders.get((top, outline), ()):
            if (model := builder(payload)) is not None:
                self._try_first(top, builder)
                return model
        return None

    def count(self, top: TopKeys, outline: Outline) -> bool:
        """Count a payload that the SDK built, and say whether to learn from it."""
        key = hash((top, outline))
        if len(self._counts) >= MAX_COUNTS and key not in self._counts:
            self._counts.clear()
        self._counts[key] = count = self._counts.get(key, 0) + 1
        rounds, rest = divmod(count, min(ENOUGH_PAYLOADS, ENOUGH_VALUES // outline.values))
        # After 1, 2, 4, 8... rounds, so that a shape which cannot be learnt costs ever less.
        return rest == 0 and rounds.bit_count() == 1

    def credit(self, built: int) -> None:
        """Builders have made this many models."""
        if built:
            self.budget += built * self.quickest

    def record_times(self, sdk: float, ours: float) -> None:
        """The seconds spent on a payload that no builder fitted."""
        self.quickest = min(self.quickest, sdk)
        self.budget = min(self.budget + sdk * LEARNING_SHARE, MAX_BUDGET) - ours

    def add(self, top: TopKeys, outline: Outline, builder: Builder) -> None:
        others = self._builders.pop((top, outline), ())
        if len(self._builders) >= MAX_SHAPES:
            del self._builders[next(iter(self._builders))]  # The oldest.
        self._builders[top, outline] = (builder, *others)[:MAX_BUILDERS]
        self._try_first(top, builder)

    def _try_first(self, top: TopKeys, builder: Builder) -> None:
        if len(self.latest) >= MAX_SHAPES:
            self.latest.clear()
        self.latest[top] = builder


def with_builders(own: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an SDK's `_process_response_data`. All of its clients share what is learnt."""
    shapes = _Shapes()

    @wraps(own)
    def process(self: Any, *, data: Any, cast_to: Any, response: Any) -> Any:
        if type(data) is not dict or getattr(self, "_strict_response_validation", True):
            return own(self, data=data, cast_to=cast_to, response=response)
        top = (id(cast_to), *data)
        if (builder := shapes.latest.get(top)) and (model := builder(data)) is not None:
            shapes.budget += shapes.quickest
            return model
        started = perf_counter()
        outline = outline_of(data) if shapes.budget >= 0 else None
        if outline and (model := shapes.build(top, outline, data)) is not None:
            shapes.budget += shapes.quickest
            return model

        sdk_started = perf_counter()
        model = own(self, data=data, cast_to=cast_to, response=response)
        sdk_time = perf_counter() - sdk_started
        if outline and shapes.count(top, outline) and _is_worth_keeping(data, response):
            construct = partial(own, self, cast_to=cast_to, response=response)
            with suppress(Exception):
                shapes.add(top, outline, learn(data, cast_to, model, construct))
        shapes.record_times(sdk_time, perf_counter() - started - sdk_time)
        return model

    vars(process)["shapes"] = shapes
    return process


def _is_worth_keeping(payload: dict[str, Any], response: Any) -> bool:
    """False for a whole JSON body, which the hook gets too, and for a payload with huge keys."""
    headers = getattr(response, "headers", {})  # A test may pass a stand-in.
    is_stream = "json" not in str(headers.get("content-type")).lower()
    return is_stream and sum(map(len, payload)) <= MAX_KEY_TEXT
