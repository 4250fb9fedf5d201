"""Asks a model through each official SDK, and reduces what the SDK made of it to one shape.

The openai and anthropic clients validate each payload against their own types, as google-genai
always does.
"""

import json
from contextlib import contextmanager
from typing import NamedTuple

import anthropic
import httpx
import httpx2
import openai
from google import genai

MESSAGES = [{"role": "user", "content": "Hi"}]
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
    "interactions": "/v1beta/interactions",
}


class Read(NamedTuple):
    text: str
    reasoning: str
    calls: list
    usage: tuple


@contextmanager
def strict(kind, url):
    http = httpx2.Client(verify=False, trust_env=False)
    options = {"max_retries": 0, "_strict_response_validation": True}
    with kind(api_key="k", base_url=url, http_client=http, **options) as client:
        yield client


@contextmanager
def google(url):
    with httpx.Client(verify=False, trust_env=False) as http:
        options = {"base_url": url, "httpx_client": http, "retry_options": {"attempts": 1}}
        unverified = {"client_args": {"verify": False}, "async_client_args": {"verify": False}}
        with genai.Client(api_key="k", http_options=options | unverified) as client:
            yield client


def chat(url, stream):
    with strict(openai.OpenAI, f"{url}/v1") as client:
        if stream:
            with client.chat.completions.stream(model="m", messages=MESSAGES) as events:
                whole = events.get_final_completion()
        else:
            whole = client.chat.completions.create(model="m", messages=MESSAGES)
    message = whole.choices[0].message
    functions = [call.function for call in message.tool_calls or ()]
    return Read(
        message.content or "",
        getattr(message, "reasoning_content", ""),
        [(function.name, json.loads(function.arguments)) for function in functions],
        (whole.usage.prompt_tokens, whole.usage.completion_tokens),
    )


def responses(url, stream):
    with strict(openai.OpenAI, f"{url}/v1") as client:
        if stream:
            with client.responses.stream(model="m", input="Hi") as events:
                deltas = [e.delta for e in events if e.type == "response.output_text.delta"]
                whole = events.get_final_response()
            assert "".join(deltas) == whole.output_text
        else:
            whole = client.responses.create(model="m", input="Hi")
    return Read(
        whole.output_text,
        "".join(item.summary[0].text for item in whole.output if item.type == "reasoning"),
        [(i.name, json.loads(i.arguments)) for i in whole.output if i.type == "function_call"],
        (whole.usage.input_tokens, whole.usage.output_tokens),
    )


def messages(url, stream):
    request = {"model": "m", "messages": MESSAGES, "max_tokens": 99}
    with strict(anthropic.Anthropic, url) as client:
        if stream:
            with client.messages.stream(**request) as events:
                whole = events.get_final_message()
        else:
            whole = client.messages.create(**request)
    return Read(
        "".join(block.text for block in whole.content if block.type == "text"),
        "".join(b.thinking for b in whole.content if b.type == "thinking" and b.signature),
        [(block.name, block.input) for block in whole.content if block.type == "tool_use"],
        (whole.usage.input_tokens, whole.usage.output_tokens),
    )


def gemini(url, stream):
    with google(url) as client:
        if stream:
            chunks = list(client.models.generate_content_stream(model="m", contents="Hi"))
        else:
            chunks = [client.models.generate_content(model="m", contents="Hi")]
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    usage = chunks[-1].usage_metadata
    return Read(
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text for part in parts if part.thought),
        [(call.name, call.args) for part in parts if (call := part.function_call)],
        (usage.prompt_token_count, usage.candidates_token_count + usage.thoughts_token_count),
    )


def interactions(url, stream):
    with google(url) as client:
        got = client.interactions.create(model="m", input="Hi", stream=stream)
        events = list(got) if stream else []
    if stream:
        deltas = [(e.index, e.delta) for e in events if e.event_type == "step.delta"]
        text = "".join(delta.text for _, delta in deltas if delta.type == "text")
        thoughts = [delta.content for _, delta in deltas if delta.type == "thought_summary"]
        calls = [
            (e.step.name, json.loads("".join(d.arguments for at, d in deltas if at == e.index)))
            for e in events
            if e.event_type == "step.start" and e.step.type == "function_call"
        ]
        usage = events[-1].interaction.usage
    else:
        text = "".join(step.content[0].text for step in got.steps if step.type == "model_output")
        thoughts = [step.summary[0] for step in got.steps if step.type == "thought"]
        calls = [(step.name, step.arguments) for step in got.steps if step.type == "function_call"]
        usage = got.usage
    tokens = usage.total_input_tokens, usage.total_output_tokens + usage.total_thought_tokens
    return Read(text, "".join(thought.text for thought in thoughts), calls, tokens)


SDKS = dict(zip(PATHS, [chat, responses, messages, gemini, interactions], strict=True))
