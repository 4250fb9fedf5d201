"""A model on loopback, for tests of what an application does when a stream goes wrong.

This is the one place that makes up a model's streams. It shares no code with `sse_events.llm`,
so a mistake in reading a protocol cannot be hidden by the same mistake in writing it.
"""

from ._model import FakeModel
from ._replies import Fault
from ._server import Request

__all__ = ["FakeModel", "Fault", "Request"]
