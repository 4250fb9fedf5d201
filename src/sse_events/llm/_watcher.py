"""Reads an upstream's frames into typed payloads, and keeps the stats as it goes.

Every relay reads through a watcher, so a payload is decoded once, and the stats and the verdict
on how a response ended are the same whichever relay carries it.
"""

from collections.abc import Callable
from typing import Any

from msgspec import ValidationError, convert
from msgspec.json import Decoder

from .._backend import Assembler, Frame
from .._errors import SizeLimitError
from .._model import Disposition, Ending
from ._json import ANY, NotJSONError, loads
from ._relay import Reason
from ._stats import MAX_NAME_LENGTH, MAX_TYPE_LENGTH, MAX_TYPES, Stats
from ._wire import AnthropicEvent, Chunk, Event, GeminiChunk, Object, Usage

DONE = object()  # What `read` gives for the payload [DONE].

# Finish reasons of any protocol, in lower case. One that is in none of these is a plain stop.
_LENGTH = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_FILTER = {"content_filter", "sensitive", "safety", "recitation", "prohibited_content", "blocklist"}
_FAILED = {"error", "abort", "network_error", "insufficient_system_resource"}
TERMINALS = {
    f"response.{end}" for end in ("completed", "incomplete", "failed", "cancelled", "done")
}
_MAX_DETAILS = 32


class WrongShapeError(Exception):
    """A payload is JSON, and not what its protocol has. `value` is it, decoded without types."""

    def __init__(self, value: Any = None) -> None:
        self.value = value


def _recognise(value: Any) -> str | None:
    """The protocol that a payload's shape belongs to."""
    match value:
        case {"type": str(kind)} if kind.startswith("response."):
            return "responses"
        case {"type": "message_start", "message": {}} | {"type": "content_block_start"}:
            return "anthropic"
        case {"choices": [{"delta": _} | {"finish_reason": _}, *_]}:
            return "chat"
        case {"choices": [], "model": _} | {"object": "chat.completion.chunk"}:
            return "chat"
        case {"candidates": [{"content": _} | {"finishReason": _}, *_]} | {"usageMetadata": {}}:
            return "gemini"
    return None


def _is_llm_error(value: Any) -> bool:
    """Whether a payload is an LLM API's error, with nothing before it to say which API."""
    match value:
        case {"type": "error", "error": {"message": _}} | {"type": "error", "sequence_number": _}:
            return True
        case {"error": {"message": _}}:
            return len(value) == 1
    return False


def _first(*counts: Any) -> int | None:
    for count in counts:
        if type(count) is int:
            return count
    return None


def _counts(details: Object) -> Object:
    kept = [item for item in details.items() if type(item[1]) is int and len(item[0]) <= 64]
    return dict(kept[:_MAX_DETAILS])


class Watcher:
    def __init__(
        self,
        protocol: str | None,
        max_frame_bytes: int | None,
        max_line_bytes: int | None,
        clock: Callable[[], float],
    ) -> None:
        self.stats = Stats()
        self.assembler = Assembler(max_frame_bytes, max_line_bytes)
        self.finish_reason: str | None = None  # "stop", "length" or "content_filter".
        self.input_details: Object = {}
        self.output_details: Object = {}
        self._clock = clock
        self._started = self._last_chunk = clock()
        self._decoder = ANY
        self._see: Callable[[Any, bytes], str | None] = self._see_unknown
        if protocol:
            self._follow(protocol)

    def feed(self, chunk: bytes) -> list[Frame]:
        """Count a chunk and return its frames. Once the assembler is closed there are none."""
        stats = self.stats
        if not chunk:
            return []
        now = self._clock()
        if not stats.bytes:
            stats.time_to_first_byte = now - self._started
        elif now - self._last_chunk > stats.longest_gap:
            stats.longest_gap = now - self._last_chunk
        self._last_chunk = now
        stats.bytes += len(chunk)
        if stats.disposition is not None:
            return []
        try:
            frames = self.assembler.feed(chunk)
        except SizeLimitError:
            frames = []
        if self.assembler.disposition is not None:
            self.cancel()
        return frames

    def finish(self) -> list[Frame]:
        return [] if self.stats.disposition else self._end(self.assembler.finish())

    def cancel(self) -> None:
        """Stop. Leaving between frames after the terminal is how most good streams end."""
        assembler = self.assembler
        if self.stats.saw_terminal and not assembler.disposition and not assembler.buffered_bytes:
            self._end(assembler.finish())
        else:
            self._end(assembler.cancel())

    def _end(self, ending: Ending) -> list[Frame]:
        self.stats.disposition = ending.disposition
        self.stats.discarded_bytes = ending.discarded_bytes
        self.stats.stopped_watching = ending.disposition is Disposition.SIZE_LIMIT
        return ending.frames

    def read(self, frame: Frame) -> Any:
        """Return a frame's payload as its protocol's struct, `DONE`, or None if it has none.

        Raises `NotJSONError` or `WrongShapeError`, having counted the frame.
        """
        stats = self.stats
        stats.frames += 1
        data = frame.data
        if data is None:
            return None
        if not stats.events:
            stats.time_to_first_event = self._last_chunk - self._started
        stats.events += 1
        kind = frame.event
        try:
            payload = loads(data, self._decoder)
            stats.json_events += 1
            named = self._see(payload, data)
            if not kind:
                kind = named
            elif kind == "error" and stats.protocol:
                self.see_error()
            return payload
        except (NotJSONError, ValidationError):
            return self._read_odd(data, kind)
        finally:
            stats.last_event_type = kind = kind or "message"
            if kind in stats.event_types:
                stats.event_types[kind] += 1
            else:
                self._count_new_type(kind)

    def _read_odd(self, data: bytes, kind: str | None) -> Any:
        word = data.strip()
        if not word:
            return None
        if word == b"[DONE]":
            self.stats.saw_done = True
            if self.stats.protocol == "chat":
                self.see_terminal()
            return DONE
        if kind == "error" and self.stats.protocol:
            self.see_error()
        try:
            value = loads(data, ANY)
        except ValidationError:  # A number that no float holds.
            raise NotJSONError from None
        self.stats.json_events += 1
        if self.stats.protocol and _is_llm_error(value):
            self.see_error()
        raise WrongShapeError(value)

    def _count_new_type(self, kind: str) -> None:
        stats = self.stats
        stats.last_event_type = kind = kind[:MAX_TYPE_LENGTH]
        if kind in stats.event_types or len(stats.event_types) < MAX_TYPES:
            stats.event_types[kind] = stats.event_types.get(kind, 0) + 1
        else:
            stats.event_types_truncated = True

    def verdict(self) -> Reason | None:
        """How the response ended by its own account, or None if it has not."""
        if self.stats.saw_error:
            return Reason.UPSTREAM_ERROR
        if self.stats.saw_terminal:
            return Reason.COMPLETED if self.stats.saw_completion else Reason.INCOMPLETE
        return None

    def see_clean_end(self) -> None:
        """The body ended between frames. After a finish reason, some Chat streams end so."""
        if self.stats.protocol == "chat" and self.finish_reason:
            self.see_terminal()

    def see_terminal(self) -> None:
        stats = self.stats
        if not stats.saw_terminal:
            stats.saw_terminal = True
            stats.saw_completion = not stats.saw_error and self.finish_reason in (None, "stop")
            stats.time_to_terminal = self._last_chunk - self._started

    def see_error(self) -> None:
        self.stats.saw_error = True
        self.stats.saw_completion = False
        self.see_terminal()

    # One method a protocol. Each returns the event type that the payload gives itself.

    def _follow(self, protocol: str) -> None:
        self.stats.protocol = protocol
        self._decoder = _DECODERS[protocol]
        self._see = getattr(self, f"see_{protocol}")

    def _see_unknown(self, value: Any, data: bytes) -> str | None:
        if protocol := _recognise(value):
            self._follow(protocol)
            try:
                return self._see(loads(data, self._decoder), data)
            except ValidationError:
                return None
        if _is_llm_error(value):
            self.see_error()
        return None

    def see_chat(self, chunk: Chunk, data: bytes) -> None:
        stats = self.stats
        if not (stats.response_id and stats.model):
            self._see_identity(chunk.id, chunk.model)
        for choice in chunk.choices or ():
            if not stats.saw_output and (delta := choice.delta or choice.message):
                thought = delta.reasoning_content or delta.reasoning or delta.reasoning_details
                call = delta.tool_calls or delta.function_call
                stats.saw_output = bool(delta.content or delta.refusal or thought or call)
            if choice.finish_reason and not choice.index:
                self._see_finish_reason(choice.finish_reason)
            if choice.error:
                self.see_error()
        if chunk.usage:
            self._see_usage(chunk.usage)
        elif self.finish_reason or not chunk.choices:
            self._see_vendor_fields(data)
        if chunk.error:
            self.see_error()

    def _see_vendor_fields(self, data: bytes) -> None:
        """Look closer at a chunk near the end, for usage or an error where only a vendor has it."""
        try:
            chunk = loads(data, ANY)
            if "error" in (chunk.get("object"), chunk.get("type")):
                self.see_error()
            for holder in (*chunk.values(), *(chunk.get("choices") or ())):
                match holder:
                    case {"usage": {"prompt_tokens": int()} as usage}:
                        self._see_usage(convert(usage, Usage))
        except ValueError:
            pass  # An unknown field is never an error.

    def see_responses(self, event: Event, data: bytes) -> str | None:
        kind = event.type
        if event.delta:
            self.stats.saw_output = True
        elif response := event.response:
            self._see_identity(response.id, response.model)
            if response.usage:
                self._see_usage(response.usage)
            if kind in TERMINALS:
                self.stats.saw_output |= bool(response.output)
                ends = {kind.removeprefix("response."), response.status}
                if response.error or ends & {"failed", "cancelled"}:
                    self.see_error()
                elif "incomplete" in ends:
                    why = response.incomplete_details and response.incomplete_details.reason
                    self._see_finish_reason("content_filter" if why in _FILTER else "length")
                self.see_terminal()
        elif kind in ("error", "response.error", "response.failed") or (event.error and not kind):
            self.see_error()
        elif kind == "response.output_item.done":
            self.stats.saw_output = True
        return kind

    def see_anthropic(self, event: AnthropicEvent, data: bytes) -> str | None:
        if event.type == "content_block_delta":
            self.stats.saw_output = True
        elif event.type == "message_stop":
            self.see_terminal()
        elif event.type == "error":
            self.see_error()
        elif event.message:
            self._see_identity(event.message.id, event.message.model)
        elif event.delta and event.delta.stop_reason:
            self._see_finish_reason(event.delta.stop_reason)
        if usage := (event.message or event).usage:
            self._see_usage(usage)
        return event.type

    def see_gemini(self, chunk: GeminiChunk, data: bytes) -> None:
        self._see_identity(chunk.response_id, chunk.model_version)
        if usage := chunk.usage_metadata:
            self._see_usage(
                Usage(
                    input_tokens=usage.prompt_token_count,
                    output_tokens=usage.candidates_token_count,
                    total_tokens=usage.total_token_count,
                    cached_tokens=usage.cached_content_token_count,
                    reasoning_tokens=usage.thoughts_token_count,
                )
            )
        if chunk.error:
            self.see_error()
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            self._see_finish_reason("content_filter")
        for candidate in chunk.candidates or ():
            self.stats.saw_output |= bool(candidate.content and candidate.content.parts)
            if candidate.finish_reason:
                self._see_finish_reason(candidate.finish_reason)
        if self.finish_reason:
            self.see_terminal()

    def _see_identity(self, id: str | None, model: str | None) -> None:
        stats = self.stats
        stats.response_id = stats.response_id or (id or "")[:MAX_NAME_LENGTH] or None
        stats.model = stats.model or (model or "")[:MAX_NAME_LENGTH] or None

    def _see_finish_reason(self, reason: str) -> None:
        """Of several, one that says the answer was cut outranks one that says it was not."""
        reason = reason.lower()
        if reason in _FAILED:
            self.see_error()
        elif self.finish_reason in (None, "stop"):
            filtered = "content_filter" if reason in _FILTER else "stop"
            self.finish_reason = "length" if reason in _LENGTH else filtered

    def _see_usage(self, usage: Usage) -> None:
        """Later counts replace earlier ones; a count that is left out keeps its last value."""
        stats = self.stats
        if details := usage.prompt_tokens_details or usage.input_tokens_details:
            self.input_details = _counts(details)
        if details := usage.completion_tokens_details or usage.output_tokens_details:
            self.output_details = _counts(details)
        stats.input_tokens = _first(usage.prompt_tokens, usage.input_tokens, stats.input_tokens)
        stats.output_tokens = _first(
            usage.completion_tokens, usage.output_tokens, stats.output_tokens
        )
        stats.total_tokens = _first(usage.total_tokens, stats.total_tokens)
        stats.cached_tokens = _first(
            self.input_details.get("cached_tokens"),
            usage.cached_tokens,
            usage.prompt_cache_hit_tokens,
            usage.cache_read_input_tokens,
            stats.cached_tokens,
        )
        stats.cache_write_tokens = _first(
            self.input_details.get("cache_write_tokens"),
            usage.cache_creation_input_tokens,
            stats.cache_write_tokens,
        )
        stats.reasoning_tokens = _first(
            self.output_details.get("reasoning_tokens"),
            self.output_details.get("thinking_tokens"),
            usage.reasoning_tokens,
            stats.reasoning_tokens,
        )


_DECODERS: dict[str, Decoder[Any]] = {
    "chat": Decoder(Chunk),
    "responses": Decoder(Event),
    "anthropic": Decoder(AnthropicEvent),
    "gemini": Decoder(GeminiChunk),
}
