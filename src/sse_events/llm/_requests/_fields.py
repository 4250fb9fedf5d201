"""What both directions of request translation share: refusing a field, and dropping one."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec import ValidationError, convert

from ..._errors import SSEError
from .._ending._errors import error_body
from .._json._codec import dumps
from .._json._wire import Object

S = TypeVar("S")

_MAX_DROPPED = 64
_MAX_NAME = 64
# Fields of the other protocol, or of one server, that bound the answer or say what it draws on.
# Any other field that a translation does not know is taken for a hint, such as one for sampling.
BINDING_FIELDS = {
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "stop_token_ids"),
    *("response_format", "text", "grammar", "json_schema", "structured_outputs"),
    *("guided_choice", "guided_grammar", "guided_json", "guided_regex"),
    *("instructions", "system", "previous_response_id", "conversation"),
    *("documents", "data_sources", "plugins", "search_parameters", "web_search_options"),
    *("continue_final_message", "chat_template_kwargs", "moderation", "provider"),
}


class RequestError(SSEError):
    """A request cannot be translated. `param` names the field at fault, if one is."""

    def __init__(self, param: str | None, message: str) -> None:
        super().__init__(param, message)
        self.param = param
        self._message = message

    def __str__(self) -> str:
        return f"{self.param}: {self._message}" if self.param else self._message

    def body(self) -> bytes:
        """This error as JSON in the API's shape, to be sent with the status 400."""
        return dumps(error_body(str(self), "invalid_request_error", "bad_request", self.param))


def read(value: Any, shape: type[S], where: str = "") -> S:
    """`value` as the type `shape`. `where` is its path in the request."""
    try:
        return convert(value, shape)
    except ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        path = path.removesuffix("`")
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
            path, problem = f"{path}.{missing[1]}", "This field is required"
        raise RequestError((where + path).lstrip(".") or None, f"{problem[:200]}.") from None
    except UnicodeError:
        raise RequestError(where or None, "A field's name is not valid Unicode.") from None


def refuse(fields: Object, reasons: dict[str, str], under: str = "") -> None:
    """Raise for the first of these fields that is set."""
    for name, value in fields.items():
        if value and name in reasons:
            raise RequestError(under + name, reasons[name])


def untranslated(name: str) -> RequestError:
    return RequestError(
        name,
        "This field is not translated, so the answer would ignore it. Remove it. If the upstream "
        f"reads it, forward it with the gateway's --pass {name}, or with `keep`.",
    )


class DroppedNames:
    """The names of what a translation left out. They are bounded, because servers log them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)  # A set that keeps its order.

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def add(self, name: str) -> None:
        if len(self._names) < _MAX_DROPPED:
            self._names[name[:_MAX_NAME]] = None

    def add_others(self, fields: Object, *kept: str, under: str = "") -> None:
        """Add every field that is set and is not one of `kept`."""
        for name, value in fields.items():
            if value is not None and name not in kept:
                self.add(f"{under}{name}")
