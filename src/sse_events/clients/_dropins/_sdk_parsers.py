"""The events that an SDK's streams read: under `install`, and once accelerated."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, Unpack

from ..._backend import Frame
from .._open import Options
from ._parser import Parser, new_event


@cache
def json_reader() -> Callable[[bytes], Any]:
    try:
        reader: Callable[[bytes], Any] = import_module("jiter").from_json
    except ImportError:  # Not every SDK depends on it.
        return lambda data: json.loads(data.decode())  # Given bytes, it would guess the encoding.
    return reader


def json_method() -> Callable[[Any], Any]:
    """A new function that returns what the `json` method of an SDK's event does, in less time."""

    def read_json(event: Any) -> Any:
        try:
            return json_reader()(event.data.encode())
        except ValueError:  # `json` accepts more, such as a lone surrogate, and raises as SDKs do.
            return json.loads(event.data)

    return read_json


def _lines(frame: Frame) -> list[str]:
    """An event's `raw`, which anthropic's middleware sends on: lines without their ends."""
    return [line.raw.rstrip(b"\r\n").decode("utf-8", "replace") for line in frame.lines]


class SdkParser(Parser):
    """For `install`: gives the events, and raises the errors, that the SDK's own decoder would."""

    def __init__(self, event_class: type) -> None:
        super().__init__()
        self._event_class = event_class
        self._has_raw = hasattr(event_class, "raw")
        self.last_id: str | None = None

    def to_event(self, frame: Frame) -> Any:
        name, data, id, retry = frame.event, frame.text, frame.id, frame.retry
        if id is not None:
            self.last_id = id
        if not (raw := frame.raw).isascii():
            raw.decode()  # The SDKs raise for invalid UTF-8, wherever it is.
        is_empty = data is None and not name and retry is None
        if is_empty and (not self.last_id or self.is_late_lf(frame)):
            return None
        event = new_event(self._event_class)
        event._id = self.last_id
        event._data = data or ""
        event._event = name or None
        event._retry = retry
        if self._has_raw:
            event._raw = _lines(frame)
        return event

    def flush(self) -> Iterator[Any]:
        self.unfinished().decode()  # They raise for a body that is cut inside a character, too.
        return super().flush()


class _Event:
    """What the SDKs read of their own `ServerSentEvent`. It is quicker to make and to read."""

    __slots__ = ("_frame", "data", "event", "id")

    def __init__(self, frame: Frame, data: str, id: str | None) -> None:
        self._frame = frame
        self.event = frame.event or None
        self.data = data
        self.id = id

    @property
    def retry(self) -> int | None:
        return self._frame.retry

    @property
    def raw(self) -> list[str]:
        return _lines(self._frame)

    json = json_method()


class TolerantParser(Parser):
    """For `accelerate`: replaces invalid UTF-8, and skips frames that the SDK has no use for."""

    def __init__(self, sdk: str, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self._last_id: str | None = None
        # The others parse every event as JSON. anthropic goes by the name, and raises for an
        # `error` event even when it has no data.
        self._name_is_enough = sdk == "anthropic"

    def to_event(self, frame: Frame) -> Any:
        if (id := frame.id) is not None:
            self._last_id = id
        data = frame.text
        if data or (self._name_is_enough and frame.event):
            return _Event(frame, data or "", self._last_id)
        return None
