"""llama-cpp-python's server, with tool calls for a model that writes them in <tool_call> tags.

By itself the server leaves such a call in the answer's text. This adds the chat format
`tool-call-tags`, which takes it out. It needs requests that do not stream: see docs/codex.md.
"""

# mypy: disable-error-code="import-not-found, untyped-decorator"

import json
import re
from typing import Any
from uuid import uuid4

from llama_cpp.llama_chat_format import Jinja2ChatFormatter, register_chat_completion_handler
from llama_cpp.server.__main__ import main

CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


@register_chat_completion_handler("tool-call-tags")
def complete(*, llama: Any, messages: list[Any], **request: Any) -> Any:
    if request["stream"]:
        raise ValueError("This chat format cannot stream.")
    for message in messages:
        for call in message.get("tool_calls") or ():  # A template wants an object, and not text.
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    template = Jinja2ChatFormatter(llama.metadata["tokenizer.chat_template"], "<|im_end|>", "")
    completion = template.to_chat_handler()(llama=llama, messages=messages, **request)
    [choice] = completion["choices"]
    text = choice["message"]["content"] or ""
    if calls := [as_tool_call(written) for written in CALL.findall(text)]:
        choice["message"] |= {"content": CALL.sub("", text).strip(), "tool_calls": calls}
        if choice["finish_reason"] == "stop":
            choice["finish_reason"] = "tool_calls"
    return completion


def as_tool_call(written: str) -> dict[str, Any]:
    """A call that is not JSON fails the request, which Codex then sends again."""
    call = json.loads(written, strict=False)
    function = {"name": call["name"], "arguments": json.dumps(call.get("arguments", {}))}
    return {"id": f"call_{uuid4().hex}", "type": "function", "function": function}


if __name__ == "__main__":
    main()
