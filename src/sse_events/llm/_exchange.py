"""One translated request, and the relay that converts its response."""

import re
import secrets
import sys
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

from msgspec.structs import replace

from .._model import DEFAULT_MAX_FRAME_BYTES
from ._converters import ChatToResponses, ResponsesToChat
from ._json._codec import dumps, pick
from ._json._wire import Object
from ._output._limits import DEFAULT_MAX_OUTPUT_BYTES
from ._output._options import ReplyOptions
from ._relay import Relay
from ._requests._fields import BINDING_FIELDS, DroppedNames, RequestError, untranslated
from ._requests._request_json import decode_request, peek
from ._requests._to_chat._chat_body import RESPONSES_FIELDS, to_chat
from ._requests._to_responses._responses_body import CHAT_FIELDS, to_responses
from ._stored_options import restore, store

_MAX_MODEL_LENGTH = 1024  # Of the name that each event repeats, if the upstream gives none.
_TOOL_BYTES = 256  # What a relay holds for each tool, beside its name.

_Translate = Callable[[Object, Object, DroppedNames], tuple[Object, ReplyOptions]]


class Exchange:
    """A translated request, which also makes the relay for its response.

    `body` is the request for the upstream. It always asks for a stream. `dropped` names what
    was left out. `stream` says whether the client asked for a stream.
    """

    def __init__(
        self,
        body: dict[str, Any],
        dropped: tuple[str, ...],
        options: ReplyOptions,
        converter: type[ChatToResponses | ResponsesToChat],
    ) -> None:
        self.body = body
        self.dropped = dropped
        self.stream = options.stream
        self._options = options
        self._converter = converter

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_options": store(self._options)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = state.pop("_client", None) or state["_options"]  # The first release's name.
        vars(self).update(state, _options=restore(stored))

    @property
    def echo_bytes(self) -> int:
        """About how much of the request a relay holds: the fields it repeats, and tools' names."""
        tools = self._options.tools.values()
        names = sum(_TOOL_BYTES + sys.getsizeof(tool.name) for tool in tools)
        return names + sum(map(len, self._options.echo.values()))

    def encode(self) -> bytes:
        """`body` as JSON. Unlike most encoders, this keeps half a surrogate pair as its escape."""
        return dumps(self.body)

    def relay(
        self,
        *,
        think_tags: bool = False,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        clock: Callable[[], float] = time.monotonic,
    ) -> Relay:
        """A converter for the upstream's answer, whether that is a stream or one JSON body.

        If the client did not ask for a stream, the converter's whole output is one JSON body.
        With `think_tags`, a `<think>` block that opens a Chat upstream's text is reasoning.
        """
        if think_tags and self._converter is not ChatToResponses:
            raise ValueError("think_tags is for a Chat upstream")
        id, now = secrets.token_hex(12), int(time.time())
        options = replace(self._options, fallback_id=id, created=now, think_tags=think_tags)
        return self._converter(
            max_frame_bytes=max_frame_bytes,
            max_line_bytes=max_line_bytes,
            max_output_bytes=max_output_bytes,
            clock=clock,
            _options=options,
        )


def translate_request(
    body: bytes | str | Mapping[str, Any],
    *,
    to: Literal["chat", "responses"],
    keep: Collection[str] = (),
    rename: Mapping[str, str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Exchange:
    """Translate a client's request, as JSON or decoded, for an upstream that speaks `to`.

    `keep` names top-level fields to send as they came, where the translation writes none of that
    name. `rename` then gives top-level fields new names, as {old: new}. Last, `overrides` sets
    fields of the upstream's request, and a None in it removes one.

    Raises `RequestError` for a request that is not valid, or that cannot be honoured.
    """
    if to not in ("chat", "responses"):
        raise ValueError("to must be 'chat' or 'responses'")
    if isinstance(keep, str):
        raise TypeError("keep must be a collection of names, not one string")
    converter: type[ChatToResponses | ResponsesToChat]
    if to == "chat":
        fields_read, translate, converter = RESPONSES_FIELDS, to_chat, ChatToResponses
    else:
        fields_read, translate, converter = CHAT_FIELDS, to_responses, ResponsesToChat
    rename, overrides = rename or {}, dict(overrides or {})
    request = decode_request(body, fields_read + tuple(keep))
    translated, options, dropped = _translate(translate, request, overrides)

    left_out = tuple(dropped)
    for name in request if left_out else ():
        is_lost = name in BINDING_FIELDS and not (
            name in fields_read or name in keep or name in overrides
        )
        if is_lost and request[name] is not None and peek(request[name]) not in (False, "", []):
            raise untranslated(name)
    if keep:
        kept = pick(request, *(name for name in keep if name not in translated))
        translated |= kept
        left_out = tuple(name for name in left_out if name.partition(".")[0] not in kept)
    if rename:
        translated |= {new: translated.pop(old) for old, new in rename.items() if old in translated}
    for name, value in overrides.items():
        if value is None:
            translated.pop(name, None)
        else:
            translated[name] = value

    limit = translated.get(rename.get("max_output_tokens", "max_output_tokens"))
    options = replace(
        options,
        one_choice=translated.get("n") in (None, 1),
        model=options.model[:_MAX_MODEL_LENGTH],
        max_output_tokens=limit if to == "responses" and isinstance(limit, int) else None,
    )
    return Exchange(translated, left_out, options, converter)


def _translate(
    translate: _Translate, request: Object, overrides: Object
) -> tuple[Object, ReplyOptions, DroppedNames]:
    """A field that `overrides` removes is never refused: it is taken out of `request`."""
    removed: list[str] = []
    while True:
        dropped = DroppedNames(removed)
        try:
            return *translate(request, overrides, dropped), dropped
        except RequestError as error:
            name = re.split(r"[.\[]", error.param or "")[0]
            if name not in request or name not in overrides or overrides[name] is not None:
                raise
            del request[name]
            removed.append(name)
