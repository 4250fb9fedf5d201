"""Small streams to feed a relay, and ways to read what comes out."""

import json

from sse_events import Assembler, encode
from sse_events.llm import translate_request

DONE = "[DONE]"
USAGE = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
# Each says "bad key", in plain text or with no blank line after it.
ROUGH_ERRORS = [
    b"event: error\ndata: bad key\n\n",
    b"event: error\ndata: bad key\n",
    b'{"error":{"message":"bad key"}}',
    b'{\r\n  "error": {\r\n    "message": "bad key"\r\n  }\r\n}\r\n',
    b'{"detail":"bad key"}',
    b'[{"error":{"code":400,"message":"bad key"}}]\r',
    b'data: {"error":{"message":"bad key"}}\n',
    b'data: {"type":"response.failed","response":{"error":{"message":"bad key"}}}\n',
]


def sse(*payloads):
    """Frames for JSON values or texts. Bytes go in as they are."""
    return b"".join(
        p if isinstance(p, bytes) else encode(p if isinstance(p, str) else json.dumps(p))
        for p in payloads
    )


def chunk(finish=None, *, top=None, choice=None, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish, **(choice or {})}]
    return {"id": "up-1", "model": "m-1", "created": 9, "choices": choices, **(top or {})}


def without_finish_reasons(stream):
    """As a server writes it that has no such field, so that `[DONE]` alone ends its answer."""
    return stream.replace(b', "finish_reason": null', b"")


def call(index=0, id=None, name=None, arguments=None, **extra):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": id, "function": function, **extra}])


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def lifecycle(kind, **fields):
    return event(kind, response={"id": "up-1", "model": "m-1", "created_at": 9, **fields})


def text_delta(text, index=0, **fields):
    return event("output_text.delta", output_index=index, delta=text, **fields)


def message(*texts, **fields):
    content = [{"type": "output_text", "text": text} for text in texts]
    return {"type": "message", "role": "assistant", "content": content, **fields}


def function_call(call_id, name="f", arguments="", **fields):
    item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
    return item | fields


def ask_chat(**fields):
    """The relay for a Responses request to a Chat upstream."""
    return translate_request({"model": "m", "input": "hi"} | fields, to="chat").relay


def ask_responses(**fields):
    """The relay for a Chat request to a Responses upstream."""
    request = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    return translate_request(request | fields, to="responses").relay


def run(relay, *payloads):
    return relay.feed(sse(*payloads)) + relay.finish()


def run_in_pieces(relay, stream, size):
    pieces = (stream[start : start + size] for start in range(0, len(stream), size))
    return b"".join(map(relay.feed, pieces)) + relay.finish()


def frames_of(stream):
    assembler = Assembler(None)
    return assembler.feed(stream) + assembler.finish().frames


def payloads(stream):
    texts = [frame.text for frame in frames_of(stream) if frame.text]
    return [text if text == DONE else json.loads(text) for text in texts]
