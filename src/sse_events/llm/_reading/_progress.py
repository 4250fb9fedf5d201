"""What an LLM stream's payloads say about the response: identity, usage, and how it ended.

Every relay keeps one account, so the stats and the verdict are the same whichever carries it.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.json import Decoder

from .._protocol._anthropic import AnthropicEvent
from .._protocol._chat import Chunk
from .._protocol._common import Object, Usage
from .._protocol._gemini import GeminiChunk
from .._protocol._json import ANY, loads
from .._protocol._responses import Event, Response
from ._outcome import Reason
from ._stats import MAX_NAME_BYTES, Stats, clip

# Finish reasons of any protocol, in lower case. One that is in none of these is a plain stop.
_LENGTH = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_FILTER = {
    *("content_filter", "sensitive", "safety", "recitation", "prohibited_content", "blocklist"),
    *("spii", "image_safety"),
}
_FAILED = {
    *("error", "abort", "network_error", "insufficient_system_resource"),
    *("malformed_function_call", "function_call_filter"),
}
TERMINALS = {
    f"response.{end}" for end in ("completed", "incomplete", "failed", "cancelled", "done")
}
_MAX_DETAILS = 32
_DETAIL_NAME = re.compile(r"\w{1,64}", re.ASCII)
_MAX_ID_BYTES = 1024  # Proxies pack state into ids, and every Chat chunk repeats one.


def recognise(value: Any) -> str | None:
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


def is_llm_error(value: Any) -> bool:
    """Whether a payload is an LLM API's error, with nothing before it to say which API."""
    match value:
        case {"type": "error", "error": {"message": _}} | {"type": "error", "sequence_number": _}:
            return True
        case {"error": {"message": _}}:
            return len(value) == 1
    return False


def _is_error(error: Any) -> bool:
    """Servers that cannot leave a struct out send an error with every field empty."""
    return any(error.values()) if isinstance(error, dict) else bool(error)


def _first(*counts: Any) -> int | None:
    """The first that can be a count. JSON's numbers have no bound, and stats do."""
    for count in counts:
        if count is not None and type(count) in (int, float) and 0 <= count < 2**53:
            return int(count)
    return None


def _counts(details: Object) -> Object:
    kept = [
        (name, count)
        for name, value in details.items()
        if (count := _first(value)) is not None and _DETAIL_NAME.fullmatch(name)
    ]
    return dict(kept[:_MAX_DETAILS])


class Progress:
    def __init__(self) -> None:
        self.stats = Stats()
        self.response_id = ""  # For the client. The stats keep less of it.
        self.elapsed = 0.0  # When the last chunk came.
        self.finish_reason: str | None = None  # "stop", "length" or "content_filter".
        self.input_details: Object = {}
        self.output_details: Object = {}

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
            stats.time_to_terminal = self.elapsed

    def see_error(self) -> None:
        self.stats.saw_error = True
        self.stats.saw_completion = False
        self.see_terminal()

    def see_wrong_shape(self, value: Any) -> str | None:
        """An event has its type, an error or a terminal too, beside a field that cannot be read."""
        protocol = self.stats.protocol
        kind = value.get("type") if isinstance(value, dict) else None
        kind = kind if isinstance(kind, str) and protocol in ("responses", "anthropic") else None
        if is_llm_error(value):
            self.see_error()
        elif kind in TERMINALS and protocol == "responses":
            self.see_responses(Event(kind, response=Response()), b"")
        return kind

    # One method a protocol. Each returns the event type that the payload gives itself.

    def see_unknown(self, value: Any, data: bytes) -> None:
        if is_llm_error(value):
            self.see_error()

    def see_chat(self, chunk: Chunk, data: bytes) -> None:
        stats = self.stats
        if not (stats.response_id and stats.model):
            self._see_identity(chunk.id, chunk.model)
        for choice in chunk.choices or ():
            if not stats.saw_output and (delta := choice.delta or choice.message):
                thought = delta.thought() or delta.reasoning_details
                call = delta.tool_calls or delta.function_call
                stats.saw_output = bool(delta.content or delta.refusal or thought or call)
            if choice.finish_reason and not choice.index:
                self._see_finish_reason(choice.finish_reason)
            if choice.error and _is_error(choice.error):
                self.see_error()
        if chunk.usage:
            self._see_usage(chunk.usage)
        elif self.finish_reason or not chunk.choices:
            self._see_vendor_fields(data)
        if chunk.error and (_is_error(chunk.error) or not (chunk.choices or chunk.usage)):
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
        elif (response := event.response) and kind != "error":
            self._see_identity(response.id, response.model)
            if response.usage:
                self._see_usage(response.usage)
            if kind in TERMINALS:
                self.stats.saw_output |= bool(response.output)
                ends = {kind.removeprefix("response."), response.status}
                if _is_error(response.error) or ends & {"failed", "cancelled"}:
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
        if id and not stats.response_id:
            self.response_id = clip(id, _MAX_ID_BYTES)
            stats.response_id = clip(id, MAX_NAME_BYTES)
        if model and not stats.model:
            stats.model = clip(model, MAX_NAME_BYTES)

    def _see_finish_reason(self, reason: str) -> None:
        """Of several, one that says the answer was cut outranks one that says it was not."""
        reason = reason.partition(":")[0].lower()  # As in "content_filter: RECITATION".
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


class Protocol(NamedTuple):
    decoder: Decoder[Any]
    see: Callable[[Progress, Any, bytes], str | None]


PROTOCOLS: dict[str | None, Protocol] = {
    None: Protocol(ANY, Progress.see_unknown),
    "chat": Protocol(Decoder(Chunk), Progress.see_chat),
    "responses": Protocol(Decoder(Event), Progress.see_responses),
    "anthropic": Protocol(Decoder(AnthropicEvent), Progress.see_anthropic),
    "gemini": Protocol(Decoder(GeminiChunk), Progress.see_gemini),
}
