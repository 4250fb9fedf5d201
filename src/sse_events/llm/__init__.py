"""Relays for LLM streams: passthrough with telemetry, and Responses <-> Chat Completions."""

from .. import _pickles
from ._answer._streams import AnswerStream, AsyncAnswerStream
from ._answer._values import Answer, AnswerError, Citation, Delta, Usage
from ._converters import ChatToResponses, ResponsesToChat
from ._ending._errors import ErrorResponse, translate_error
from ._ending._outcome import BrokenStreamError, Outcome, Reason
from ._exchange import Exchange, translate_request
from ._output._media import Media
from ._output._tool_call import ToolCall
from ._passthrough import Passthrough
from ._pump import pump
from ._reading._stats import Stats
from ._relay import Relay
from ._requests._fields import RequestError

__all__ = [
    "Answer",
    "AnswerError",
    "AnswerStream",
    "AsyncAnswerStream",
    "BrokenStreamError",
    "ChatToResponses",
    "Citation",
    "Delta",
    "ErrorResponse",
    "Exchange",
    "Media",
    "Outcome",
    "Passthrough",
    "Reason",
    "Relay",
    "RequestError",
    "ResponsesToChat",
    "Stats",
    "ToolCall",
    "Usage",
    "pump",
    "translate_error",
    "translate_request",
]

_pickles.name_publicly(__name__, __all__)
_pickles.redirect(
    [
        "_stats",
        "_chat_to_responses",
        "_responses_to_chat",
        "_chat_upstream._converter",
        "_reading._outcome",
        "_reading._stats",
        "_converting._error_response",
    ],
    to=__name__,
)
