"""What a host tells `install` to replace, and the checks that it has the shape expected."""

from inspect import signature
from types import FunctionType
from typing import Any, NamedTuple


class Patch(NamedTuple):
    """A method to put on a class. A class, unlike a module's name, is shared by every importer."""

    owner: type
    name: str
    method: Any


def method_of(owner: type, name: str, *parameters: str) -> Any:
    """The method that `owner` came with. Raises `AttributeError` unless it takes just these."""
    method = vars(owner).get(name)
    # `functools.wraps` copies a function's `__module__`, but its globals tell where it is from.
    module = method.__globals__["__name__"] if type(method) is FunctionType else ""
    if method is None or module.partition(".")[0] != owner.__module__.partition(".")[0]:
        raise AttributeError(f"{owner.__name__}.{name} is missing, or something has replaced it")
    if list(signature(method).parameters) != ["self", *parameters]:
        raise AttributeError(f"{owner.__name__}.{name} takes other arguments than expected")
    return method


def require_attributes(instance: object, *names: str) -> None:
    """Raises `AttributeError` if the object's state is any other: it could be a new option."""
    if set(vars(instance)) != set(names):
        raise AttributeError(f"{type(instance).__name__} does not hold just {', '.join(names)}")
