"""Valid LLM streams that use every feature, and changes to their JSON values and their order."""

import copy
import json

from tests.llm.parity import SMUGGLED
from tests.llm.wire import (
    DONE,
    USAGE,
    call,
    chunk,
    event,
    frames_of,
    function_call,
    lifecycle,
    message,
    sse,
    text_delta,
)

LOGPROB = {"token": "a", "logprob": -0.5, "bytes": [97]}
LOGPROBS = [LOGPROB | {"top_logprobs": [LOGPROB]}]
CITATION = {"type": "url_citation", "url": "u", "title": "t", "start_index": 0, "end_index": 1}
DETAIL = {"type": "reasoning.text", "text": "hm", "signature": "s", "index": 0}
SUMMARY = {"type": "summary_text", "text": "hm"}
REASONING = {"type": "reasoning", "id": "r", "summary": [SUMMARY], "encrypted_content": "e"}
CUSTOM = {"type": "custom_tool_call", "id": "i2", "call_id": "c2", "name": "patch", "input": "p"}
CALL = function_call("c1", arguments='{"a":1}', id="i1", status="completed")
TEXT = message("ab", id="m")
CACHED = {"cached_tokens": 1}
COUNTS = {"input_tokens": 7, "output_tokens": 5, "input_tokens_details": CACHED}
ERROR = {"message": "no", "type": "overloaded", "code": 529}
WHOLE = {"content": "a", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]}

CHAT = [
    [
        chunk(role="assistant", content=""),
        chunk(content="a", choice={"logprobs": {"content": LOGPROBS}}),
        chunk(content="b", annotations=[{"type": "url_citation", "url_citation": CITATION}]),
        chunk(refusal="no", audio={"id": "a"}),
        chunk("stop"),
        chunk(top={"choices": [], "usage": USAGE | {"prompt_tokens_details": CACHED}}),
        DONE,
    ],
    [
        chunk(reasoning_content="hm"),
        chunk(reasoning="hm", reasoning_details=[DETAIL], reasoning_opaque="o"),
        chunk(content=[{"type": "thinking", "thinking": [SUMMARY], "signature": "s"}]),
        chunk(content=[{"type": "text", "text": "a"}, {"type": "refusal", "refusal": "no"}]),
        chunk("length", top={"vendor": {"usage": USAGE}}),
    ],
    [
        call(0, "c1", "f", '{"a"', extra_content={"signature": "s"}),
        call(1, "c2", "patch", '{"input":"\\ud83d'),
        call(0, arguments=":1}"),
        call(1, arguments='\\ude00"}'),
        call(2, "c3", "tool_search", '{"query":"q"}'),
        call(3, "c4", "space__g", {"a": 1}),
        chunk("tool_calls"),
        DONE,
    ],
    [chunk(tool_calls=[{"id": "c", "custom": {"name": "patch", "input": "p"}}]), DONE],
    [chunk(function_call={"name": "f", "arguments": "{}"}), chunk("function_call"), DONE],
    [
        chunk(reasoning_content=""),
        *(call(index, "c", "f", '{"a":1}') for index in (0, 1)),
        *(call(2, "d", "f", piece) for piece in ("null", '{"a"', '{"a":1}')),
        call(3, "e", "f", '{"a":"'),
        chunk("tool_calls"),
    ],
    [
        *(chunk(content=piece) for piece in (" <th", "ink>a", "b", "</think", ">\n", "c")),
        chunk(content="d", top={"citations": ["u", {"url": "v", "title": "t"}]}),
        call(0, None, "f"),
        call(0, "c", None, "{}"),
        chunk("stop"),
    ],
    [
        *(chunk(content="a", choice={"index": index}) for index in (0, 1, 1, 0)),
        *(chunk("stop", choice={"index": index}) for index in (1, 0)),
        chunk(top={"choices": [], "usage": USAGE}),
    ],
    [chunk(content="a"), {"type": "ping"}, {"error": ERROR}],
    [json.dumps(chunk("stop", choice={"delta": None, "message": WHOLE})).encode()],
]
RESPONSES = [
    [
        lifecycle("created"),
        event("output_item.added", output_index=0, item=message(id="m")),
        event("content_part.added", output_index=0, content_index=0, part={"type": "output_text"}),
        text_delta("a", item_id="m", content_index=0, logprobs=LOGPROBS),
        text_delta("b", item_id="m", content_index=0),
        event("output_text.annotation.added", output_index=0, annotation=CITATION),
        event("output_text.done", output_index=0, text="ab"),
        event("refusal.delta", output_index=0, content_index=1, delta="no"),
        event("content_part.done", output_index=0, part=TEXT["content"][0]),
        event("output_item.done", output_index=0, item=TEXT),
        lifecycle("completed", status="completed", output=[TEXT], usage=COUNTS),
    ],
    [
        lifecycle("in_progress"),
        event("output_item.added", output_index=0, item=REASONING),
        event("reasoning_summary_text.delta", output_index=0, summary_index=0, delta="hm"),
        event("reasoning_text.delta", item_id="r", delta="raw"),
        event("reasoning_summary_part.done", output_index=0, part=SUMMARY),
        event("output_item.done", output_index=0, item=REASONING),
        lifecycle("incomplete", incomplete_details={"reason": "content_filter"}),
    ],
    [
        event("output_item.added", output_index=0, item=function_call("c1", id="i1")),
        event("output_item.added", output_index=1, item=CUSTOM | {"input": ""}),
        event("function_call_arguments.delta", output_index=0, item_id="i1", delta='{"a"'),
        event("custom_tool_call_input.delta", output_index=1, delta="p"),
        event("function_call_arguments.done", output_index=0, name="f", arguments='{"a":1}'),
        event("output_item.done", output_index=0, item=CALL),
        event("output_item.done", output_index=2, item={"type": "web_search_call"}),
        lifecycle("completed", output=[CALL, CUSTOM]),
    ],
    [
        event("output_item.added", output_index=0, item=message("{}", phase="commentary")),
        text_delta("{}", 0),
        text_delta("{}", 1),
        *(event("output_item.done", output_index=index, item=CALL) for index in (2, 3)),
        lifecycle("completed", output=[CALL | {"arguments": '{"a":'}]),
    ],
    [text_delta("a"), lifecycle("failed", error=ERROR), {"type": "error", **ERROR}],
    [json.dumps({"id": "up-1", "status": "completed", "output": [REASONING, TEXT, CALL]}).encode()],
]


def anthropic(reason, *blocks):
    """Each block is its start and then its deltas."""
    events = [{"type": "message_start", "message": {"id": "a", "model": "m", "usage": COUNTS}}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": COUNTS}
    return [*events, ending, {"type": "message_stop"}]


def deltas(type, field, *values):
    return [{"type": f"{type}_delta", field: value} for value in values]


def gemini(*parts, **last):
    chunks = [{"candidates": [{"content": {"parts": [part]}}], "responseId": "g"} for part in parts]
    ending = {"finishReason": "STOP", **last}
    return [*chunks, {"candidates": [ending], "usageMetadata": {"promptTokenCount": 7}}]


TAGGED = "<th", "ink>a", "b", "</think>", "c"
THINKING = [{"type": "thinking", "thinking": ""}, *deltas("thinking", "thinking", "h", "m")]
TEXT_BLOCK = [{"type": "text", "text": ""}, *deltas("text", "text", *TAGGED)]
TOOL = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
INPUT = deltas("input_json", "partial_json", '{"a"', ":1}")
ANTHROPIC = [
    anthropic("end_turn", THINKING + deltas("signature", "signature", "s"), TEXT_BLOCK),
    anthropic("max_tokens", TEXT_BLOCK + deltas("citations", "citation", CITATION)),
    anthropic("tool_use", [{"type": "redacted_thinking", "data": "d"}], [TOOL, *INPUT]),
    anthropic("pause_turn", [TOOL | {"type": "server_tool_use"}, *INPUT]),
]
PIECE = {"jsonPath": "$.a[0].b", "stringValue": "x"}
GROUNDING = {
    "groundingChunks": [{"web": {"uri": "u", "title": "t"}}],
    "groundingSupports": [{"segment": {"endIndex": 1, "text": "a"}, "groundingChunkIndices": [0]}],
}
GEMINI = [
    gemini({"text": "hm", "thought": True}, {"text": "a"}, groundingMetadata=GROUNDING),
    gemini(*({"text": each} for each in TAGGED)),
    gemini(
        {"functionCall": {"name": "f", "args": {"a": 1}}, "thoughtSignature": "c2ln"},
        {"functionCall": {"name": "g", "willContinue": True}},
        {"functionCall": {"partialArgs": [PIECE | {"willContinue": True}], "willContinue": True}},
        {"functionCall": {"partialArgs": [PIECE]}},
    ),
    [{"promptFeedback": {"blockReason": "SAFETY"}}],
]


def interaction(status, *steps):
    events = [("interaction.created", {"interaction": {"id": "i", "status": "in_progress"}})]
    for index, (step, changes) in enumerate(steps):
        events.append(("step.start", {"index": index, "step": step}))
        events += [("step.delta", {"index": index, "delta": each}) for each in changes]
    usage = {"total_input_tokens": 7, "total_output_tokens": 5, "total_thought_tokens": 2}
    events.append(("interaction.completed", {"interaction": {"status": status, "usage": usage}}))
    return [{**fields, "event_type": kind} for kind, fields in events]


def typed(type, field, *values):
    return [{"type": type, field: value} for value in values]


CITED = {"type": "url_citation", "url": "u", "start_index": 1, "end_index": 3}
INTERACTIONS = [
    interaction(
        "requires_action",
        (
            {"type": "thought"},
            typed("thought_summary", "content", *typed("text", "text", "H", "m", "m"))
            + typed("thought_signature", "signature", "s"),
        ),
        (
            {"type": "model_output"},
            typed("text", "text", "a", "é", " ", "c")
            + typed("text_annotation_delta", "annotations", [CITED])
            + typed("image", "data", "QQ=="),
        ),
        (
            {"type": "function_call", "id": "c", "name": "f", "arguments": {}},
            typed("arguments_delta", "arguments", '{"a"', ":", "1}"),
        ),
    ),
    interaction(
        "completed",
        ({"type": "code_execution_result"}, typed("code_execution_result", "result", "1", "2")),
    ),
]
VALID = {
    "chat": CHAT,
    "responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "gemini": GEMINI,
    "interactions": INTERACTIONS,
}
ALL = [stream for each in VALID.values() for stream in each]

ODD_VALUES = [
    *(None, True, False, 0, 1, 2, -1, 2**31, 2**63, 2**64, -(10**30), 0.5, 1e308, float("nan")),
    *("", " ", "\n\r", "\0", '"\\', "é😀", "\ud83d", "\ude00", "{", "}", "x" * 1100, DONE),
    *("error", "failed", "cancelled", "incomplete", "response.done", "response.error"),
    *([], {}, [None], [[]], [{}], {"": None}, json.loads("[" * 100 + "]" * 100)),
]
ODD_FRAMES = [b": note\n\n", b"data:\n\n", b"\r\n", b"data: \xff\n\n", b"data: {\n\n", b"data: cut"]
SCALARS = {str: ["", " ", "a", "b", "{", "}", "{}", "null", "<think>"], int: [0, 1, 2]}
EVENT_NAMES = [b"error", b"ping", b"message", b"response.completed", b"response.output_text.delta"]


def places(value):
    """Each container and key inside a JSON value."""
    if isinstance(value, dict | list):
        for key in [*value] if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


FIELDS = [(key, holder[key]) for holder, key in places(ALL) if isinstance(holder, dict)]


def change_a_value(payload, random):
    holder, key = random.choice([*places(payload)])
    name, value = copy.deepcopy(random.choice(FIELDS))
    match random.randrange(6):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[name] = value
        case 1:
            holder.insert(key, copy.deepcopy(random.choice(holder)))
        case 2 | 3:  # A value that a field of this name has elsewhere.
            holder[key] = random.choice([v for n, v in FIELDS if n == key] or [value])
        case _:
            holder[key] = random.choice(ODD_VALUES)


def change_a_scalar(payload, random):
    """Keep its type, so that the frame may still fit the template of the one that it was."""
    holder, key = random.choice([(h, k) for h, k in places(payload) if type(h[k]) in SCALARS])
    holder[key] = random.choice(SCALARS[type(holder[key])])


def change_json(text, random, change=change_a_value):
    """The text with one value changed, or None if it has none."""
    try:
        payload = json.loads(text)
        change(payload, random)
    except (ValueError, IndexError, RecursionError):
        return None
    return json.dumps(payload)


def smuggle(raw, random):
    at = random.randrange(len(raw))
    return raw[:at] + random.choice(SMUGGLED) + raw[at + random.randrange(2) :]


def mutate(stream, valid, random):
    """The stream with one change, or one of the `valid` streams."""
    if body := change_json(stream, random):
        return body.encode()
    frames = frames_of(stream)
    if not frames or random.random() < 0.03:
        return sse(*random.choice(valid if random.random() < 0.8 else ALL))
    raws = [frame.raw for frame in frames]
    here, there = random.randrange(len(raws)), random.randrange(len(raws) + 1)
    match random.randrange(18):
        case 0:
            del raws[here]
        case 1:
            raws.insert(there, raws[here])
        case 2:
            raws.insert(there, raws.pop(here))
        case 3 | 4:
            raws.insert(there, sse(random.choice(random.choice(valid))))
        case 5 if random.random() < 0.5:
            raws.insert(there, random.choice(ODD_FRAMES))
        case 5:
            raws[here] = b"event: %b\n%b" % (random.choice(EVENT_NAMES), raws[here])
        case 6 | 7:  # A run of like frames, which the fast path takes.
            raws[here] *= 3
        case 8:  # The end of a run, with something smuggled into a string or a number.
            raws[here] = raws[here] * 2 + smuggle(raws[here], random)
        case 9 | 10 | 11:  # A run that goes back and forth between frames that differ a little.
            text = frames[here].text or ""
            alike = [sse(change_json(text, random, change_a_scalar) or raws[here]) for _ in "ab"]
            raws[here] = b"".join(random.choices([raws[here], *alike], k=5))
        case _:
            raws[here] = sse(change_json(frames[here].text or "", random) or raws[here])
    return b"".join(raws)
