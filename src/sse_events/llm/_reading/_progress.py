"""How far a response has come: its id and model, its usage, and whether and how it ended.

Every transition is a method of `Progress`, which also reports it in the stats. So the verdict on a
stream is the same whichever relay carries it.
"""

import re
from contextlib import suppress

from msgspec import Struct

from .._ending._errors import ReportedError, is_name, read_error
from .._ending._finish_reasons import Finish, finish_of, name_of
from .._ending._outcome import Reason
from .._json._codec import ANY, MEMBERS, loads, present
from .._json._wire import Object, TokenCounts
from ._stats import MAX_NAME_BYTES, Stats, clip

_NUMBERS = int, float  # Not `bool`.
_MAX_COUNT = 2**53  # JSON's numbers have no bound, and stats do.
_MAX_DETAILS = 32
_is_detail_name = re.compile(r"\w{1,64}", re.ASCII).fullmatch
_MAX_ID_BYTES = 1024  # Proxies pack state into ids, and every Chat chunk repeats one.


class _Tokens(Struct):
    """The counts so far."""

    input: int | None = None
    output: int | None = None
    total: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None


class Totals(Struct):
    """Usage, in no protocol's names."""

    input: int
    output: int
    total: int
    input_details: Object
    output_details: Object


def _count(*values: float | None) -> int | None:
    """The first of the values that can be a count."""
    for value in values:
        if value is not None and 0 <= value < _MAX_COUNT:
            return int(value)
    return None


def _counts(details: Object) -> Object:
    kept = {}
    for name, value in details.items():
        if type(value) in _NUMBERS and 0 <= value < _MAX_COUNT and _is_detail_name(name):
            kept[name] = int(value)
            if len(kept) == _MAX_DETAILS:
                break
    return kept


def _member(data: bytes, path: tuple[str, ...]) -> bytes:
    for key in path:
        data = bytes(loads(data, MEMBERS)[key])
    return data


class Progress:
    """Anyone may read its attributes, and only its methods set them. The exception is `elapsed`."""

    __slots__ = (
        "_ends_with_done", "_has_content", "_input_details", "_output_details", "_stats",
        "_tokens", "_usage", "_usage_sources", "elapsed", "error", "failed", "finish_reason",
        "has_output", "model", "needs_terminal", "one_choice", "protocol", "response_id",
        "saw_done", "verdict",
    )  # fmt: skip

    def __init__(self, stats: Stats) -> None:
        self.elapsed = 0.0  # When the last chunk came. Whoever reads the clock sets it.
        self.protocol: str | None = None
        self.needs_terminal = False  # The stream is an LLM's, so it is cut unless it has one.
        self.response_id = ""  # For the client. The stats keep less of it.
        self.model = ""
        self.one_choice = False  # The request asked for one, so every choice is that one.
        self.has_output = False
        self.finish_reason: str | None = None  # "stop", "length" or "content_filter".
        self.failed = False  # The upstream reported an error.
        self.error: ReportedError | None = None  # What it said of that error.
        self.verdict: Reason | None = None  # How the upstream says that it ended, once it has.
        self.saw_done = False
        self._stats = stats
        self._ends_with_done = False
        self._has_content = False
        self._usage: TokenCounts | None = None  # The last that was seen.
        # The JSON of the first usage and of the last, each with its path there, if they are kept.
        self._usage_sources: list[tuple[bytes, tuple[str, ...]]] | None = None
        self._tokens = _Tokens()
        self._input_details: Object = {}
        self._output_details: Object = {}

    def expect_one_choice(self) -> None:
        self.one_choice = True

    def keep_raw_usage(self) -> None:
        """A relay does not ask for this, since the payload with the usage may be large."""
        self._usage_sources = []

    def see_protocol(self, protocol: str | None, ends_with_done: bool) -> None:
        self._ends_with_done = ends_with_done
        self.protocol = self._stats.protocol = protocol
        self.needs_terminal = True
        self._has_content = False  # What came before was not of this protocol.

    def see_identity(self, id: str | None, model: str | None) -> None:
        """The first id and the first model stay."""
        if id and not self.response_id:
            self.response_id = clip(id, _MAX_ID_BYTES)
            self._stats.response_id = clip(id, MAX_NAME_BYTES)
        if model and not self.model:
            self.model = self._stats.model = clip(model, MAX_NAME_BYTES)

    def see_new_model(self, model: str | None) -> None:
        """The upstream says that another model took the response over."""
        if model:
            self.model = self._stats.model = clip(model, MAX_NAME_BYTES)

    def see_content(self) -> None:
        """Part of a response came, so a later [DONE] does not end an empty stream."""
        self._has_content = True

    def see_output(self) -> None:
        self.has_output = self._stats.saw_output = True

    def see_skipped(self, count: int = 1) -> None:
        """A converter met something that its client's protocol cannot carry."""
        self._stats.skipped += count

    def see_finish_reason(self, reason: str, unknown: Finish = "stop") -> None:
        """Of several, one that says the answer was cut outranks one that says it was not."""
        finish = finish_of(reason, unknown)
        if finish == "error":
            if not self.failed and is_name(name := name_of(reason)):
                self._stats.error_code = name  # Unless the report has a code of its own.
            self.see_error()
        elif finish and self.finish_reason in (None, "stop"):
            self.finish_reason = finish
            if finish != "stop" and self.verdict is Reason.COMPLETED:
                self.verdict = Reason.INCOMPLETE
                self.see_failure()

    def record_if_abnormal(self, reason: object) -> None:
        """Record a second reason, given beside the finish reason, only if it is a bad ending."""
        if isinstance(reason, str) and finish_of(reason, "stop") != "stop":
            self.see_finish_reason(reason)

    def see_done(self) -> None:
        """`[DONE]` ends a stream that has had some content. With none, the answer is missing."""
        self.saw_done = self._stats.saw_done = True
        if not self._has_content:
            self.needs_terminal = True
        elif self._ends_with_done:
            self.see_terminal()

    def see_clean_end(self) -> None:
        """The body ended between frames. Some servers send no [DONE] after a finish reason."""
        if self._ends_with_done and self.finish_reason:
            self.see_terminal()

    def see_terminal(self) -> None:
        if self.verdict is None:
            completed = self.finish_reason in (None, "stop")
            self.verdict = Reason.COMPLETED if completed else Reason.INCOMPLETE
            self._stats.saw_terminal = True
            self._stats.saw_completion = completed
            self._stats.time_to_terminal = self.elapsed

    def see_cut(self) -> None:
        """A converter found output that was cut, although the upstream did not say so."""
        self.see_finish_reason("length")

    def see_error(self) -> None:
        """The upstream reported an error. That is a terminal, and overrules an earlier one."""
        self.see_terminal()
        self.verdict = Reason.UPSTREAM_ERROR
        self.failed = self._stats.saw_error = True
        self.see_failure()

    def see_report(self, payload: bytes) -> ReportedError:
        """Keep what this payload says of the error, unless an earlier one said it."""
        if self.error is None:
            self.error = read_error(payload)
            self._stats.error_code = self.error.name or self._stats.error_code
        return self.error

    def see_failure(self) -> None:
        """The response failed, whatever its terminal said."""
        self._stats.saw_completion = False

    def see_usage(self, usage: TokenCounts, source: bytes, *path: str) -> None:
        """Later counts replace earlier ones; a count that is left out keeps its last value.

        `source` is the JSON that has the usage, at the keys of `path`.
        """
        if self._usage_sources is not None:
            self._usage_sources[1:] = [(source, path)]
        if usage == self._usage:
            return
        self._usage = usage
        if details := usage.prompt_tokens_details or usage.input_tokens_details:
            self._input_details = _counts(details)
        if details := usage.completion_tokens_details or usage.output_tokens_details:
            self._output_details = _counts(details)
        stats, tokens = self._stats, self._tokens
        tokens.input = stats.input_tokens = _count(
            usage.prompt_tokens, usage.input_tokens, tokens.input
        )
        tokens.output = stats.output_tokens = _count(
            usage.completion_tokens, usage.output_tokens, tokens.output
        )
        tokens.total = stats.total_tokens = _count(usage.total_tokens, tokens.total)
        inputs, outputs = self._input_details, self._output_details
        tokens.cached = stats.cached_tokens = _count(
            inputs.get("cached_tokens"),
            usage.cached_tokens,
            usage.prompt_cache_hit_tokens,
            usage.cache_read_input_tokens,
            tokens.cached,
        )
        tokens.cache_write = stats.cache_write_tokens = _count(
            inputs.get("cache_write_tokens"),
            inputs.get("created_cache_tokens"),
            usage.cache_creation_input_tokens,
            tokens.cache_write,
        )
        tokens.reasoning = stats.reasoning_tokens = _count(
            outputs.get("reasoning_tokens"),
            outputs.get("thinking_tokens"),
            usage.reasoning_tokens,
            tokens.reasoning,
        )

    def raw_usage(self) -> Object | None:
        """The server's own usage object, after `keep_raw_usage`. The last adds to the first."""
        merged: Object = {}
        for source, path in self._usage_sources or ():
            with suppress(ValueError):  # A number that no float holds.
                fields = loads(_member(source, path), ANY)
                merged = fields | merged | present(**fields)
        return merged or None

    def totals(self) -> Totals | None:
        """The usage for a client, or None if the upstream gave none."""
        tokens = self._tokens
        if tokens.input is None and tokens.output is None:
            return None
        input, output = tokens.input or 0, tokens.output or 0
        cache = present(cached_tokens=tokens.cached, cache_write_tokens=tokens.cache_write)
        return Totals(
            input,
            output,
            input + output if tokens.total is None else tokens.total,
            self._input_details | cache,
            self._output_details | present(reasoning_tokens=tokens.reasoning),
        )
