"""Decides who makes each payload's model: a builder that fits the payload, or else the SDK.

Invariants:
- A builder only saves time. Whatever goes wrong in learning one, the SDK's result stands.
- Threads share the tables without a lock. A race can lose a builder or a count, and no more.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from ._builders import Builder, learn

MAX_FAMILIES = 128
MAX_BUILDERS = 16  # For each family.
FEW_BUILDERS = 2  # For a family that is out of credit, where trying more would be a loss.
MAX_KEY_TEXT = 1024  # The most characters in the keys that name a family.
# A lesson takes as long as the SDK does for some 100 payloads. It is paid for with credit, which
# payloads earn, so that a stream whose shapes never repeat is not slowed by learning them.
LESSON_PRICE = 1024
HIT_CREDIT, MISS_CREDIT = 8, 1
MAX_CREDIT = MAX_BUILDERS * LESSON_PRICE


class _Family:
    """The builders for payloads that have one declared type and the same keys at the top."""

    __slots__ = ("builders", "credit", "declared")

    def __init__(self, declared: object) -> None:
        self.declared = declared  # Kept alive, since its id is in the family's key.
        self.builders: tuple[Builder, ...] = ()  # The last to fit comes first.
        self.credit = MAX_CREDIT

    def promote(self, builder: Builder) -> None:
        others = [other for other in self.builders if other is not builder]
        self.builders = (builder, *others)[:MAX_BUILDERS]

    def study(self, payload: dict[str, Any], model: object, construct: Callable[..., Any]) -> None:
        """Learn from a payload that no builder fitted, if there is credit for it."""
        self.credit = min(self.credit + MISS_CREDIT, MAX_CREDIT)
        if self.credit < LESSON_PRICE:
            self.builders = self.builders[:FEW_BUILDERS]
            return
        self.credit -= LESSON_PRICE
        with suppress(Exception):
            self.promote(learn(payload, self.declared, model, construct))


def with_builders(own: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an SDK's `_process_response_data`. All of its clients share what is learnt."""
    families: dict[tuple[object, ...], _Family] = {}

    @wraps(own)
    def process(self: Any, *, data: Any, cast_to: Any, response: Any) -> Any:
        if type(data) is not dict or getattr(self, "_strict_response_validation", True):
            return own(self, data=data, cast_to=cast_to, response=response)
        key = (id(cast_to), *data)  # Hashing a union of sixty events is slower than building one.
        if family := families.get(key):
            builders = family.builders
            for builder in builders:
                if (model := builder(data)) is not None:
                    family.credit += HIT_CREDIT
                    if builder is not builders[0]:
                        family.promote(builder)
                    return model

        model = own(self, data=data, cast_to=cast_to, response=response)
        if family:
            family.study(data, model, partial(own, self, cast_to=cast_to, response=response))
        elif _is_stream(response) and sum(map(len, data)) <= MAX_KEY_TEXT:
            if len(families) >= MAX_FAMILIES:
                families.clear()
            families[key] = _Family(cast_to)
        return model

    return process


def _is_stream(response: Any) -> bool:
    """The hook gets whole JSON bodies too, which are left to the SDK."""
    headers = getattr(response, "headers", {})  # A test may pass a stand-in.
    return "json" not in str(headers.get("content-type")).lower()
