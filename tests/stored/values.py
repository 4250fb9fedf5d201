"""One of each public value. Run on a release, this prints the pickles to keep beside it."""

import base64
import json
import pickle

import sse_events as core
from sse_events import clients, llm
from sse_events.clients import httpx_sse


def answer():
    return llm.Answer(
        text="Hi",
        reasoning="Hm",
        calls=[llm.ToolCall("call_1", "ls", "{}")],
        finish_reason="tool_calls",
        usage=llm.Usage(3, 2, 5),
        id="r1",
        model="m",
        history=[{"role": "assistant", "content": "Hi"}],
    )


def frame():
    return core.Assembler().feed(b"id: 7\ndata: x\n\n")[0]


VALUES = {
    "DONE": lambda: core.DONE,
    "SKIP": lambda: core.SKIP,
    "Disposition": lambda: core.Disposition.INCOMPLETE,
    "Frame": frame,
    "Line": lambda: frame().lines[0],
    "Ending": lambda: core.Ending([frame()], core.Disposition.COMPLETE, 0),
    "Event": lambda: core.Event("message", "x", "7"),
    "EventDecoder": lambda: core.EventDecoder("7"),
    "SSEError": lambda: core.SSEError("text"),
    "AssemblerClosedError": lambda: core.AssemblerClosedError("text"),
    "EncodeError": lambda: core.EncodeError("text"),
    "IncompleteStreamError": lambda: core.IncompleteStreamError(3),
    "MissingDoneError": lambda: core.MissingDoneError(3),
    "SizeLimitError": lambda: core.SizeLimitError("frame_too_large", 10, 4),
    "StreamConsumedError": lambda: core.StreamConsumedError("text"),
    "ReconnectError": lambda: clients.ReconnectError(3),
    "ResponseError": lambda: clients.ResponseError("text", 503, {"retry-after": "1"}, b"busy"),
    "UnsupportedClientError": lambda: clients.UnsupportedClientError("text"),
    "ServerSentEvent": lambda: httpx_sse.ServerSentEvent("e", "x", "7", 5),
    "Reason": lambda: llm.Reason.TIMEOUT,
    "Outcome": lambda: llm.Outcome(504, llm.Reason.TIMEOUT),
    "Stats": lambda: llm.Stats(
        frames=2, event_types={"a": 2}, disposition=core.Disposition.COMPLETE
    ),
    "BrokenStreamError": lambda: llm.BrokenStreamError(llm.Reason.BROKEN),
    "RequestError": lambda: llm.RequestError("input", "text"),
    "ErrorResponse": lambda: llm.ErrorResponse(429, b"{}", "rate_limit"),
    "Delta": lambda: llm.Delta("arguments", "{}", 0),
    "ToolCall": lambda: llm.ToolCall("call_1", "ls", "{}"),
    "Citation": lambda: llm.Citation("https://example.com", "Title", 0, 2, {"type": "url"}),
    "Usage": lambda: llm.Usage(3, 2, 5),
    "Answer": answer,
    "Media": lambda: llm.Media("image/png", b"png", None, {"type": "image_url"}),
    "ToolCall in a namespace": lambda: llm.ToolCall("call_1", "ls", "{}", "files"),
    "AnswerError": lambda: llm.AnswerError(llm.Reason.TIMEOUT, "text", None, answer()),
}

TOOLS = [
    {"type": "custom", "name": "patch"},
    {"type": "function", "name": "ls", "parameters": {"type": "object"}},
    {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "read"}]},
]
EXCHANGES = {
    "Exchange to chat": lambda: llm.translate_request(
        {"model": "m", "input": "Hi", "instructions": "Be brief", "tools": TOOLS}, to="chat"
    ),
    "Exchange to responses": lambda: llm.translate_request(
        {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}, to="responses"
    ),
}

if __name__ == "__main__":
    stored = {}
    for name, make in (VALUES | EXCHANGES).items():
        try:
            stored[name] = base64.b64encode(pickle.dumps(make())).decode()
        except (AttributeError, TypeError):  # The release lacks this value, or cannot pickle it.
            continue
    print(json.dumps(stored, indent=1))
