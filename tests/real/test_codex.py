"""Codex through the gateway. conftest.py gives each test a network namespace of its own."""

import json
import re
import shlex

import pytest

from tests.gateway.process import KEY, Gateway
from tests.gateway.upstream import Chat
from tests.real import llama, llama_python, ollama
from tests.real.codex import Codex, codex_on, documented
from tests.real.script import answer, call, play, requests_to, thought

pytestmark = [pytest.mark.real, pytest.mark.codex]

# Codex chooses its prompt, tools and items by the model's name.
MODELS = {"current": "gpt-6.1-sol", "unknown": "unheard-of", "documented": None}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)

PATCH = "*** Begin Patch\n*** Update File: greeting.txt\n@@\n-Helo\n+Hello\n*** End Patch\n"
COMPACTION = "CONTEXT CHECKPOINT COMPACTION"  # From Codex's request for a summary.


def tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def said_by(role, request):
    return json.dumps([message for message in request["messages"] if message["role"] == role])


def test_the_documented_set_up_reasons_runs_a_command_and_edits_a_file(upstream, tmp_path):
    play(
        upstream,
        thought("Look first.") + call("call_1", "exec_command", cmd="cat greeting.txt"),
        thought("A letter is missing.") + call("call_2", "apply_patch", input=PATCH),
        answer("Fixed the typo."),
    )
    with codex_on(upstream.url, tmp_path) as (codex, gateway):
        greeting = codex.project / "greeting.txt"
        greeting.write_text("Helo\n")
        run = codex.ask("Fix the typo.")
        assert run.succeeded
        log = [gateway.log() for _ in upstream.requests] + gateway.unread_log()

    assert greeting.read_text() == "Hello\n"
    assert [(item["type"], item.get("text")) for item in run.items] == [
        ("reasoning", "Look first."),
        ("command_execution", None),
        ("reasoning", "A letter is missing."),
        ("file_change", None),
        ("agent_message", "Fixed the typo."),
    ]
    assert run.events[-1]["usage"]["output_tokens"] == 6
    assert [(line["route"], line["status"]) for line in log] == [("converted", 200)] * 3

    last = requests_to(upstream)[-1]
    assert last["model"] == "my-model"
    assert "apply_patch" in tool_names(last)
    assert [message["role"] for message in last["messages"]].count("system") == 1
    looked, shown, patched, applied = last["messages"][-4:]
    assert looked["reasoning_details"][0]["signature"] == "signed: Look first."
    assert patched["reasoning_details"][0]["signature"] == "signed: A letter is missing."
    assert (shown["tool_call_id"], applied["tool_call_id"]) == ("call_1", "call_2")
    assert "Helo" in shown["content"]


@pytest.mark.parametrize("by", ["catalog", "model_context_window"])
def test_codex_compacts_at_nine_tenths_of_the_documented_context(upstream, tmp_path, by):
    context = json.loads(documented("json"))["models"][0]["context_window"]
    set_up = () if by == "catalog" else ("my-model", [f"model_context_window={context}"])
    play(
        upstream,
        answer("One.", prompt_tokens=context * 88 // 100),
        answer("Two.", prompt_tokens=context * 91 // 100),
        answer("A summary."),
        answer("Three."),
    )
    with codex_on(upstream.url, tmp_path, *set_up) as (codex, _):
        assert [codex.ask("Count.").said for _ in range(3)] == [["One."], ["Two."], ["Three."]]
    compacting = [COMPACTION in said_by("user", request) for request in requests_to(upstream)]
    assert compacting == [False, False, True, False]


def test_env_key_gives_the_gateway_its_client_token(upstream, tmp_path):
    play(upstream, answer("Hello."))
    settings = ["model_providers.gateway.env_key='TOKEN'"]
    flags = "--api-key-env", "KEY", "--client-token-env", "TOKEN"
    with codex_on(upstream.url, tmp_path, settings=settings, flags=flags) as (codex, _):
        assert codex.ask("Greet me.").said == ["Hello."]
    assert [sent.headers["Authorization"] for sent in upstream.requests] == [f"Bearer {KEY}"]


def test_with_think_tags_codex_shows_only_the_answer_and_returns_the_block(upstream, tmp_path):
    written = "<think>\nBe polite.\n</think>\n\nHello."
    play(upstream, answer(written), answer("Goodbye."))
    with codex_on(upstream.url, tmp_path, flags=["--think-tags"]) as (codex, _):
        assert codex.ask("Greet me.").said == ["Hello."]
        assert codex.ask("Now leave.").said == ["Goodbye."]
    assert {"role": "assistant", "content": written} in requests_to(upstream)[1]["messages"]


def test_a_provider_named_openai_is_told_why_it_cannot_compact(upstream, tmp_path):
    play(upstream, answer("One.", prompt_tokens=1_000_000), answer("This is no summary."))
    settings = ["model_providers.gateway.name='OpenAI'"]
    with codex_on(upstream.url, tmp_path, settings=settings) as (codex, _):
        assert codex.ask("Count.").succeeded
        run = codex.ask("Count.")
    assert not run.succeeded
    assert "other than OpenAI" in run.events[-1]["error"]["message"]
    assert len(upstream.requests) == 1


@each_model
def test_a_sub_agent_gets_its_task_and_its_reply_comes_back(upstream, tmp_path, model):
    task, reply = "Count the files.", "There are 41 files."

    def next_step(request):
        if "Delegate." not in said_by("user", request):
            return answer(reply if task in said_by("user", request) else "I have no task.")
        spawn, wait = (
            next(name for name in tool_names(request) if name.endswith(wanted))
            for wanted in ("spawn_agent", "wait_agent")
        )
        results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        if not results:
            # Codex has two generations of these tools.
            naming = (
                {"task_name": "count", "fork_turns": "none"} if model == MODELS["current"] else {}
            )
            return call("call_1", spawn, message=task, **naming)
        if len(results) == 1 and reply not in said_by("user", request):
            agent = json.loads(results[0]).get("agent_id")
            return call("call_2", wait, **({"targets": [agent]} if agent else {}))
        return answer(reply if reply in json.dumps(request) else "I have no reply.")

    upstream.plays(lambda turn: turn.stream(Chat.opening, *next_step(json.loads(turn.body))))
    with codex_on(upstream.url, tmp_path, model) as (codex, _):
        run = codex.ask("Delegate.")
    assert run.succeeded
    assert run.said == [reply]


@each_model
def test_an_overflow_leads_to_compaction_and_then_a_good_turn(upstream, tmp_path, model):
    essay = "Words. " * 2000
    # As llama-server says it: test_llama.py holds the gateway to the real one.
    overflow = {"code": 400, "type": "exceed_context_size_error", "message": "Too many tokens."}

    def respond(turn):
        request = json.loads(turn.body)
        asked = said_by("user", request)
        if essay in said_by("assistant", request):
            turn.reply(json.dumps({"error": overflow}).encode(), status=400)
        elif COMPACTION in asked:
            turn.stream(Chat.opening, *answer("We wrote an essay."))
        else:
            turn.stream(Chat.opening, *answer("Gladly." if "Go on." in asked else essay))

    upstream.plays(respond)
    with codex_on(upstream.url, tmp_path, model) as (codex, _):
        assert codex.ask("Write an essay.").said == [essay]
        assert not codex.ask("Shorten it.").succeeded
        run = codex.ask("Go on.")
    assert run.succeeded
    assert run.said == ["Gladly."]
    assert "We wrote an essay." in said_by("user", requests_to(upstream)[-1])


@each_model
def test_a_stream_cut_after_its_reasoning_is_retried(upstream, tmp_path, model):
    # The second cut comes after text, which has closed the reasoning item, so Codex keeps that.
    cuts = [thought("Be polite."), [*thought("Be brief."), Chat.text("Hel")]]

    def respond(turn):
        if cuts:
            turn.start(Chat.opening, *cuts.pop(0))
            turn.hang_up()
        else:
            turn.stream(Chat.opening, *answer("Hello."))

    upstream.plays(respond)
    with codex_on(upstream.url, tmp_path, model) as (codex, gateway):
        run = codex.ask("Greet me.")
        assert [gateway.ended()[0] for _ in upstream.requests] == [502, 502, 200]
    assert run.succeeded
    assert run.said == ["Hello."]
    # Servers refuse an assistant message with neither text nor calls.
    assert [request["messages"][-1]["role"] for request in requests_to(upstream)] == ["user"] * 3


def test_codex_runs_a_command_for_a_real_model_whose_roles_must_alternate(tmp_path):
    with llama.serve(tmp_path / "log") as url, codex_on(url, tmp_path) as (codex, _):
        (codex.project / "weather.txt").write_text("Sunny and warm.\n")
        run = codex.ask("Run `cat weather.txt`")
    assert run.succeeded
    assert [item["type"] for item in run.items] == ["command_execution", "agent_message"]
    assert run.said == ["Sunny and warm."]


def test_the_documented_set_up_for_ollama_runs_a_command_with_the_whole_context(tmp_path):
    *create, start_gateway = documented("shell", "Ollama").strip().splitlines()
    [base_model] = re.findall(r"FROM ([\w.:-]+)", create[0])
    _, _, *flags = shlex.split(start_gateway)
    # With an effort, which Ollama refuses for this model.
    codex = Codex(tmp_path, None, ["model_reasoning_effort='low'"])
    codex.configure(documented("toml", "Ollama"))
    (codex.project / "weather.txt").write_text("Sunny and warm.\n")

    with ollama.serve(tmp_path, base_model, port=11434) as server:
        server.shell("\n".join(create))
        with Gateway(server.url, *flags):
            run = codex.ask("What is the weather?")
        parameters = server.shell("ollama show --parameters my-model")
        running = server.shell("ollama ps")

    assert run.succeeded
    assert [item["type"] for item in run.items] == ["command_execution", "agent_message"]
    assert "Sunny and warm." in run.items[0]["aggregated_output"]
    context = json.loads(documented("json"))["models"][0]["context_window"]
    assert re.search(rf"num_ctx +{context}\b", parameters)
    assert re.search(r"my-model.* 8192 ", running)  # The tiny model's most. The default is 4096.


def test_the_documented_set_up_for_llama_cpp_python_runs_a_command(tmp_path):
    arguments, flags = llama_python.documented_commands()
    llama_python.prepare(tmp_path)
    codex = Codex(tmp_path, None, [])
    (codex.project / "weather.txt").write_text("Sunny and warm.\n")
    with (
        llama_python.serve(tmp_path, *arguments, port=8080) as url,
        Gateway(url, *flags, *llama_python.PREDICTABLE),
    ):
        run = codex.ask("Call exec_command with `cat weather.txt`")
    assert run.succeeded
    assert [item["type"] for item in run.items] == ["command_execution", "agent_message"]
    assert run.said == ["Sunny and warm."]


@pytest.mark.parametrize("search", ["cached", "live"])
def test_codex_works_with_the_web_search_that_it_offers_unasked(upstream, tmp_path, search):
    play(upstream, answer("Hello."))
    with codex_on(upstream.url, tmp_path, settings=[f"web_search='{search}'"]) as (codex, gateway):
        assert codex.ask("Greet me.").said == ["Hello."]
        assert "tools.web_search" in gateway.log()["dropped"]


def test_the_documented_settings_halve_the_first_prompt(upstream, tmp_path):
    play(upstream, answer("Hello."), answer("Hello."))
    with codex_on(upstream.url, tmp_path) as (codex, _):
        assert codex.ask("Greet me.").succeeded
        codex.configure(documented("toml", "Ollama"))
        codex.resume = []
        assert codex.ask("Greet me.").succeeded
    whole, short = (len(request.body) for request in upstream.requests)
    assert short < whole / 2
