"""Under `install()`, a framework treats a bad answer as it treats a broken connection."""

import asyncio
import os
from contextlib import asynccontextmanager

import agents
import langsmith
import openai
import pydantic_ai
import pytest
from langchain_openai import ChatOpenAI
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from sse_events import IncompleteStreamError
from sse_events.clients import install, is_retryable, uninstall
from sse_events.testing import FakeModel

pytestmark = pytest.mark.real

TEXT, SECOND = "one two three four", "the second answer"
MESSAGES = [{"role": "user", "content": "Hi"}]

each_fault = pytest.mark.parametrize("fault", ["cut", "stall", "error"])
each_api = pytest.mark.parametrize("api", ["chat", "responses"])


@pytest.fixture
def model(fault):
    install(idle_timeout=0.3 if fault == "stall" else 600)
    with FakeModel() as model:
        yield model
    uninstall()


@pytest.fixture(scope="module")
def litellm():
    with pytest.MonkeyPatch.context() as patch:  # Otherwise it downloads these.
        for name in "MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS":
            patch.setitem(os.environ, f"LITELLM_LOCAL_{name}", "True")
        import litellm

        litellm.telemetry, litellm.suppress_debug_info = False, True
        yield litellm


def causes(error):
    while error:
        yield error
        error = error.__cause__ or error.__context__


def check(error, fault):
    """The framework's error stands on ours, and another try may mend it."""
    if fault == "cut":
        assert any(isinstance(cause, IncompleteStreamError) for cause in causes(error))
    if fault == "stall":
        assert any("the answer did not move for 0.3 s" in str(cause) for cause in causes(error))
    if fault != "error":
        assert is_retryable(error)


@asynccontextmanager
async def connected(model):
    async with openai.AsyncOpenAI(base_url=f"{model.url}/v1", api_key="k", max_retries=0) as client:
        yield client


@each_fault
@each_api
@pytest.mark.parametrize("is_async", [False, True])
def test_langchain_raises_retries_and_falls_back(model, fault, api, is_async):
    http, async_http = openai.DefaultHttpxClient(), openai.DefaultAsyncHttpxClient()
    chat = ChatOpenAI(
        http_client=http,  # Its own would outlive the loop.
        http_async_client=async_http,
        model="m",
        base_url=f"{model.url}/v1",
        api_key="k",
        streaming=True,
        use_responses_api=api == "responses",
    )
    handled = (Exception,) if fault == "error" else (openai.APIConnectionError,)

    async def ask(runnable):
        return (await runnable.ainvoke("Hi") if is_async else runnable.invoke("Hi")).text

    async def run():
        model.reply(TEXT, fault=fault)
        with pytest.raises(handled) as raised:
            await ask(chat)
        check(raised.value, fault)
        for patient in (
            chat.with_retry(retry_if_exception_type=handled, wait_exponential_jitter=False),
            chat.with_fallbacks([chat], exceptions_to_handle=handled),
        ):
            model.reply(TEXT, fault=fault)
            model.reply(SECOND)
            assert await ask(patient) == SECOND
        await async_http.aclose()

    with http, langsmith.tracing_context(enabled=False):
        asyncio.run(run())


async def ask_pydantic_ai(llm):
    agent = pydantic_ai.Agent(llm)
    agent.instrument = False
    async with agent.run_stream("Hi") as run:
        return await run.get_output()


@each_fault
@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel])
def test_pydantic_ai_raises_and_falls_back_until_the_first_word(model, fault, kind):
    async def run():
        async with connected(model) as client:
            llm = kind("m", provider=OpenAIProvider(openai_client=client))
            model.reply(TEXT, fault=fault)
            with pytest.raises(pydantic_ai.ModelAPIError) as raised:
                await ask_pydantic_ai(llm)
            check(raised.value, fault)
            model.reply("", fault=fault, after=0)
            model.reply(SECOND)
            assert await ask_pydantic_ai(FallbackModel(llm, llm)) == SECOND

    asyncio.run(run())


@each_fault
@pytest.mark.parametrize("kind", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_the_agents_sdk_raises_and_retries_until_the_first_word(model, fault, kind):
    agents.set_tracing_disabled(True)
    policy = (lambda _: True) if fault == "error" else agents.retry_policies.network_error()
    retry = agents.ModelRetrySettings(max_retries=1, policy=policy, backoff={"initial_delay": 0})

    async def ask(llm, **settings):
        agent = agents.Agent("a", model=llm, model_settings=agents.ModelSettings(**settings))
        result = agents.Runner.run_streamed(agent, "Hi")
        async for _ in result.stream_events():
            pass
        return result.final_output

    async def run():
        async with connected(model) as client:
            model.reply(TEXT, fault=fault)
            expected = openai.APIConnectionError
            if fault == "error":  # These are its own.
                expected = openai.APIError, agents.ModelBehaviorError
            with pytest.raises(expected) as raised:
                await ask(kind("m", client))
            check(raised.value, fault)
            # It never retries once it has passed on an event such as `keepalive`.
            if fault == "cut" or kind is agents.OpenAIChatCompletionsModel:
                model.reply("", fault=fault, after=0)
                model.reply(SECOND)
                assert await ask(kind("m", client), retry=retry) == SECOND

    asyncio.run(run())


@pytest.mark.filterwarnings("ignore:.*ReadOnly")  # pydantic says so of LiteLLM's own types.
@each_fault
@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "hosted_vllm"])
@pytest.mark.parametrize("is_async", [False, True])
def test_litellm_raises_and_falls_back(model, litellm, fault, provider, is_async):
    """Its async calls run on a transport of its own, and most providers on a parser of its own."""
    target = {"model": f"{provider}/m", "api_base": model.url, "api_key": "k"}
    router = litellm.Router(
        [{"model_name": name, "litellm_params": target} for name in ("first", "second")],
        fallbacks=[{"first": ["second"]}],
        num_retries=0,
    )

    async def ask(caller, **request):
        request |= {"messages": MESSAGES, "stream": True}
        if is_async:
            chunks = [chunk async for chunk in await caller.acompletion(**request)]
        else:
            chunks = list(caller.completion(**request))
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    async def run():
        model.reply(TEXT)
        assert await ask(litellm, **target) == TEXT
        model.reply(TEXT, fault=fault)
        with pytest.raises(openai.APIError) as raised:
            await ask(litellm, **target)
        check(raised.value, fault)
        model.reply("", fault=fault, after=0)
        model.reply(SECOND)
        assert await ask(router, model="first") == SECOND
        await litellm.close_litellm_async_clients()

    asyncio.run(run())
