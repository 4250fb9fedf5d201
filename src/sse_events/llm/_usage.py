"""The one owner of usage. In answers, stats, logs and converted streams it means the same:

- The input includes the tokens that were read from a cache or written to one.
- The output includes reasoning.
- A count that the server has not given is None.
"""

import re
from contextlib import suppress
from typing import Any, Protocol

from msgspec import Struct

from ._json._codec import ANY, MEMBERS, loads, present
from ._json._wire import Object, TokenCounts

_NUMBERS = int, float  # Not `bool`.
_MAX_COUNT = 2**53  # JSON's numbers have no bound, and stats do.
_MAX_DETAILS = 32
_is_detail_name = re.compile(r"\w{1,64}", re.ASCII).fullmatch


class Counts(Protocol):
    """Where a meter reports its counts. They are the fields of `Usage`."""

    input_tokens: int | None
    output_tokens: int | None
    total_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


class Totals(Struct):
    """Usage, in no protocol's names."""

    input: int
    output: int
    total: int
    input_details: Object
    output_details: Object


def _count(*values: Any) -> int | None:
    """The first of the values that can be a count."""
    for value in values:
        if value is not None and type(value) in _NUMBERS and 0 <= value < _MAX_COUNT:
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


def google_counts(
    input: int | None,
    tool_use: int | None,
    cached: int | None,
    output: int | None,
    thoughts: int | None,
    total: int | None,
) -> TokenCounts:
    """Google's APIs count thoughts, and the results of their own tools, apart."""
    return TokenCounts(
        input_tokens=(input or 0) + tool_use if tool_use else input,
        output_tokens=(output or 0) + thoughts if thoughts else output,
        total_tokens=total,
        cached_tokens=cached,
        reasoning_tokens=thoughts,
    )


class Meter:
    """Later counts replace earlier ones, and a count that is left out keeps its last value."""

    def __init__(self, report: Counts) -> None:
        self.has_counts = False
        self._report = report
        self._last: TokenCounts | None = None
        # As the server counts them.
        self._input: int | None = None
        self._output: int | None = None
        self._total: int | None = None
        self._cached: int | None = None
        self._written: int | None = None
        self._reasoning: int | None = None
        self._is_net = False  # That input leaves out the cache.
        self._sums = 0, 0, 0  # The input, output and total, as we count them.
        self._input_details: Object = {}
        self._output_details: Object = {}
        # The JSON of the first usage and of the last, each with its path there, if they are kept.
        self._sources: list[tuple[bytes, tuple[str, ...]]] | None = None

    def keep_raw(self) -> None:
        """A relay does not ask for this, since the payload with the usage may be large."""
        self._sources = []

    def see(self, usage: TokenCounts, source: bytes, *path: str, is_net: bool = False) -> None:
        """`source` is the JSON that has the usage, at the keys of `path`.

        `is_net` is for a protocol whose input leaves out the cache, and which gives no total.
        """
        if self._sources is not None:
            self._sources[1:] = [(source, path)]
        if usage == self._last:
            return
        self._last = usage
        self._see_input(usage, is_net)
        self._see_output(usage)
        input, output = self._input, self._output
        total = self._total = _count(usage.total_tokens or None, self._total, usage.total_tokens)
        cache, reasoning = (self._cached or 0) + (self._written or 0), self._reasoning or 0
        # A server that counts reasoning or the cache apart still has it in its total.
        apart = (total or 0) - (input or 0) - (output or 0)
        if cache and (self._is_net or apart == cache != reasoning):
            input = (input or 0) + cache
        elif usage.completion_tokens and input and self._reasoning is None:
            reasoning = max(apart, 0)  # Gemini's Chat endpoint has its thoughts nowhere else.
        if output is not None and (apart == reasoning or (total is None and reasoning > output)):
            output += reasoning
        if is_net or total == 0:
            total = None if input is None or output is None else input + output
        self.has_counts = input is not None or output is not None
        known = input or 0, output or 0
        self._sums = *known, sum(known) if total is None else total
        report = self._report
        report.input_tokens, report.output_tokens, report.total_tokens = input, output, total
        report.cached_tokens, report.cache_write_tokens = self._cached, self._written
        report.reasoning_tokens = self._reasoning

    def raw(self) -> Object | None:
        """The server's own usage object, after `keep_raw`. The last adds to the first."""
        merged: Object = {}
        for source, path in self._sources or ():
            with suppress(ValueError):  # A number that no float holds.
                fields = loads(_member(source, path), ANY)
                merged = fields | merged | present(**fields)
        return merged or None

    def totals(self) -> Totals | None:
        """The usage for a client, or None if the upstream gave none."""
        if not self.has_counts:
            return None
        cache = present(cached_tokens=self._cached, cache_write_tokens=self._written)
        reasoning = present(reasoning_tokens=self._reasoning)
        inputs, outputs = _counts(self._input_details), _counts(self._output_details)
        return Totals(*self._sums, inputs | cache, outputs | reasoning)

    def _see_input(self, usage: TokenCounts, is_net: bool) -> None:
        if details := usage.prompt_tokens_details or usage.input_tokens_details:
            self._input_details = details
        details = self._input_details
        input = _count(usage.prompt_tokens, usage.input_tokens)
        cached = _count(
            details.get("cached_tokens"),
            usage.cached_tokens,
            usage.prompt_cache_hit_tokens,
            usage.cache_read_input_tokens,
        )
        written = _count(
            details.get("cache_write_tokens"),
            details.get("created_cache_tokens"),
            usage.cache_creation_input_tokens,
        )
        # No request has an input of nothing. Some servers write zeros for what they gave earlier.
        if not (input or cached or written) and (self._input or self._cached or self._written):
            return
        if input is not None:  # A proxy may add Chat's count, which has the cache in it.
            self._input, self._is_net = input, is_net and usage.prompt_tokens is None
        self._cached = self._cached if cached is None else cached
        self._written = self._written if written is None else written

    def _see_output(self, usage: TokenCounts) -> None:
        if details := usage.completion_tokens_details or usage.output_tokens_details:
            self._output_details = details
        details = self._output_details
        output = _count(usage.completion_tokens, usage.output_tokens)
        # As with the input, a later 0 stands for no count.
        self._output = output or (output if self._output is None else self._output)
        self._reasoning = _count(
            details.get("reasoning_tokens"),
            details.get("thinking_tokens"),
            usage.reasoning_tokens,
            self._reasoning,
        )
