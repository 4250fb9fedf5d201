"""Speeds up every client of an SDK that is generated as openai's is."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from ._models import with_builders
from ._parser import Parser
from ._patch import Patch, method_of, require_attributes, without_patch
from ._sdk_parsers import SdkParser, json_method

MODEL_HOOK = "_process_response_data"
_SAMPLE = b': k\nevent: e\nid: 1\nretry: 5\ndata: [1,\ndata:2]\n\ndata: "[DONE]"\n\n'
_SAMPLE_EVENTS = [("e", "1", 5, "[1,\n2]", [1, 2]), (None, "1", None, '"[DONE]"', "[DONE]")]


def sdk_patches(sdk: str) -> list[Patch]:
    host = import_module(f"{sdk}._streaming")
    stock, event_class = host.SSEDecoder, host.ServerSentEvent
    raw = ["_raw"] if hasattr(event_class, "raw") else []
    require_attributes(event_class(), "_event", "_data", "_id", "_retry", *raw)
    _require_usual_events(stock, event_class)

    def patch(name: str, read: Any) -> Patch:
        own = method_of(stock, name, "iterator")

        def method(self: Any, iterator: Any) -> Any:
            if type(self) is not stock:  # A subclass may have a `decode` of its own.
                return own(self, iterator)
            return read(SdkParser(event_class), iterator)

        return Patch(stock, name, method)

    patches = [
        patch("iter_bytes", Parser.read),
        patch("aiter_bytes", Parser.aread),
        Patch(event_class, "json", json_method(), same_results=True),
    ]
    if is_mapping := without_patch(vars(host).get("is_mapping")):
        # The SDK asks this of every payload, by way of `typing`, which is as slow as parsing it.
        def quicker(value: object) -> Any:
            return type(value) is dict or is_mapping(value)

        patches.append(Patch(host, "is_mapping", quicker, same_results=True))
    if process := model_hook(sdk):
        patches.append(Patch(_base_client(sdk), MODEL_HOOK, process, same_results=True))
    return patches


def _require_usual_events(decoder_class: type, event_class: type) -> None:
    """Raises if the SDK's authors have changed what the generated decoder does."""
    theirs = method_of(decoder_class, "iter_bytes", "iterator")(decoder_class(), iter([_SAMPLE]))
    own_json = method_of(event_class, "json")
    if [(e.event, e.id, e.retry, e.data, own_json(e)) for e in theirs] != _SAMPLE_EVENTS:
        raise AttributeError(f"{decoder_class.__name__} gives other events than expected")


def _base_client(sdk: str) -> type:
    base: type = import_module(f"{sdk}._base_client").BaseClient
    return base


def model_hook(sdk: str, kind: type | None = None) -> Any:
    """A faster hook, or None if someone has replaced the SDK's and must see every payload."""
    with suppress(ImportError, AttributeError):
        base = _base_client(sdk)
        own = method_of(base, MODEL_HOOK, "data", "cast_to", "response")
        if without_patch(getattr(kind or base, MODEL_HOOK)) is own:
            return _shared_hook(own)
    return None


_shared_hook = cache(with_builders)  # One for each SDK, so that a shape is learnt once.
