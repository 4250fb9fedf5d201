"""Small streams of Anthropic's Messages API, and what its SDK makes of a stream."""

import json
from functools import cache

import anthropic
import httpx2

from sse_events import encode

_bodies = []


def sse(*events):
    return b"".join(
        each if isinstance(each, bytes) else encode(json.dumps(each), event=each["type"])
        for each in events
    )


def begin(usage=None, **fields):
    usage = usage or {"input_tokens": 7, "output_tokens": 1}
    message = {"id": "msg_1", "model": "m-1", "role": "assistant", "content": [], "usage": usage}
    return {"type": "message_start", "message": message | fields}


def start(index, block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(index, type, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": type, **fields}}


def stop(index, **fields):
    return {"type": "content_block_stop", "index": index, **fields}


def end(reason="end_turn", usage=None, **fields):
    change, usage = {"stop_reason": reason, **fields}, usage or {"output_tokens": 5}
    return [{"type": "message_delta", "delta": change, "usage": usage}, {"type": "message_stop"}]


# A block is its start and its deltas, each as a type and fields. `message` numbers them.


def text(*pieces, citations=()):
    cited = [("citations_delta", {"citation": each}) for each in citations]
    return {"type": "text", "text": ""}, *cited, *(("text_delta", {"text": p}) for p in pieces)


def thinking(*pieces, signature="sig"):
    signed = [("signature_delta", {"signature": signature})] if signature else []
    thoughts = [("thinking_delta", {"thinking": each}) for each in pieces]
    return {"type": "thinking", "thinking": "", "signature": ""}, *thoughts, *signed


def tool(*pieces, type="tool_use", id="toolu_1", name="f", **fields):
    block = {"type": type, "id": id, "name": name, "input": {}, **fields}
    return block, *(("input_json_delta", {"partial_json": each}) for each in pieces)


def whole(type, **fields):
    return ({"type": type, **fields},)


def events(*blocks):
    for index, (block, *deltas) in enumerate(blocks):
        yield start(index, block)
        yield from (delta(index, type, **fields) for type, fields in deltas)
        yield stop(index)


def message(*blocks, reason="end_turn", **ending):
    return sse(begin(), *events(*blocks), *end(reason, **ending))


@cache
def _client():
    def answer(request):
        headers = {"content-type": "text/event-stream"}
        return httpx2.Response(200, headers=headers, content=_bodies.pop())

    http_client = httpx2.Client(transport=httpx2.MockTransport(answer))
    return anthropic.Anthropic(api_key="-", base_url="http://127.0.0.1", http_client=http_client)


def final_message(body):
    _bodies.append(body)
    with _client().beta.messages.stream(model="m", max_tokens=1, messages=[]) as stream:
        return stream.get_final_message()


def _without_nulls(block):
    return {name: value for name, value in block.items() if value is not None}


def check_against_sdk(answer, body):
    theirs = final_message(body)
    blocks = [_without_nulls(each.to_dict(mode="json", warnings=False)) for each in theirs.content]
    [turn] = answer.history
    assert turn["role"] == "assistant"
    assert [_without_nulls(each) for each in turn["content"]] == blocks
    assert answer.text == "".join(each["text"] for each in blocks if each["type"] == "text")
    assert answer.reasoning == "".join(each.get("thinking", "") for each in blocks)
    assert [(call.id, call.name, call.json()) for call in answer.calls] == [
        (each["id"], each["name"], each["input"]) for each in blocks if each["type"] == "tool_use"
    ]
    assert [(answer.text[each.start : each.end], each.raw) for each in answer.citations] == [
        (each["text"], citation) for each in blocks for citation in each.get("citations", ())
    ]
    assert (answer.id, answer.model) == (theirs.id, theirs.model)
    usage = theirs.usage
    parts = [
        usage,
        *(i for i in getattr(usage, "iterations", None) or () if i.type == "compaction"),
    ]
    net, output, *cache = (
        None if getattr(usage, name) is None else sum(getattr(each, name) for each in parts)
        for name in (
            *("input_tokens", "output_tokens"),
            *("cache_read_input_tokens", "cache_creation_input_tokens"),
        )
    )
    input = net + sum(filter(None, cache))
    assert answer.usage[:5] == (input, output, input + output, *cache)
    assert answer.raw_usage == usage.to_dict(mode="json")
