"""Types for JSON that may have any shape, and of which little is read.

As objects, JSON can take thirty times its size. These types build only the members that they name,
and only the first element of an array.
"""

from typing import Any, TypedDict

from msgspec import Raw, Struct, defstruct

_PLAIN = str | int | float | bool | None
_ABSENT = Raw()


class Head(Struct, array_like=True, gc=False):
    """An array, as its first element. Like a list, it is false if it is empty."""

    first: Any = _ABSENT

    def __bool__(self) -> bool:
        return self.first is not _ABSENT


def _head(element: Any) -> Any:
    return defstruct("Head", [("first", element, _ABSENT)], bases=(Head,))


_UNREAD_ARRAY = _head(Raw)


def only(**members: Any) -> Any:
    """An object, as a dict of those of these members that it has."""
    return TypedDict("Members", members, total=False)  # type: ignore[operator]


def sparse(**members: Any) -> Any:
    """Any value. An object has only these members, and so has the first element of an array."""
    value = only(**members) | _PLAIN
    return value | _head(value | _UNREAD_ARRAY)


# For a field where only a scalar matters. Any object is decoded as `{}`.
Scalar: Any = only() | _UNREAD_ARRAY | _PLAIN
# For a field where only emptiness matters. An object's values stay encoded.
Shallow: Any = dict[str, Raw] | _UNREAD_ARRAY | _PLAIN


def scalars(*names: str) -> dict[str, Any]:
    """Members for `only` and `sparse`."""
    return dict.fromkeys(names, Scalar)
