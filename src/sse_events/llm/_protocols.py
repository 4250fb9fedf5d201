"""The table of protocols."""

from ._anthropic._progress import ANTHROPIC
from ._anthropic._reader import AnthropicReader
from ._chat._answer_reader import ChatAnswerReader
from ._chat._progress import CHAT
from ._gemini._progress import GEMINI
from ._gemini._reader import GeminiReader
from ._interactions._progress import INTERACTIONS
from ._interactions._reader import InteractionsReader
from ._reading._protocol import Protocol
from ._reading._reader import AnswerReader
from ._responses._answer_reader import ResponsesAnswerReader
from ._responses._progress import RESPONSES

# Each protocol, with the reader that makes an answer of it. The first that fits a stream wins.
PROTOCOLS: dict[Protocol, type[AnswerReader]] = {
    CHAT: ChatAnswerReader,
    RESPONSES: ResponsesAnswerReader,
    ANTHROPIC: AnthropicReader,
    GEMINI: GeminiReader,
    INTERACTIONS: InteractionsReader,
}


def protocol_at(path: str) -> Protocol | None:
    """The protocol of the API that a POST to this path asks, if it asks one."""
    path = path.partition("?")[0].rstrip("/")
    return next((protocol for protocol in PROTOCOLS if path.endswith(protocol.paths)), None)
