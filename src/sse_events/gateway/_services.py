"""What all requests share."""

from typing import TYPE_CHECKING

from ._budget import Budget, Worker
from ._capture import Captures
from ._headers import HeaderRules
from ._log import Log
from ._record import Record
from ._settings import Settings
from ._upstream import Upstream

if TYPE_CHECKING:
    from ._metrics import Metrics


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.log = Log(settings.secrets)
        self.budget, self.worker = Budget(settings.max_pending_bytes), Worker()
        self.header_rules = {
            route: HeaderRules(settings, converted=route == "converted")
            for route in ("converted", "transparent")
        }
        self.captures = Captures(settings.capture, settings, self.log) if settings.capture else None
        self.metrics: Metrics | None = None
        self.upstream = Upstream(settings)

    def report(self, record: Record) -> None:
        """Count and log a request that has ended."""
        record.close()
        if self.metrics:
            self.metrics.observe(record)
        if not (self.settings.quiet_health and record.route == "local" and record.status == 200):
            self.log.request(record)
