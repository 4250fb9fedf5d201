import json

import pytest
from google import genai
from google.genai import interactions as sdk
from pydantic import TypeAdapter

from sse_events.clients import open_stream
from sse_events.llm import AnswerStream, Passthrough, Reason, Usage
from sse_events.llm._watcher import Watcher
from sse_events.testing import FakeModel
from tests.llm.answer.drive import answer_of, read
from tests.llm.answer_parity import check_goes_fast, check_parity, check_smuggling, moves
from tests.llm.ending.parties import WHOLE, verdict
from tests.llm.interactions.wire import (
    BEGIN,
    CALL,
    SAYS,
    THOUGHT,
    arguments,
    delta,
    end,
    event,
    start,
    text,
)
from tests.llm.wire import DONE, payloads, run, sse
from tests.shared import shared_files


def test_a_turn_goes_back_as_its_steps_with_the_results_of_its_calls():
    answer = answer_of(BEGIN, THOUGHT, SAYS, CALL, arguments('{"a"', ":1}"), end("requires_action"))
    assert (answer.reasoning, answer.text, answer.id, answer.model) == ("Hm", "Hi", "i", "m")
    assert (answer.calls, answer.finish_reason) == ([("c", "f", '{"a":1}')], "tool_calls")
    assert answer.history + answer.results({"c": "Sunny"}) == [
        {"type": "thought", "signature": "c2ln", "summary": [text("Hm")]},
        {"type": "model_output", "content": [text("Hi")]},
        {"type": "function_call", "id": "c", "name": "f", "arguments": {"a": 1}},
        {"type": "function_result", "call_id": "c", "name": "f", "result": "Sunny"},
    ]


def test_steps_may_come_whole_at_their_start_or_only_in_the_last_event():
    steps = [
        {"type": "model_output", "content": [text("Hi")]},
        {"type": "function_call", "id": "c", "name": "f", "arguments": {"a": 1}},
    ]
    started = [event("step.start", index=index, step=step) for index, step in enumerate(steps)]
    for stream in [*started, end(steps=steps)], [end(steps=steps)]:
        answer = answer_of(BEGIN, *stream)
        assert (answer.text, answer.calls[0].json(), answer.history) == ("Hi", {"a": 1}, steps)


def test_a_tool_that_the_server_ran_is_in_the_history_and_is_no_call():
    answer = answer_of(
        BEGIN,
        start(0, "code_execution_call", id="x", signature=""),
        delta(0, "code_execution_call", arguments={"code": "1"}),
        start(1, "code_execution_result", call_id="x"),
        *(delta(1, "code_execution_result", result=piece) for piece in "12"),
        end(),
    )
    assert (answer.calls, answer.finish_reason) == ([], "stop")
    assert answer.history == [
        {"type": "code_execution_call", "id": "x", "arguments": {"code": "1"}},
        {"type": "code_execution_result", "call_id": "x", "result": "12"},
    ]


@pytest.mark.parametrize("waiting", [[], [("d", "g", "{}")]])
def test_a_function_that_an_agent_ran_itself_is_in_the_history_and_is_no_call(waiting):
    ran = start(3, "function_result", call_id="c"), delta(3, "function_result", result="ok")
    more = [start(4, "function_call", id=id, name=name) for id, name, _ in waiting]
    answer = answer_of(BEGIN, CALL, arguments('{"a":1}'), *ran, *more, end())
    assert (answer.calls, answer.finish_reason) == (waiting, "tool_calls" if waiting else "stop")
    assert answer.history[:2] == [
        {"type": "function_call", "id": "c", "name": "f", "arguments": {"a": 1}},
        {"type": "function_result", "call_id": "c", "result": "ok"},
    ]
    results = answer.results({call.id: "x" for call in answer.calls})
    assert [each["call_id"] for each in results] == [id for id, *_ in waiting]


def test_each_spelling_of_a_delta_in_googles_guides_is_read():
    def untyped(index, **fields):
        return event("step.delta", index=index, delta=fields)

    body = sse(
        *(BEGIN, start(0, "thought"), delta(0, "thought_summary", content={"text": "a"})),
        *(delta(0, "thought", text=each) for each in "bcd"),
        start(1, "model_output"),
        *(untyped(1, text=each) for each in "Report"),
        CALL,
        *(delta(2, "arguments", partial_arguments=each) for each in '{"a":1112}'),
        end("requires_action"),
    )
    answer = answer_of(body)
    assert (answer.reasoning, answer.text) == ("abcd", "Report")
    assert answer.history == [
        {"type": "thought", "summary": [text("abcd")]},
        {"type": "model_output", "content": [text("Report")]},
        {"type": "function_call", "id": "c", "name": "f", "arguments": {"a": 1112}},
    ]
    check_parity(body)


def test_a_sound_is_one_though_only_its_first_piece_names_the_format():
    first, more = (
        delta(1, "audio", mime_type="audio/l16", data="QQ=="),
        delta(1, "audio", data="Qg"),
    )
    [sound] = answer_of(BEGIN, SAYS, first, more, more, end()).media
    assert (sound.mime_type, sound.data) == ("audio/l16", b"ABB")


def test_work_that_a_limit_interrupted_does_not_go_back():
    work = start(2, "thought"), start(3, "google_search_call", id="s")
    answer = answer_of(BEGIN, SAYS, *work, end("incomplete"))
    assert answer.history == [{"type": "model_output", "content": [text("Hi")]}]


@pytest.mark.parametrize("code", ["safety", "recitation", "language", "spii", "content_blocked"])
def test_an_answer_that_was_blocked_is_not_worth_a_retry(code):
    error = read(BEGIN + event("error", error={"code": code, "message": "m"})).error
    assert (error.code, error.retryable) == (code, False)


def test_a_citations_bytes_become_characters_of_the_whole_text():
    cited = {"type": "url_citation", "url": "u", "title": "t", "start_index": 3, "end_index": 8}
    notes = [cited, cited | {"end_index": 99}, {"type": "word_info"}]
    more = start(2, "model_output"), delta(2, "text", text="é café")
    answer = answer_of(
        BEGIN, SAYS, *more, delta(2, "text_annotation_delta", annotations=notes), end()
    )
    first, beyond = answer.citations
    assert (answer.text[first.start : first.end], first.url, first.title) == ("café", "u", "t")
    assert (beyond.start, answer.history[1]["content"][0]["annotations"]) == (None, notes)


def test_an_image_is_media_and_goes_back_in_its_place():
    image = {"mime_type": "image/png", "data": "QQ=="}
    answer = answer_of(BEGIN, SAYS, delta(1, "image", **image), delta(1, "text", text="!"), end())
    assert [(each.mime_type, each.data) for each in answer.media] == [("image/png", b"A")]
    assert answer.history[0]["content"] == [text("Hi"), {"type": "image", **image}, text("!")]


@pytest.mark.parametrize(
    "status", ["incomplete", "budget_exceeded", "requires_continuation", "new"]
)
def test_a_call_that_a_limit_cut_is_not_offered_and_thoughts_alone_are_no_history(status):
    answer = answer_of(BEGIN, THOUGHT, CALL, arguments('{"a"'), end(status))
    assert (answer.finish_reason, answer.calls, answer.history) == ("length", [], [])


UPDATE = event("interaction.status_update", interaction_id="i", status="requires_continuation")
ENDINGS = {
    "failed": (end("failed"), Reason.UPSTREAM_ERROR),
    "cancelled": (end("cancelled"), Reason.UPSTREAM_ERROR),
    "an error": (event("error", error={"code": "x", "message": "m"}), Reason.UPSTREAM_ERROR),
    "a step's error": (start(2, "model_output", error={"message": "m"}), Reason.UPSTREAM_ERROR),
    "still running": (end("in_progress"), Reason.TRUNCATED),
    "[DONE]": (sse(DONE), Reason.TRUNCATED),
    "a second answer": (BEGIN + SAYS + end(), Reason.MALFORMED),
    "a status that says why": (UPDATE, WHOLE),
}


@pytest.mark.parametrize(("ending", "expected"), ENDINGS.values(), ids=ENDINGS)
def test_the_status_decides_the_ending(ending, expected):
    assert verdict("interactions", BEGIN, SAYS, ending) == expected


@pytest.mark.parametrize("status", ["created", "new"])
def test_the_status_of_the_first_event_ends_nothing(status):
    begin = event("interaction.created", interaction={"id": "i", "status": status})
    assert verdict("interactions", begin) is Reason.TRUNCATED
    assert answer_of(begin, SAYS, end()).finish_reason == "stop"


def test_the_schema_that_had_no_steps_is_not_judged():
    watcher = Watcher("/v1beta/interactions")
    watcher.feed(event("interaction.start", interaction={"id": "i", "status": "in_progress"}))
    watcher.feed(UPDATE + event("content.delta", index=0, delta=text("a")))
    assert watcher.end() is None


def test_status_updates_and_empty_deltas_do_not_move_the_answer():
    waiting = event("interaction.status_update", interaction_id="i", status="in_progress")
    idle = waiting, arguments(" \n"), delta(0, "thought_signature", signature="")
    work = arguments("{"), delta(0, "thought_signature", signature="s")
    assert moves(BEGIN, start(0, "thought"), CALL, *idle, *work)[3:] == [False] * 3 + [True] * 2


def test_deltas_go_fast_also_with_ids_and_running_usage():
    def counted(n):
        more = {"event_id": f"e{n}", "metadata": {"total_usage": {"total_output_tokens": n}}}
        return event("step.delta", index=1, delta=text(f"w{n}"), **more)

    body = sse(BEGIN, THOUGHT, SAYS, *map(counted, range(1, 5)), CALL, arguments(*"[1]"), end())
    check_goes_fast(body, 1 + 3 + 2)
    check_smuggling(body, b"w3")
    assert answer_of(body).usage == Usage(output_tokens=4)


@pytest.mark.parametrize("path", shared_files("interactions/*.sse"))
def test_a_recording_gives_what_its_events_say_in_steps_that_the_sdk_takes(path):
    body = path.read_bytes()
    events = [each for each in payloads(body) if each != DONE]
    deltas = [each["delta"] for each in events if "delta" in each]
    usage = events[-1]["interaction"]["usage"]
    answer = read(body).answer
    assert answer.text == "".join(each.get("text", "") for each in deltas)
    assert answer.reasoning == "".join(
        each["content"]["text"] for each in deltas if "content" in each
    )
    assert len(answer.citations) == len(
        {json.dumps(note) for each in deltas for note in each.get("annotations", ())}
    )
    assert all(answer.text[each.start : each.end].strip() for each in answer.citations)
    assert answer.usage.input_tokens + answer.usage.output_tokens == usage["total_tokens"]
    assert answer.raw_usage == usage
    assert [step["type"] for step in answer.history] == [
        each["step"]["type"] for each in events if "step" in each
    ]
    for step in answer.history + answer.results({call.id: "x" for call in answer.calls}):
        assert "Unknown" not in type(TypeAdapter(sdk.Step).validate_python(step)).__name__
    check_parity(body)
    run(relay := Passthrough(), body)
    assert (relay.stats.protocol, relay.stats.total_tokens) == (
        "interactions",
        usage["total_tokens"],
    )


@pytest.mark.slow
def test_the_sdk_gives_out_its_response_and_sends_a_history_unchanged():
    def ask(input):
        with client.interactions.create(model="m", input=input, stream=True) as events:
            return AnswerStream(open_stream(events.response)).answer()

    with (
        FakeModel() as model,
        genai.Client(api_key="k", http_options={"base_url": model.url}) as client,
    ):
        model.reply("Hi", reasoning="Hm", calls=[("f", {"a": 1})])
        answer = ask("Hello")
        ask(steps := answer.history + answer.results({answer.calls[0].id: "Sunny"}))
    assert model.requests[1].json()["input"] == steps
