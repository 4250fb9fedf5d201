"""Repairs to the fields that servers refuse. `_conversation` repairs the history."""

import re

from .._json._wire import Object

# A request does not say which server will read it, so the model's name is the only hint.
is_hosted_by_openai = re.compile(r"(openai/|ft:)?(gpt-\d|o\d\b|codex-)").match
# These want `max_completion_tokens`, which older servers silently ignore. GPT-3 and GPT-4 take
# either, and local servers often borrow their names.
refuses_max_tokens = re.compile(r"(openai/|ft:)?(gpt-(?![34])\d|o\d\b|codex-)").match


def object_schema(parameters: Object | None) -> Object:
    """A function's parameters, as a schema whose root says that they are an object."""
    if not parameters:
        return {"type": "object", "properties": {}}
    return parameters if parameters.get("type") else parameters | {"type": "object"}


def output_limit(tokens: int | None) -> int | None:
    """Clients of local servers write "no limit" as a negative one, which other servers refuse."""
    return None if tokens is None or tokens < 0 else tokens


def upstream_model(requested: str | None, overrides: Object) -> str:
    """The model's name as the upstream will get it."""
    model = overrides.get("model", requested)
    return model if isinstance(model, str) else ""
