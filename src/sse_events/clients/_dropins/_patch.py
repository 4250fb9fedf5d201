"""Replaces a host's method and gives it back, and checks that the host has the shape expected."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import signature
from types import FunctionType
from typing import Any
from weakref import WeakSet

_ours: WeakSet[Callable[..., Any]] = WeakSet()  # Every function that a `Patch` has put in place.


class Patch:
    """Replaces a method on its class, so that code which imported the class earlier sees it too.

    Someone else may patch over it and go on calling it after `undo`. So it is called through a
    switch, which `undo` turns back to the host's method. One that gives the `same_results` as the
    host's needs no switch, which saves a call for each event.
    """

    def __init__(
        self, owner: Any, name: str, replacement: Callable[..., Any], *, same_results: bool = False
    ) -> None:
        self._owner = owner
        self._name = name
        self._own = without_patch(vars(owner)[name])
        self._target = replacement

        def switch(*args: Any, **kwargs: Any) -> Any:
            return self._target(*args, **kwargs)

        self._method = wraps(self._own)(replacement if same_results else switch)
        _ours.add(self._method)

    def apply(self) -> None:
        setattr(self._owner, self._name, self._method)

    def undo(self) -> None:
        self._target = self._own
        if vars(self._owner).get(self._name) is self._method:
            setattr(self._owner, self._name, self._own)


def without_patch(method: Any) -> Any:
    """The host's method, if this is a `Patch`'s. Undoing a later patch can put an old one back."""
    is_ours = type(method) is FunctionType and method in _ours
    return vars(method)["__wrapped__"] if is_ours else method


def method_of(owner: type, name: str, *parameters: str) -> Any:
    """The method that `owner` came with. Raises `AttributeError` unless it takes just these."""
    method = without_patch(vars(owner).get(name))
    # `functools.wraps` copies a function's `__module__`, but its globals tell where it is from.
    module = method.__globals__["__name__"] if type(method) is FunctionType else ""
    if method is None or module.partition(".")[0] != owner.__module__.partition(".")[0]:
        raise AttributeError(f"{owner.__name__}.{name} is missing, or something has replaced it")
    if list(signature(method).parameters) != ["self", *parameters]:
        raise AttributeError(f"{owner.__name__}.{name} takes other arguments than expected")
    return method


def require_attributes(instance: object, *names: str) -> None:
    """Raises `AttributeError` unless it has just these attributes: another may be a new option."""
    if set(vars(instance)) != set(names):
        raise AttributeError(f"{type(instance).__name__} does not hold just {', '.join(names)}")


def sdk_of(module: str) -> str | None:
    """The package that a loaded module is in, if that is an SDK generated as openai's is."""
    package = module
    while package := package.rpartition(".")[0]:
        if f"{package}._streaming" in sys.modules and f"{package}._base_client" in sys.modules:
            return package
    return None
