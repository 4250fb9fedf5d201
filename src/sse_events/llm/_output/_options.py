"""What a request says about its response."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from msgspec import Raw, Struct


class Tool(NamedTuple):
    """A tool as the client knows it."""

    kind: str  # The type of its calls.
    name: str
    namespace: str | None = None


class ReplyOptions(Struct, frozen=True):
    """The defaults are those of a converter that was made without a request."""

    stream: bool = True
    include_usage: bool = True
    fallback_id: str = "0"
    created: int = 0
    model: str = ""
    one_choice: bool = False  # Whether the upstream was asked for only one choice.
    json_output: bool = False  # Whether the answer's text was asked to be JSON.
    tools: Mapping[str, Tool] = MappingProxyType({})  # By the name that a call gives.
    echo: Mapping[str, Raw] = MappingProxyType({})  # What a response repeats.
    max_output_tokens: int | None = None  # The limit that the upstream was sent.
    think_tags: bool = False  # Whether a `<think>` block that opens the text is reasoning.
    asks_tier: bool = False  # Whether the request named a `service_tier`.
