"""The relay from a Responses upstream to a Chat Completions client."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from ..._model import DEFAULT_MAX_FRAME_BYTES
from .._converting._converter import Converter
from .._converting._options import ReplyOptions
from .._converting._output import DEFAULT_MAX_OUTPUT_BYTES
from ._reader import ResponsesReader
from ._writer import ChatWriter


class ResponsesToChat(Converter):
    """Converts a Responses stream to a Chat Completions stream."""

    _reader_type = ResponsesReader
    _writer_type = ChatWriter

    def __init__(
        self,
        *,
        include_usage: bool = True,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        clock: Callable[[], float] = time.monotonic,
        _options: ReplyOptions | None = None,
    ) -> None:
        self._include_usage = include_usage
        super().__init__(
            max_frame_bytes=max_frame_bytes,
            max_line_bytes=max_line_bytes,
            max_output_bytes=max_output_bytes,
            clock=clock,
            _options=_options,
        )

    def _reply_options(self, asked: ReplyOptions) -> ReplyOptions:
        return asked if self._include_usage else replace(asked, include_usage=False)
