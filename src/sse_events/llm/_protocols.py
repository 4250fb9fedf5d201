"""The table of protocols, and how a stream is found to be of one of them."""

from typing import Any

from ._anthropic._progress import ANTHROPIC
from ._anthropic._reader import AnthropicReader
from ._chat._answer_reader import ChatAnswerReader
from ._chat._progress import CHAT
from ._ending._errors import is_error, reports_error
from ._gemini._progress import GEMINI
from ._gemini._reader import GeminiReader
from ._json._codec import is_blank
from ._reading._progress import Progress
from ._reading._protocol import Protocol, outline_decoder
from ._reading._reader import AnswerReader
from ._responses._answer_reader import ResponsesAnswerReader
from ._responses._progress import RESPONSES

# Each protocol, with the reader that makes an answer of it. The first that fits a stream wins.
PROTOCOLS: dict[Protocol, type[AnswerReader]] = {
    RESPONSES: ResponsesAnswerReader,
    ANTHROPIC: AnthropicReader,
    CHAT: ChatAnswerReader,
    GEMINI: GeminiReader,
}

_ALL_MEMBERS = {name: type for each in PROTOCOLS for name, type in each.outline.items()}
OUTLINE = outline_decoder(_ALL_MEMBERS)


def recognise(outline: Any, event: str | None) -> Protocol | None:
    """The protocol of a payload's `OUTLINE`, by its shape or else by its frame's event field."""
    for hint in (None, event) if event else (None,):
        for protocol in PROTOCOLS:
            if protocol.recognises(outline, hint):
                return protocol
    return None


def _see_unknown(progress: Progress, outline: Any, data: bytes, event: str | None) -> None:
    if reports_error(outline, data, is_llm=False):
        progress.see_error()
    elif not _is_no_answer(outline, data):
        progress.see_content()


def _is_no_answer(outline: Any, data: bytes) -> bool:
    """Whether this is only an error, usage or a heartbeat, which is no part of an answer."""
    match outline:
        case {"error": error} if is_error(error):
            return True
        case {"usage": {}} | {"choices": _}:
            return not outline.get("choices")
    return is_blank(data)


# What a passthrough reads a stream as, until a payload shows its protocol.
UNKNOWN = Protocol(name=None, outline=_ALL_MEMBERS, decoder=OUTLINE, see=_see_unknown)
