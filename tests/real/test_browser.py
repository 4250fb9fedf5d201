"""The page of examples/fastapi_chat.py, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sse_events.testing import FakeModel
from tests.llm.answer.example import serve_example
from tests.llm.wire import DONE, chunk, sse

pytestmark = pytest.mark.real

PATIENCE_MS = 60_000  # Only a failing test waits this long.


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.fail("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


@pytest.fixture
def page(browser, model):
    with serve_example(f"{model.url}/v1") as (_, url), browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(PATIENCE_MS)
        page.goto(url)
        yield page
        assert errors == []


def ask(page, question):
    """Returns the part of the page that has the reply."""
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask").click()
    return page.locator("section").last


def conversation(request):
    return [(each["role"], each["content"].strip()) for each in request.json()["messages"]]


def test_it_shows_a_call_and_its_answer_and_remembers_both(page, model):
    model.reply(calls=[("get_weather", {"city": "Paris"})], usage=(9, 3))
    model.reply("It is sunny.", usage=(20, 4))
    reply = ask(page, "Weather?")
    expect(reply.locator("small")).to_have_text("stop, 7 tokens")
    expect(reply.locator("article")).to_have_text(['get_weather {"city":"Paris"}', "It is sunny."])

    model.reply("Yes.")
    expect(ask(page, "Sure?").locator("article")).to_have_text("Yes.")
    assert conversation(model.requests[-1]) == [
        *(("user", "Weather?"), ("assistant", ""), ("tool", "Sunny and warm.")),
        *(("assistant", "It is sunny."), ("user", "Sure?")),
    ]


def test_stop_keeps_what_was_shown_for_the_next_question(page, model):
    model.reply("Once upon a time", fault="stall", after=2)
    reply = ask(page, "A story?")
    expect(reply.locator("article")).to_have_text("Once upon")
    page.get_by_role("button", name="Stop").click()
    expect(reply.locator("small")).to_have_text("Stopped.")

    model.reply("The end.")
    expect(ask(page, "Shorter.").locator("article")).to_have_text("The end.")
    expected = [("user", "A story?"), ("assistant", "Once upon"), ("user", "Shorter.")]
    assert conversation(model.requests[-1]) == expected
    expect(page.locator("article")).to_have_text(["Once upon", "The end."])


def test_a_long_answer_leaves_its_newest_words_and_stop_in_view(page, model):
    model.reply(calls=[("get_weather", {"city": "Paris"})], reasoning="Hm.\n" * 100)
    model.reply("Sunny and warm", fault="stall", after=1)
    reply = ask(page, "Weather?")
    expect(reply.locator("aside").first).to_contain_text("Hm.")
    expect(reply.get_by_text("Sunny")).to_be_in_viewport()
    page.evaluate("scrollTo(0, 0)")
    expect(stop := page.get_by_role("button", name="Stop")).to_be_in_viewport()
    stop.click()


@pytest.mark.parametrize("fault", ["cut", "reset", "error"])
def test_a_retry_replaces_what_the_failed_attempt_showed(page, model, fault):
    model.reply("It is 4 or so", fault=fault, after=3)
    model.reply("It is 42.")
    reply = ask(page, "How much?")
    expect(reply.locator("small")).to_contain_text("stop")
    expect(reply.locator("article")).to_have_text(["It is 42."])


def test_a_question_that_got_no_answer_can_be_asked_again(page, model):
    for _ in range(3):
        model.reply("It is 4 or so", fault="cut")
    reply = ask(page, "How much?")
    expect(reply.locator("small")).to_have_text("No answer. Try again.")
    expect(reply.locator("article")).to_have_count(0)

    model.reply("It is 42.")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("article")).to_have_text(["It is 42."])
    assert conversation(model.requests[-1]) == [("user", "How much?")]


def test_citations_become_links_and_a_models_markup_stays_text(page, model):
    cited = [
        {"type": "url_citation", "url_citation": {"url": url, "title": "<i>Atlas</i>"}}
        for url in ("https://atlas.example/paris", "javascript:alert(1)")
    ]
    model.replay(sse(chunk(content="<b>Paris</b>", annotations=cited), chunk("stop"), DONE))
    reply = ask(page, "Where?")
    expect(reply.get_by_role("link")).to_have_text(["<i>Atlas</i>"])
    expect(reply.get_by_role("link")).to_have_attribute("href", "https://atlas.example/paris")
    expect(reply.locator("p")).to_have_text("<b>Paris</b>")
