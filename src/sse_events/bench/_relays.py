"""The relays against llm-rosetta and against json.loads, on streams that come a frame a read.

Ours go from bytes to bytes. The peers are handed each payload ready cut, so framing is free.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import TYPE_CHECKING, Any

from . import _captures
from ._llm_workloads import KINDS, PROTOCOLS, LlmWorkload, built_in, text_of
from ._race import Contender, Race, Suite

if TYPE_CHECKING:
    from ..llm import Relay

DELTAS = 2000
PACKAGES = ["msgspec", "llm-rosetta"]


def _ours(make: Callable[[], "Relay"]) -> Contender:
    def relay_all(chunks: Iterable[bytes]) -> Iterator[bytes]:
        relay = make()
        yield from map(relay.feed, chunks)
        yield relay.finish()

    return relay_all


def _rosetta(answer: LlmWorkload, client: str) -> Contender:
    from llm_rosetta.pipeline import ConversionPipeline

    # It needs a request before it converts a stream. Ours translate none, so that is not timed.
    pipeline = ConversionPipeline(f"openai_{client}", f"openai_{answer.protocol}")
    prompt = [{"role": "user", "content": "Hello"}]
    pipeline.convert_request({"model": "m", "messages": prompt, "input": prompt})

    def convert_all(chunks: Iterable[bytes]) -> Iterator[bytes]:
        process = pipeline.create_stream_processor().process_chunk
        for payload in answer.payloads:
            for event in process(json.loads(payload.decode())):
                yield f"data: {json.dumps(event)}\n\n".encode()

    return convert_all


def _conversion(answer: LlmWorkload, against_peer: bool = True) -> Race:
    from ..llm import ChatToResponses, ResponsesToChat

    is_chat = answer.protocol == "chat"
    client, converter = ("responses", ChatToResponses) if is_chat else ("chat", ResponsesToChat)
    contenders = {converter.__name__: _ours(converter)}
    if against_peer and find_spec("llm_rosetta"):
        contenders["llm-rosetta"] = _rosetta(answer, client)
    return Race(
        f"{answer.protocol} upstream, {answer.name}",
        answer.chunks,
        len(answer.payloads),
        contenders,
        lambda output: text_of(output, answer.kinds) == answer.text,
        ["llm-rosetta"],
    )


def _passthrough(answer: LlmWorkload) -> Race:
    from ..llm import Passthrough

    chunks, payloads = answer.chunks, answer.payloads
    contenders: dict[str, Contender] = {
        "Passthrough": _ours(Passthrough),
        "json.loads": lambda _: map(json.loads, map(bytes.decode, payloads)),
    }

    def check(output: list[Any]) -> bool:
        return output == [*chunks, b""] or output == list(map(json.loads, payloads))

    workload = f"{answer.protocol} passthrough, {answer.name}"
    return Race(workload, chunks, len(payloads), contenders, check, ["json.loads"])


def races(answers: Sequence[LlmWorkload]) -> Iterator[Race]:
    yield from (_conversion(answer) for answer in answers if answer.protocol in PROTOCOLS)
    yield from map(_passthrough, answers)


def _built_in_races() -> Iterator[Race]:
    return races(
        [built_in(*each, DELTAS, vendor_fields=True) for each in product(PROTOCOLS, KINDS)]
    )


def _scaling_races() -> Iterator[Race]:
    for kind, count, protocol in product(KINDS, (10_000, 100_000), PROTOCOLS):
        if kind != "reasoning":  # It takes the same path as text.
            answer = built_in(protocol, kind, count, vendor_fields=True)
            yield _conversion(answer._replace(name=f"{kind} x {count}"), against_peer=False)


def on_captures(answers: Sequence[LlmWorkload]) -> Suite:
    return _captures.suite("relay-captures", partial(races, answers), PACKAGES)


SUITE = Suite("relays", _built_in_races, 0.3, PACKAGES)
SCALING_SUITE = Suite("relay-scaling", _scaling_races, 1.0, ["msgspec"], default=False)
