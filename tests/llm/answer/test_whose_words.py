"""What is, and is not, part of an answer that a server withdrew, replayed or shared out."""

import pytest

from sse_events.llm import Delta, ResponsesToChat
from tests.llm.answer.drive import answer_of, read
from tests.llm.answer_parity import check_goes_fast, check_parity
from tests.llm.anthropic import wire as claude
from tests.llm.anthropic.wire import begin, delta, end, start, stop
from tests.llm.sdk import read_chat
from tests.llm.wire import event, function_call, lifecycle, message, run, sse, text_delta

WEB = {"type": "web_search_result_location", "url": "https://a.example"}
TEXT, FALLBACK = {"type": "text", "text": ""}, {"type": "fallback", "to": {"model": "m-2"}}


def said(index, text, citation=None):
    cited = [delta(index, "citations_delta", citation=citation)] if citation else []
    return start(index, TEXT), *cited, delta(index, "text_delta", text=text)


@pytest.mark.parametrize("think_tags", [False, True])
def test_text_that_a_fallback_withdrew_gives_way_to_its_replacement(think_tags):
    withdrawn = *said(0, "Step one", WEB | {"title": "Old"}), stop(0, incomplete=True)
    new = start(0, FALLBACK), stop(0), *said(1, "No.", WEB), stop(1)
    answer = read(claude.sse(begin(), *withdrawn, *new, *end()), think_tags=think_tags).answer
    assert (answer.text, answer.citations) == ("No.", [("https://a.example", None, 0, 3, WEB)])
    assert [block.get("text") for block in answer.history[0]["content"]] == [None, "No."]


def test_incomplete_text_that_nothing_replaces_is_kept_with_its_citation():
    body = claude.sse(begin(), *said(0, "Step", WEB), stop(0, incomplete=True), *end("max_tokens"))
    answer = answer_of(body)
    assert (answer.text, answer.citations[0][2:4], answer.history) == ("Step", (0, 4), [])


@pytest.mark.parametrize("think_tags", [False, True])
def test_a_replayed_delta_is_kept_and_not_yielded(think_tags):
    again = [delta(0, "text_delta", text=each) | {"replayed": True} for each in "abc"]
    new = [delta(0, "text_delta", text=each) | {"replayed": False} for each in "de"]
    body = claude.sse(begin(), start(0, TEXT), *again, *new, stop(0), *end())
    deltas, answer, _ = read(body, think_tags=think_tags)
    assert (deltas, answer.text) == ([Delta("text", "d"), Delta("text", "e")], "abcde")
    assert answer.history[0]["content"] == [{"type": "text", "text": "abcde"}]
    check_parity(body, think_tags=think_tags)


ROOT, HELPER = {"agent_name": "/root"}, {"agent_name": "/root/research"}


def agents_message(index, text, agent, on):
    """`on` says whether the items or their events name the agent."""
    item = message(text, id=f"m{index}", agent=agent)
    streamed = item if on == "items" else message(text, id=f"m{index}")
    place = {"output_index": index} | ({"agent": agent} if on == "events" else {})
    return item, [
        event("output_item.added", item=streamed | {"content": []}, **place),
        *(text_delta(each, item_id=f"m{index}") | place for each in text),
        event("output_text.done", item_id=f"m{index}", text=text, **place),
        event("output_item.done", item=streamed, **place),
    ]


@pytest.mark.parametrize("on", ["items", "events"])
def test_only_the_root_agent_speaks_but_any_agent_may_call(on):
    notes, helpers = agents_message(0, "Notes", HELPER, on)
    final, roots = agents_message(1, "Done", ROOT, on)
    output = [notes, final, function_call("a", arguments="{}", agent=HELPER)]
    body = sse(lifecycle("created"), *helpers, *roots, lifecycle("completed", output=output))
    deltas, answer, _ = read(body)
    assert "".join(each.text for each in deltas if each.kind == "text") == answer.text == "Done"
    assert ([call.id for call in answer.calls], answer.history) == (["a"], output)
    assert read_chat(run(ResponsesToChat(), body)).text == "Done"
    check_goes_fast(body, 7)
