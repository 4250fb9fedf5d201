"""Relays for LLM streams: passthrough with telemetry, and Responses <-> Chat Completions."""

try:
    import msgspec as _msgspec  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "sse_events.llm needs msgspec: pip install 'sse-events[llm]'", name=error.name
    ) from None

from ._chat_to_responses import ChatToResponses
from ._exchange import Exchange, translate_request
from ._passthrough import Passthrough
from ._pump import pump
from ._relay import BrokenStreamError, Outcome, Reason, Relay
from ._request import RequestError
from ._responses_to_chat import ResponsesToChat
from ._stats import Stats

__all__ = [
    "BrokenStreamError",
    "ChatToResponses",
    "Exchange",
    "Outcome",
    "Passthrough",
    "Reason",
    "Relay",
    "RequestError",
    "ResponsesToChat",
    "Stats",
    "pump",
    "translate_request",
]
