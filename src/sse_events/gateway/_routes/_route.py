"""What a route is, what all routes share, and the route that the gateway serves by itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from aiohttp.web import BaseRequest

from ...llm import Reason
from .._errors import RefusalError
from .._settings import Settings
from .._telemetry._capture import Captures
from .._telemetry._log import Log
from .._telemetry._record import Record
from .._transport._budget import Budget, Worker
from .._transport._reply import Reply
from .._transport._upstream import Upstream
from ._guard import check_client
from ._headers import Headers

if TYPE_CHECKING:
    from .._telemetry._metrics import Metrics

_NO_USAGE = (
    "warning: the upstream reported no token usage, so a client that goes by it, as Codex does, "
    "will never compact its conversation. Some servers, such as llama-cpp-python, report it only "
    "with --set stream=false --set stream_options=null"
)


class Services:
    """The parts of the gateway that outlive a request."""

    def __init__(self, settings: Settings, note: Callable[[str], None]) -> None:
        """`note` writes a line for the operator to read."""
        self.settings, self.note = settings, note
        self._warned_of_usage = False
        self.log = Log(settings.secrets)
        self.budget, self.worker = Budget(settings.max_pending_bytes), Worker()
        self.upstream = Upstream(settings)
        self.metrics: Metrics | None = None
        self.captures: Captures | None = None
        if settings.capture:
            room = settings.max_pending_bytes + settings.max_body_bytes
            flags = settings.conversion_flags
            self.captures = Captures(settings.capture, flags, settings.secrets, self.log, room)

    def report(self, record: Record) -> None:
        """Count and log a request that has ended."""
        record.close()
        if not self._warned_of_usage and record.lacks_usage:
            self._warned_of_usage = True
            self.note(_NO_USAGE)
        if self.metrics:
            self.metrics.observe(record)
        if not (self.settings.quiet_health and record.route == "local" and record.status == 200):
            self.log.request(record)


class Route(ABC):
    """Serves one request."""

    name: ClassVar[str]  # In the log, the metrics and captures.

    def __init__(self, request: BaseRequest, services: Services, record: Record, reply: Reply):
        self._request, self._services, self._settings = request, services, services.settings
        self._record, self._reply = record, reply

    @staticmethod
    @abstractmethod
    def matches(request: BaseRequest, settings: Settings) -> bool:
        """Whether this route can serve the request."""

    @abstractmethod
    async def serve(self) -> None:
        """Reply to the client and record the outcome, or raise `RefusalError`."""

    def interrupt(self) -> None:  # noqa: B027
        """Make `serve` stop waiting, since the gateway is shutting down."""

    def close(self) -> None:  # noqa: B027
        """Release what the request holds. Its record is final by now."""


class LocalRoute(Route):
    """The health check, the metrics, and 404 for any other path outside the API."""

    name = "local"

    @staticmethod
    def matches(request: BaseRequest, settings: Settings) -> bool:
        return True

    async def serve(self) -> None:
        path, metrics = self._request.rel_url.raw_path, self._services.metrics
        if path == "/healthz":
            return await self._send(b'{"status":"ok"}', "application/json")
        check_client(self._request, self._settings)
        if path == "/metrics" and metrics:
            return await self._send(metrics.render(), metrics.content_type)
        raise RefusalError(404, "not_found", "The API is under /v1.")

    async def _send(self, body: bytes, content_type: str) -> None:
        self._record.set_outcome(200, Reason.COMPLETED)
        await self._reply.send(200, Headers(), body, content_type)
