"""The browser's view of frames, as the WHATWG HTML standard defines it."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ._native import Frame


class Event(NamedTuple):
    """What a browser would dispatch."""

    type: str
    data: str
    last_event_id: str


class EventDecoder:
    """Turns frames into events. This is the only place where an id or a retry time persists.

    One decoder can serve one connection after another. `retry` is in milliseconds, and None
    until a frame sets it.
    """

    __slots__ = ("last_event_id", "retry")

    def __init__(self, last_event_id: str = "") -> None:
        self.last_event_id = last_event_id
        self.retry: int | None = None

    def decode(self, frame: "Frame") -> Event | None:
        """Note the frame's id and retry time, and return its event if it has a data field."""
        if (id := frame.id) is not None:
            self.last_event_id = id
        if (retry := frame.retry) is not None:
            self.retry = retry
        if (data := frame.text) is None:
            return None
        # A named tuple's own constructor is a Python function, and would double the cost.
        return tuple.__new__(Event, (frame.event or "message", data, self.last_event_id))
