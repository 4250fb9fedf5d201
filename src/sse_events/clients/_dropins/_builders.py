"""Learns, from the SDK itself, to build the model for every payload of one shape.

Nearly every payload of a stream has the shape of an earlier one: the same keys, lengths and types,
and the same value wherever the SDK looks at one, as in `type`. The other values are variable.
`learn` puts a marker in the place of each, has the SDK build that, and writes a function that makes
the same objects around another payload's values. So none of the SDK's rules are repeated here.

For {"type": "text_delta", "text": "Hi"} the function is, in effect:

    def build(payload):
        kind, text = payload.values()
        if kind != "text_delta" or type(text) is not str:
            return None
        model = object.__new__(TextDelta)
        ...  # Its fields, its extras and its model_fields_set, each a new object.
        return model

Its source holds only names that are made here. A payload's keys and values are never in it.
"""

from collections.abc import Callable
from copy import copy
from itertools import count
from secrets import randbits
from types import NoneType
from typing import Any, Literal

from ._annotations import (
    Declared,
    Unlearnable,
    declared_by,
    declared_for_items,
    declared_for_key,
    is_model,
    is_variable,
)

Builder = Callable[[dict[str, Any]], Any]  # Returns None for a payload of another shape.

MAX_TEXT = 128  # The longest key or fixed string that a builder will hold on to.

_SCALARS = (str, int, float, bool, NoneType)
_MODEL_STATE = {"__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__"}


def learn(
    payload: dict[str, Any], annotation: Any, model: object, construct: Callable[..., Any]
) -> Builder:
    """A builder for payloads like this, of which `construct` made `model`. Raises if it cannot.

    The caller checks a payload's top keys; the builder checks the rest. It keeps `annotation`
    alive, so the caller may file it under that object's id.
    """
    source = _Source(annotation)
    marked = source.write_checks("payload", payload, declared_by(annotation))
    builder = source.compile(source.write_result(construct(data=marked)))
    if describe(builder(payload)) != describe(model):
        raise Unlearnable("the SDK looks at a value that seemed variable")
    return builder


def learn_fields(fields: dict[str, Any], kind: Any, model: object) -> Builder:
    """A builder for fields of these names and types, if the SDK kept them as they are in `model`.

    The caller checks the names and types.
    """
    source, declared = _Source(kind), declared_by(kind)
    held = dict(vars(model))
    for name, (key, value) in zip(source.unpack_payload(len(fields)), fields.items(), strict=True):
        if value == [] == held[key]:
            source.reject_if(name)
        elif _is_kept(value, held[key], declared_for_key(declared, key)):
            held[key] = source.marker_for(name)
        else:
            raise Unlearnable("the SDK may change a value of this type")
    marked = copy(model)
    vars(marked).update(held)
    return source.compile(source.write_result(marked))


def _is_kept(given: Any, held: Any, declared: Declared) -> bool:
    if type(given) in (str, int):  # `build` does not check an enum's value.
        return describe(given) == describe(held) and is_variable(given, declared - {Literal})
    return given is held and (given is None or is_model(type(given)))


class _Source:
    """The text of one builder, and the constants that it names."""

    def __init__(self, annotation: object) -> None:
        self._lines: list[str] = []
        self._constants: dict[str, object] = {"new": object.__new__, "annotation": annotation}
        self._names = (f"v{number}" for number in count())
        self._markers = count(randbits(52))  # No payload can know them, and a float holds them.
        self._variables: dict[tuple[type, object], str] = {}  # What each marker stands for.

    def write_checks(self, name: str, value: Any, declared: Declared) -> Any:
        """Write checks that the local `name` has the shape of `value`. Returns a marked copy."""
        kind = type(value)
        if value is None or kind is bool:
            self.reject_if(f"{name} is not {value}")
            return value
        self.reject_if(f"type({name}) is not {kind.__name__}")
        if kind is dict:
            if name != "payload":
                self.reject_if(f"[*{name}] != {self._constant([*value])}")
            names = self._unpack(f"{name}.values()", len(value))
            return {
                key: self.write_checks(inner, item, declared_for_key(declared, _require_short(key)))
                for inner, (key, item) in zip(names, value.items(), strict=True)
            }
        if kind is list and _is_variable_list(value, declared_for_items(declared)):
            self.reject_if(f"{{*map(type, {name})}} != {self._constant({int})}")
            marker = next(self._markers)
            self._variables[list, marker] = f"{name}.copy()"
            return [marker]
        if kind is list:
            self.reject_if(f"len({name}) != {len(value)}")
            names = self._unpack(name, len(value))
            return [
                self.write_checks(inner, item, declared_for_items(declared))
                for inner, item in zip(names, value, strict=True)
            ]
        if is_variable(value, declared):
            marker = kind(next(self._markers))
            self._variables[kind, marker] = name
            if kind is int and float in declared:
                # The SDK may make a float of it, which is the same for any int that a float holds.
                self.reject_if(f"abs({name}) > {2**53}")
                self._variables[float, marker] = f"float({name})"
            return marker
        if kind is float:  # Equal floats can differ, as 0.0 and -0.0 do.
            raise Unlearnable("a float that is not variable")
        self.reject_if(f"{name} != {self._constant(_require_short(value))}")
        return value

    def write_result(self, value: Any) -> str:
        """Write code that makes a new object like `value`, and return an expression for it."""
        kind = type(value)
        if kind in _SCALARS:
            return self._variables.get((kind, value)) or self._constant(value)
        if kind is list:
            if [*map(type, value)] == [int] and (list, value[0]) in self._variables:
                return self._variables[list, value[0]]
            return f"[{', '.join(map(self.write_result, value))}]"
        if kind is set:
            return f"{self._constant(set(value))}.copy()"
        name = next(self._names)
        if kind is dict:
            # Copying a dictionary and changing some values is quicker than filling a new one.
            template = dict.fromkeys(value)
            self._lines.append(f"{name} = {self._constant(template)}.copy()")
            for key, item in value.items():
                if type(item) in _SCALARS and (type(item), item) not in self._variables:
                    template[key] = item
                else:
                    self._lines.append(f"{name}[{self._constant(key)}] = {self.write_result(item)}")
            return name
        self._lines.append(f"{name} = new({self._constant(kind)})")
        for slot, item in _state(value).items():
            # The slot's own setter, since pydantic's `__setattr__` is slow and would validate.
            descriptor = next(vars(base)[slot] for base in kind.__mro__ if slot in vars(base))
            setter = self._constant(descriptor.__set__)
            self._lines.append(f"{setter}({name}, {self.write_result(item)})")
        return name

    def compile(self, result: str) -> Builder:
        body = "".join(f"    {line}\n" for line in [*self._lines, f"return {result}"])
        namespace: dict[str, Any] = dict(self._constants)
        exec(f"def build(payload):\n{body}", namespace)
        builder: Builder = namespace["build"]
        return builder

    def marker_for(self, name: str) -> int:
        """A value that `write_result` writes as the local `name`."""
        marker = next(self._markers)
        self._variables[int, marker] = name
        return marker

    def unpack_payload(self, length: int) -> list[str]:
        return self._unpack("payload.values()", length)

    def reject_if(self, condition: str) -> None:
        self._lines.append(f"if {condition}: return None")

    def _unpack(self, iterable: str, length: int) -> list[str]:
        names = [next(self._names) for _ in range(length)]
        if names:
            self._lines.append(f"[{', '.join(names)}] = {iterable}")
        return names

    def _constant(self, value: object) -> str:
        name = next(self._names).upper()
        self._constants[name] = value
        return name


def _is_variable_list(items: list[Any], declared: Declared) -> bool:
    """A list of ints may have any length, or each length of a token's bytes would be a shape."""
    return {*map(type, items)} == {int} and is_variable(0, declared) and float not in declared


def _require_short(value: Any) -> Any:
    if isinstance(value, str) and len(value) > MAX_TEXT:
        raise Unlearnable("a long string")
    return value


def _state(model: Any) -> dict[str, Any]:
    """All that a pydantic 2 model holds, as it would be pickled."""
    state: dict[str, Any] = model.__getstate__()
    if set(state) != _MODEL_STATE:
        raise Unlearnable(type(model))
    return state


def describe(value: Any) -> object:
    """A value that is equal for two objects only if they are alike in type and order throughout."""
    kind = type(value)
    if kind in _SCALARS:
        return kind, repr(value) if kind is float else value  # NaN is not equal to itself.
    if kind is set:
        return value
    if kind is list:
        return [*map(describe, value)]
    items = value if kind is dict else _state(value)
    return kind, [(key, describe(item)) for key, item in items.items()]
