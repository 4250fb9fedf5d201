"""The relays against llm-rosetta and against json.loads, on text deltas that come a frame a read.

Ours go from bytes to bytes. The peers are handed each payload ready cut, so framing is free.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .._backend import Assembler
from ._race import Contender, Race, Suite
from ._workloads import Event, chat_events, responses_events, tokens, write

if TYPE_CHECKING:
    from ..llm import Relay

DELTAS = 2000


def _event(type: str, **fields: Any) -> Event:
    return type, json.dumps({"type": type, **fields})


def _chunk(delta: object, finish_reason: str | None = None) -> Event:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return "message", json.dumps({"id": "c", "model": "m", "created": 1, "choices": [choice]})


def _chat(deltas: list[Event]) -> list[Event]:
    return [_chunk({"role": "assistant"}), *deltas, _chunk({}, "stop"), ("message", "[DONE]")]


def _responses(item: dict[str, Any], deltas: list[Event]) -> list[Event]:
    response = {"id": "r", "model": "m", "created_at": 1, "output": []}
    return [
        _event("response.created", response=response | {"status": "in_progress"}),
        _event("response.output_item.added", output_index=0, item=item),
        *deltas,
        _event("response.completed", response=response | {"status": "completed"}),
    ]


def _text_streams(count: int) -> tuple[list[Event], list[Event]]:
    deltas = responses_events(count)
    message = {"type": "message", "id": json.loads(deltas[0][1])["item_id"], "role": "assistant"}
    return _chat(chat_events(count)), _responses(message, deltas)


def _argument_streams(count: int) -> tuple[list[Event], list[Event]]:
    call = {"index": 0, "id": "call", "function": {"name": "write"}}
    fragments = ({"index": 0, "function": {"arguments": token}} for token in tokens(count))
    kind = "response.function_call_arguments.delta"
    return (
        _chat([_chunk({"tool_calls": [fragment]}) for fragment in (call, *fragments)]),
        _responses(
            {"type": "function_call", "call_id": "call", "name": "write"},
            [_event(kind, output_index=0, delta=token) for token in tokens(count)],
        ),
    )


def _deltas(output: list[bytes]) -> Iterator[str]:
    """The text or arguments in a stream of either protocol."""
    for frame in Assembler().feed(b"".join(output)):
        match json.loads(frame.data) if frame.data and frame.data != b"[DONE]" else None:
            case (
                {"delta": str(text)}
                | {"choices": [{"delta": {"content": str(text)}}]}
                | {"choices": [{"delta": {"tool_calls": [{"function": {"arguments": str(text)}}]}}]}
            ):
                yield text


def _ours(make: Callable[[], "Relay"]) -> Contender:
    def relay_all(chunks: Iterable[bytes]) -> Iterator[bytes]:
        relay = make()
        yield from map(relay.feed, chunks)
        yield relay.finish()
        if not relay.stats.saw_completion:
            raise ValueError("the relay did not see the stream complete")

    return relay_all


def _payloads(events: list[Event]) -> list[bytes]:
    return [text.encode() for _, text in events if text != "[DONE]"]


def _rosetta(events: list[Event], upstream: str, client: str) -> Contender:
    from llm_rosetta.pipeline import ConversionPipeline

    payloads = _payloads(events)

    def convert_all(chunks: Iterable[bytes]) -> Iterator[bytes]:
        pipeline = ConversionPipeline(f"openai_{client}", f"openai_{upstream}")
        prompt = [{"role": "user", "content": "Hello"}]
        pipeline.convert_request({"model": "m", "messages": prompt, "input": prompt})
        process = pipeline.create_stream_processor().process_chunk
        for payload in payloads:
            for event in process(json.loads(payload.decode())):
                yield f"data: {json.dumps(event)}\n\n".encode()

    return convert_all


def _conversions(
    label: str, streams: tuple[list[Event], list[Event]], count: int, against_peer: bool
) -> Iterator[Race]:
    from ..llm import ChatToResponses, ResponsesToChat

    text = "".join(tokens(count))
    directions = ("chat", "responses", ChatToResponses), ("responses", "chat", ResponsesToChat)
    for events, (upstream, client, converter) in zip(streams, directions, strict=True):
        contenders = {converter.__name__: _ours(converter)}
        if against_peer and find_spec("llm_rosetta"):
            contenders["llm-rosetta"] = _rosetta(events, upstream, client)
        yield Race(
            f"{upstream} to {client}{label}",
            write(events),
            len(events),
            contenders,
            lambda output: "".join(_deltas(output)) == text,
            ["llm-rosetta"],
        )


def _passthrough(protocol: str, events: list[Event]) -> Race:
    from ..llm import Passthrough

    chunks, payloads = write(events), _payloads(events)
    contenders: dict[str, Contender] = {
        "Passthrough": _ours(Passthrough),
        "json.loads": lambda _: map(json.loads, map(bytes.decode, payloads)),
    }
    right = [*chunks, b""], [json.loads(payload) for payload in payloads]
    workload = f"{protocol} passthrough"
    return Race(workload, chunks, len(events), contenders, right.__contains__, ["json.loads"])


def races() -> Iterator[Race]:
    chat, responses = streams = _text_streams(DELTAS)
    yield from _conversions("", streams, DELTAS, against_peer=True)
    yield _passthrough("chat", chat)
    yield _passthrough("responses", responses)


def scaling_races() -> Iterator[Race]:
    for name, streams in (("text", _text_streams), ("arguments", _argument_streams)):
        for count in (10_000, 100_000):
            yield from _conversions(f", {name} x {count}", streams(count), count, False)


SUITE = Suite("relays", races, 1.5, ["msgspec", "llm-rosetta"])
SCALING_SUITE = Suite("relay-scaling", scaling_races, 1.0, ["msgspec"], default=False)
