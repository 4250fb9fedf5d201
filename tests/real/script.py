"""What a scripted Chat model says, as the frames of its stream."""

import json

from tests.gateway.upstream import DONE, Chat, chunk


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def thought(text):
    detail = {"type": "reasoning.text", "index": 0, "text": text, "signature": f"signed: {text}"}
    return [chunk(reasoning=text, reasoning_details=[detail])]


def call(id, name, **arguments):
    functions = [{"arguments": piece} for piece in pieces(json.dumps(arguments))]
    return [
        chunk(tool_calls=[{"index": 0, "id": id, "type": "function", "function": {"name": name}}]),
        *(chunk(tool_calls=[{"index": 0, "function": function}]) for function in functions),
        Chat.ending(finish="tool_calls"),
    ]


def answer(text, prompt_tokens=3):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 2}
    usage["total_tokens"] = sum(usage.values())
    return [*map(Chat.text, pieces(text)), chunk("stop"), chunk(usage=usage), DONE]


def play(upstream, *turns):
    """Answers each request with the next turn."""
    turns = iter(turns)
    upstream.plays(lambda turn: turn.stream(Chat.opening, *next(turns)))


def requests_to(upstream):
    return [json.loads(request.body) for request in upstream.requests]
