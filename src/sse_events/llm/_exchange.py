"""One request, translated, and the way back for its response."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from .._model import DEFAULT_MAX_FRAME_BYTES
from ._chat_upstream._converter import ChatToResponses
from ._chat_upstream._request import to_chat
from ._converting._converter import Converter
from ._converting._options import ReplyOptions
from ._converting._output import DEFAULT_MAX_OUTPUT_BYTES
from ._converting._request import DroppedNames, RequestError, check_depth
from ._protocol._json import ANY, BOM, dumps, loads
from ._relay import Relay
from ._responses_upstream._converter import ResponsesToChat
from ._responses_upstream._request import to_responses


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
        converter: type[Converter],
    ) -> None:
        self.body = body
        self.dropped = dropped
        self.stream = options.stream
        self._options = options
        self._converter = converter

    def encode(self) -> bytes:
        """`body` as JSON. Unlike most encoders, this keeps half a surrogate pair as its escape."""
        return dumps(self.body)

    def relay(
        self,
        *,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        clock: Callable[[], float] = time.monotonic,
    ) -> Relay:
        """A converter for the upstream's answer, whether that is a stream or one JSON body.

        If the client did not ask for a stream, the converter's whole output is one JSON body.
        """
        options = replace(
            self._options, fallback_id=secrets.token_hex(12), created=int(time.time())
        )
        return self._converter(
            max_frame_bytes=max_frame_bytes,
            max_line_bytes=max_line_bytes,
            max_output_bytes=max_output_bytes,
            clock=clock,
            _client=options,
        )


def translate_request(
    body: bytes | str | Mapping[str, Any], *, to: Literal["chat", "responses"]
) -> Exchange:
    """Translate a client's request, as JSON or decoded, for an upstream that speaks `to`.

    Raises `RequestError` for a request that is not valid, or that cannot be honoured.
    """
    if to not in ("chat", "responses"):
        raise ValueError("to must be 'chat' or 'responses'")
    fields: object = body
    if isinstance(body, bytes | bytearray | str):
        try:
            data = body.encode() if isinstance(body, str) else body
            fields = loads(data.removeprefix(BOM), ANY)
        except ValueError:
            raise RequestError(None, "The request body is not valid JSON in UTF-8.") from None
    if not isinstance(fields, Mapping):
        raise RequestError(None, "The request body must be a JSON object.")
    request, dropped = dict(fields), DroppedNames()
    check_depth(request)
    translated, options = (to_chat if to == "chat" else to_responses)(request, dropped)
    converter = ChatToResponses if to == "chat" else ResponsesToChat
    return Exchange(translated, tuple(dropped), options, converter)
