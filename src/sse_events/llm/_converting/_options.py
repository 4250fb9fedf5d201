"""What a request says about its response."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._protocol._calls import Tool


@dataclass(frozen=True, slots=True)
class ReplyOptions:
    """What the request says about its response. The defaults are those of a bare converter."""

    stream: bool = True
    include_usage: bool = True
    fallback_id: str = "0"
    created: int = 0
    model: str = ""
    one_choice: bool = False  # Whether the upstream was asked for only one choice.
    json_output: bool = False  # Whether the answer's text was asked to be JSON.
    tools: Mapping[str, Tool] = field(default_factory=dict)  # By the name that a call gives.
    echo: Mapping[str, Any] = field(default_factory=dict)  # What a response repeats.
