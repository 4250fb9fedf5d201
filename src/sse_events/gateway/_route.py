"""What the converted and the transparent route have in common."""

from abc import ABC, abstractmethod

from ..llm import Relay
from ._budget import Claim
from ._download import Download
from ._headers import Headers
from ._record import Record
from ._reply import Reply
from ._settings import Settings

# No more than this is read of an HTTP error's body, for its message and code.
MAX_ERROR_BYTES = 1024 * 1024


class Route(ABC):
    """Prepares one request for the upstream, and passes its response to the client."""

    kept_bytes = 0  # How much of the request still counts as pending once it is sent.

    def __init__(self, settings: Settings, record: Record, reply: Reply) -> None:
        self._settings, self._record, self._reply = settings, record, reply

    @abstractmethod
    def prepare(self, body: bytes, encoding: str | None, claim: Claim) -> bytes:
        """The upstream's request body. A large or compressed one is made in another thread."""

    @abstractmethod
    async def answer(self, download: Download, headers: Headers) -> None:
        """Answer the client, and settle the record."""

    def _settle(self, relay: Relay, detail: str | None = None) -> None:
        """Record how the relay ended. If it has not, its client has left."""
        relay.cancel()
        assert relay.outcome
        self._record.settle(relay.outcome.status, relay.outcome.reason, detail)

    async def _after_client_left(self, relay: Relay, download: Download) -> None:
        """Clients hang up on reading the last event, often just before the upstream's body ends."""
        self._settle(relay)
        if self._record.status == 200:
            await download.linger(lambda _: True)
