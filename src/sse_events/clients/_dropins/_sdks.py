"""Speeds up every client of an SDK that is generated as openai's is."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any
from weakref import ref

from ._body_reader import pieces_of, reader_under
from ._helpers import helper_patches
from ._models import with_builders
from ._parser import Parser
from ._patch import Patch, method_of, require_attributes, without_patch
from ._sdk_parsers import SdkParser, json_method, json_reader
from ._shortcuts import is_own, loop, with_shortcut
from ._stencils import stencil_for

MODEL_HOOK = "_process_response_data"
_PARSER = "_sse_events_parser"  # Set on a decoder, for its stream's shortcut.
# What a shortcut skips, in any SDK that has it: methods of a stream, and functions of its module.
_STREAM_METHODS = ("__stream__", "_stream_events", "_iter_events", "_read_events")
_STREAM_FUNCTIONS = ("iter_response_bytes", "async_iter_response_bytes")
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
            parser = vars(self)[_PARSER] = SdkParser(event_class)
            return read(parser, iterator)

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
        with suppress(AttributeError):
            patches += [_stream_patch(host, kind) for kind in (host.Stream, host.AsyncStream)]
    return patches + helper_patches(sdk)


def _stream_patch(host: Any, stream_class: Any) -> Patch:
    own = method_of(stream_class, "__stream__")

    def method(self: Any) -> Any:
        if type(self) is stream_class and reader_under(self.response):
            # A generator that held its stream would keep a dropped one open, until a collection.
            return with_shortcut(own(self), partial(_models_of, host, ref(self)))
        return own(self)

    return Patch(stream_class, "__stream__", method)


def _models_of(host: Any, stream_ref: Callable[[], Any]) -> "loop.Models | None":
    """A shortcut to the models of a stream that has given its first, if it may skip every layer."""
    stream = stream_ref()
    with suppress(AttributeError, KeyError):
        client, decoder = stream._client, stream._decoder
        process = getattr(client, MODEL_HOOK)
        layers = [process, decoder.iter_bytes, decoder.aiter_bytes, host.ServerSentEvent.json]
        layers += [getattr(stream, name) for name in _STREAM_METHODS if hasattr(stream, name)]
        layers += [getattr(host, name) for name in _STREAM_FUNCTIONS if hasattr(host, name)]
        package = host.__name__.partition(".")[0]
        if (
            all(is_own(layer, package) for layer in layers)
            and not client._strict_response_validation
            and (pieces := pieces_of(stream.response))
        ):
            parser = vars(decoder).pop(_PARSER)
            return loop.Models(
                pieces, parser, json_reader(), process.shapes, stream._cast_to, stencil_for
            )
    return None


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
