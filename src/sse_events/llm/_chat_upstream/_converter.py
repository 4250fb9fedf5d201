"""The relay from a Chat upstream to a Responses client."""

from .._converting._converter import Converter
from ._reader import ChatReader
from ._writer import ResponsesWriter


class ChatToResponses(Converter):
    """Converts a Chat Completions stream to a Responses stream."""

    _reader_type = ChatReader
    _writer_type = ResponsesWriter
