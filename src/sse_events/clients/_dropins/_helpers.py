"""Speeds up the `.stream()` helpers, which keep a snapshot and add events of their own.

As with the models, no rule of an SDK's is repeated. A step is skipped once it was seen to be plain.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from importlib import import_module
from typing import Any

from ._builders import describe, learn_fields
from ._patch import Patch, method_of, without_patch
from ._shortcuts import is_own

_MODULES = {
    "openai": ("chat._completions", "responses._responses"),
    "anthropic": ("_messages", "_beta_messages"),
}
_MAX_SIGNATURES = 256
_LAST_STEP = "_sse_events_last_step"  # Set on a helper's state.


def helper_patches(sdk: str) -> list[Patch]:
    patches = []
    for name in _MODULES.get(sdk, ()):
        with suppress(ImportError, AttributeError):
            module = import_module(f"{sdk}.lib.streaming.{name}")
            if is_own(own := without_patch(module.build), sdk):
                patches.append(Patch(module, "build", _quicker_build(own), same_results=True))
            state = module.ChatCompletionStreamState
            accumulate = _quicker_accumulate(method_of(state, "_accumulate_chunk", "chunk"))
            patches.append(Patch(state, "_accumulate_chunk", accumulate, same_results=True))
    return patches


def _quicker_build(own: Callable[..., Any]) -> Callable[..., Any]:
    """A helper's `build` walks the annotations of values that the SDK has only just made."""
    builders: dict[tuple[Any, ...], Any] = {}

    def build(kind: Any, /, *args: Any, **fields: Any) -> Any:
        signature = (kind, len(args), *fields, *map(type, fields.values()))
        builder = builders.get(signature)
        if builder and (event := builder(fields)) is not None:
            return event
        event = own(kind, *args, **fields)
        if signature not in builders and len(builders) < _MAX_SIGNATURES:
            builders[signature] = None
            with suppress(Exception):
                builders[signature] = learn_fields(fields, kind, event)
        return event

    return build


def _quicker_accumulate(own: Callable[..., Any]) -> Callable[..., Any]:
    """To add a token, openai's Chat helper dumps the whole message and validates it again.

    If a chunk did no more than add its text, so will each that repeats it but for the text.
    """

    def accumulate(self: Any, chunk: Any) -> Any:
        outline = _all_but_text(self, chunk)
        last, snapshot, is_plain = vars(self).pop(_LAST_STEP, (None, None, None))
        if outline is not None and outline == last and is_plain is not False:
            [choice] = chunk.choices
            kept = snapshot.choices[choice.index]
            message = copy(kept.message)
            vars(message)["content"] += choice.delta.content
            if is_plain:
                vars(kept)["message"] = message
            else:
                before, snapshot = snapshot, own(self, chunk)
                is_plain = snapshot is before and describe(kept.message) == describe(message)
        else:
            snapshot = own(self, chunk)
            is_plain = None if outline and outline != last and _is_flat(snapshot, chunk) else False
        vars(self)[_LAST_STEP] = outline, snapshot, is_plain
        return snapshot

    return accumulate


def _is_flat(snapshot: Any, chunk: Any) -> bool:
    """Whether the chunk's message is unfinished, and has text and nothing that a copy shares."""
    with suppress(Exception):
        kept = snapshot.choices[chunk.choices[0].index]
        values = [*vars(kept.message).values(), *kept.message.__pydantic_extra__.values()]
        has_text = type(kept.message.content) is str and not kept.finish_reason
        return has_text and {*map(type, values)} <= {str, type(None)}
    return False


def _all_but_text(state: Any, chunk: Any) -> object:
    """None unless the chunk has one choice, with text that is not being parsed and no logprobs."""
    with suppress(Exception):
        [choice] = chunk.choices
        delta = choice.delta
        is_parsed = isinstance(state._rich_response_format, type)
        if type(delta.content) is str and choice.logprobs is None and not is_parsed:
            return (
                {**vars(chunk), "choices": None, "obfuscation": None},
                {**vars(choice), "delta": None},
                {**vars(delta), "content": None, **delta.__pydantic_extra__},
                {*delta.__pydantic_fields_set__},
            )
    return None
