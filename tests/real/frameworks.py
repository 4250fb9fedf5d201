"""One task in each agent framework: call a tool, then stream a structured report.

Each function takes the gateway's URL and the API to speak. It returns the report, and the reasoning
that the framework showed on the way. Tracing and telemetry are off in all of them.
"""

import asyncio
import json
import subprocess
from pathlib import Path

import agents
import langsmith
import openai
import pydantic_ai
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.real.llama import FOLDER, PATIENCE

MODEL, QUESTION = "my-model", "What is the weather in Paris?"


class Report(BaseModel):
    city: str
    sky: str


def get_weather(city: str) -> str:
    """Tells the weather."""
    return f"Sunny in {city}."


def with_async_client(task):
    async def run(url, api):
        async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
            return await task(client, api)

    return lambda url, api: asyncio.run(run(url, api))


@with_async_client
async def openai_agents(client, api):
    agents.set_tracing_disabled(True)
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    tools = [agents.function_tool(get_weather)]
    agent = agents.Agent("reporter", model=kind(MODEL, client), tools=tools, output_type=Report)
    run = agents.Runner.run_streamed(agent, QUESTION)
    reasoning = ""
    async for event in run.stream_events():
        if event.type == "raw_response_event" and "reasoning" in event.data.type:
            reasoning += getattr(event.data, "delta", "")
    return run.final_output, reasoning


@with_async_client
async def pydantic(client, api):
    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    profile = {"openai_supports_encrypted_reasoning_content": True}
    model = kind(MODEL, provider=OpenAIProvider(openai_client=client), profile=profile)
    agent = pydantic_ai.Agent(
        model, tools=[get_weather], output_type=pydantic_ai.NativeOutput(Report)
    )
    agent.instrument = False
    async with agent.run_stream(QUESTION) as run:
        *_, report = [partial async for partial in run.stream_output(debounce_by=None)]
    parts = [part for message in run.all_messages() for part in message.parts]
    thoughts = [part for part in parts if part.part_kind == "thinking"]
    return report, "".join(part.content for part in thoughts)


def langchain(url, api):
    model = ChatOpenAI(
        model=MODEL, base_url=url, api_key="none", max_retries=0, use_responses_api=api != "chat"
    )
    weather = tool(get_weather)
    with langsmith.tracing_context(enabled=False):
        history = [HumanMessage(QUESTION)]
        first, *rest = model.bind_tools([weather]).stream(history)
        message = sum(rest, first)
        history += [message, *map(weather.invoke, message.tool_calls)]
        *_, last = model.with_structured_output(Report).stream(history)
    return last, "".join(block.get("reasoning", "") for block in message.content_blocks)


def run_vercel(url, api, store):
    # A script on standard input finds its packages in the working folder.
    output = subprocess.check_output(
        [FOLDER / "node" / "bin" / "node", "--input-type=module", "-", url, api, store],
        input=Path(__file__).with_name("vercel.mjs").read_bytes(),
        cwd=FOLDER,
        env={},
        timeout=PATIENCE,
    )
    return json.loads(output)


def vercel(url, api):
    seen = run_vercel(url, api, store="false")
    assert seen["errors"] == []
    return Report(**seen["report"]), seen["reasoning"]
