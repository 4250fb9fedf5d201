"""Reads an SDK's annotations, to tell which values of a payload can change how it is built.

A union is never narrowed: what is declared at a place is all that any variant declares there.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from ._patch import sdk_of

Declared = frozenset[Any]

# These take some values of another type and refuse the rest: an int takes "1" and not "a".
_VALUE_SENSITIVE = frozenset({int, float, bool, Literal})
_ACCEPTS_EVERY: dict[type, set[type]] = {str: set(), int: {int, float}, float: {float}}
_PLAIN = (str, int, float, bool, NoneType, object, Any)


class Unlearnable(Exception):
    """The payload is too large, or its type has something that a builder could get wrong."""


def declared_by(annotation: Any) -> Declared:
    return frozenset(_alternatives(annotation))


def is_variable(value: str | int | float, declared: Declared) -> bool:
    """Whether any other value of its type would be treated alike."""
    return declared & _VALUE_SENSITIVE <= _ACCEPTS_EVERY[type(value)]


@lru_cache(maxsize=256)
def declared_for_items(declared: Declared) -> Declared:
    """What is declared for a list's items. A list in a model's place becomes a list of models."""
    items = (declared_by(get_args(each)[0]) for each in declared if _is_a(list, each))
    return frozenset(filter(is_model, declared)).union(*items)


@lru_cache(maxsize=2048)
def declared_for_key(declared: Declared, key: str) -> Declared:
    """What is declared for one key of an object. It is empty for a key that no model declares."""
    found: set[Any] = set()
    for each in declared:
        if _is_a(dict, each):
            found |= declared_by(get_args(each)[1])
        elif is_model(each):
            for name, field in _fields(each).items():
                if key in (name, field.alias, field.validation_alias):
                    _require_sdk_metadata(field.metadata)
                    found |= declared_by(field.annotation)
    return frozenset(found)


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        _require_sdk_metadata(args[1:])
        yield from _alternatives(args[0])
    elif origin in (Union, UnionType):
        for arg in args:
            yield from _alternatives(arg)
    elif origin is Literal:
        yield Literal
    elif origin in (list, dict) or annotation in _PLAIN or is_model(annotation):
        yield annotation
    elif type(annotation).__name__ == "TypeAliasType":  # That of typing or of typing_extensions.
        yield from _alternatives(annotation.__value__)
    else:
        raise Unlearnable(annotation)  # A datetime, for one, depends on the text.


def _is_a(container: type, annotation: object) -> bool:
    return get_origin(annotation) is container


def is_model(annotation: Any) -> bool:
    """Only an SDK's own pydantic 2 models count: a user's could run any code."""
    is_pydantic = isinstance(annotation, type) and hasattr(annotation, "__pydantic_decorators__")
    return is_pydantic and sdk_of(annotation.__module__) is not None


def _require_sdk_metadata(metadata: Any) -> None:
    """An SDK's own metadata only names a discriminator. Any other may be a constraint."""
    if not all(sdk_of(type(item).__module__) for item in metadata):
        raise Unlearnable(metadata)


@cache
def _fields(model: Any) -> dict[str, Any]:
    """The fields of a model that runs no code of its own."""
    decorators = model.__pydantic_decorators__
    typed_extras = any(
        "__pydantic_extra__" in base.__annotations__ for base in filter(is_model, model.__mro__)
    )
    if decorators.field_validators or decorators.model_validators or typed_extras:
        raise Unlearnable(model)
    fields: dict[str, Any] = model.model_fields
    if any(field.default_factory for field in fields.values()):
        raise Unlearnable(model)
    return fields
