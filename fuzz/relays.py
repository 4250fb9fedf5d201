"""A converter must keep its failure contract, a passthrough must change no byte, and the fast
path must give what a full reading gives, in those and in an `AnswerStream`.

An input is one byte for each of `OPTIONS`, and then the upstream's body.
"""

import gc
import json
import sys
from functools import partial
from random import Random

import atheris

with atheris.instrument_imports(include=["sse_events"]):
    from sse_events.llm import (
        ChatToResponses,
        Passthrough,
        Reason,
        ResponsesToChat,
        translate_request,
    )

from fuzz import streams
from sse_events.llm._ending._failure import Failure
from sse_events.llm._ending._outcome import FAILURES
from tests.assembler.drive import in_reads
from tests.llm import answer_parity
from tests.llm.contract import check_contract
from tests.llm.parity import check_parity
from tests.llm.wire import frames_of

OPTIONS = {
    "upstream": [*["chat", "responses"] * 2, "anthropic", "gemini", "interactions"],
    "client": [None, None, "streaming", "waiting"],  # None is a converter with no request.
    "read": [4096, "frame", "frame", 1000, 300, 61],
    "ending": [*["finish"] * 5, "cancel", Reason.BROKEN, Reason.TIMEOUT],
    "keepalive": [False, False, False, True],
    "max_frame_bytes": [*[None] * 6, 150, 300],
    "max_line_bytes": [*[None] * 7, 200],
    "max_output_bytes": [*[None] * 4, 10, 70, 150, 400],
    "think_tags": [False, False, True],
}
TOOLS = [
    {"type": "function", "name": "f"},
    {"type": "custom", "name": "patch"},
    {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
    {"type": "namespace", "name": "space", "tools": [{"type": "function", "name": "g"}]},
]
REQUESTS = {
    "chat": {"model": "m", "input": "Hi", "tools": TOOLS},
    "responses": {
        "model": "m",
        "messages": [{"role": "user", "content": "Hi"}],
        "response_format": {"type": "json_object"},
    },
}
EXCHANGES = {
    (to, client): translate_request(request | {"stream": client == "streaming"}, to=to)
    for to, request in REQUESTS.items()
    for client in ("streaming", "waiting")
}

# A failure of our own must say nothing that came from the upstream.
FIXED_MESSAGES = {*FAILURES.values()} | {
    each.message for each in gc.get_objects() if isinstance(each, Failure)
}

inputs = fast_frames = 0


def parse(data):
    header = data[: len(OPTIONS)].ljust(len(OPTIONS), b"\0")
    choices = zip(OPTIONS.items(), header, strict=True)
    options = {name: values[byte % len(values)] for (name, values), byte in choices}
    return header, options, data[len(OPTIONS) :]


def carry(relay, chunks, ending, keepalive=False):
    """What each call gave. The last is the ending."""
    sent = [relay.feed(each) + (relay.keepalive() if keepalive else b"") for each in chunks]
    if ending == "cancel":
        settled = relay.outcome
        assert relay.cancel() is None
        assert relay.outcome is settled or settled is None
        sent.append(relay.feed(b"") + relay.keepalive() + relay.finish())
        assert sent[-1] == b""
    else:
        sent.append(relay.finish() if ending == "finish" else relay.fail(ending))
    assert relay.outcome is not None
    json.dumps(relay.stats.as_dict(), allow_nan=False)
    return sent


def cut(body, read):
    if read != "frame":
        return in_reads(body, read)
    frames = [frame.raw for frame in frames_of(body)]
    return [*frames, body[sum(map(len, frames)) :]]


def check_fast_path(make, chunks, limits):
    global fast_frames
    fast_frames += check_parity(partial(make, **limits), chunks)


def check_passthrough(body, *, read, ending, keepalive, **limits):
    relay, chunks = Passthrough(**limits), cut(body, read)
    check_fast_path(Passthrough, chunks, limits)
    assert carry(relay, chunks, ending, keepalive) == [*chunks, b""]
    assert relay.stats.bytes == len(body)


def check_converter(body, *, upstream, client, read, ending, keepalive, think_tags, **limits):
    if upstream == "chat":
        limits["think_tags"] = think_tags
    bare = ChatToResponses if upstream == "chat" else ResponsesToChat
    make, chunks = EXCHANGES[upstream, client].relay if client else bare, cut(body, read)
    check_fast_path(make, chunks, limits)
    relay = make(**limits)
    output = b"".join(carry(relay, chunks, ending, keepalive))
    status, reason = relay.outcome

    if not (client or keepalive):  # Ids made for a request are random.
        whole = bare(**limits)
        assert b"".join(carry(whole, [body], ending)) == output
        assert whole.outcome == relay.outcome
    if reason is Reason.CANCELLED:
        assert ending == "cancel"
        return
    if client == "waiting":
        last = json.loads(output)
        assert bool(last.get("error")) == (status != 200)
    else:
        last = check_contract(relay, output)[-1]
    if status != 200 and reason is not Reason.UPSTREAM_ERROR:
        assert last.get("response", last)["error"]["message"] in FIXED_MESSAGES


def test_one_input(data):
    global inputs
    inputs += 1
    assert fast_frames or inputs < 1000, "the fast path never fired"
    _, options, body = parse(data)
    try:
        answer_parity.check_parity(
            body, think_tags=options["think_tags"], max_output_bytes=options["max_output_bytes"]
        )
        if options["upstream"] in REQUESTS:
            check_converter(body, **options)
        del (
            options["upstream"],
            options["client"],
            options["max_output_bytes"],
            options["think_tags"],
        )
        check_passthrough(body, **options)
    except Exception as error:
        error.add_note(f"options: {options}\nbody: {body!r}")
        raise


def mutate(data, max_size, seed):
    random = Random(seed)
    header, options, body = parse(data)
    roll = random.random()
    if roll < 0.1:
        at = random.randrange(len(header))
        header = header[:at] + random.randbytes(1) + header[at + 1 :]
    elif roll < 0.2 and body:
        body = atheris.Mutate(body, len(body) + 20)
    else:
        valid = streams.VALID[options["upstream"]]
        for _ in range(random.choice([1, 1, 2, 4])):
            body = streams.mutate(body, valid, random)
    return (header + body)[:max_size]


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one_input, custom_mutator=mutate)
    atheris.Fuzz()
