"""What a relay saw. Nothing here is content, and nothing grows with the stream.

Stats are only a report. `Progress` writes what the payloads say, and `PayloadReader` with its
`FastPath` the traffic. The judge does not read them.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter

from ..._model import Disposition

MAX_TYPES = 64
MAX_TYPE_BYTES = 64
MAX_NAME_BYTES = 256


def clip(text: str, limit: int) -> str:
    """At most `limit` bytes of a text, without lone surrogates, which a log may not encode."""
    if text.isascii():
        return text[:limit]
    return text[:limit].encode(errors="replace")[:limit].decode(errors="ignore")


@dataclass(slots=True, kw_only=True)
class Stats:
    """A relay's telemetry. Times are seconds since it was made; None means not seen."""

    protocol: str | None = None
    bytes: int = 0
    frames: int = 0
    events: int = 0
    json_events: int = 0
    skipped: int = 0
    event_types: dict[str, int] = field(default_factory=dict)
    event_types_truncated: bool = False
    last_event_type: str | None = None
    progress_frames: int | None = None  # Those that moved an answer on. None if it is no answer.

    saw_output: bool = False
    saw_terminal: bool = False
    saw_completion: bool = False
    saw_done: bool = False
    saw_error: bool = False
    error_code: str | None = None
    malformed_frame: int | None = None
    malformed_cause: str | None = None
    response_id: str | None = None
    model: str | None = None

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    time_to_first_byte: float | None = None
    time_to_first_event: float | None = None
    time_to_terminal: float | None = None
    longest_gap: float = 0.0
    last_frame_gap: float | None = None
    longest_frame_gap: float = 0.0

    disposition: Disposition | None = None
    discarded_bytes: int = 0
    stopped_watching: bool = False

    def __setstate__(self, state: tuple[None, dict[str, object]]) -> None:
        # A field that is newer than the pickle gets its default.
        self.__init__(**state[1])  # type: ignore[misc]

    def as_dict(self) -> dict[str, str | int | float | bool | None]:
        """A flat form for JSON logs. Each type's count is under `event_types.<type>`."""
        flat = dict(zip(_NAMES, _values(self), strict=True))
        flat["disposition"] = self.disposition and self.disposition.value
        for name, count in self.event_types.items():
            flat[f"event_types.{name}"] = count
        return flat


_NAMES = [each.name for each in fields(Stats) if each.name != "event_types"]
_values = attrgetter(*_NAMES)
