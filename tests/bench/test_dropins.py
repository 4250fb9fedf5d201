import json

import pytest

from sse_events.bench import _dropins
from sse_events.bench._race import run
from sse_events.bench._workloads import Workload, chat_events, responses_events, text_events, write
from sse_events.clients import uninstall


@pytest.mark.slow
def test_every_contender_reads_its_stream_and_leaves_nothing_installed(monkeypatch):
    monkeypatch.setattr(_dropins, "HTTPX_EVENTS", 20)
    monkeypatch.setattr(_dropins, "SDK_EVENTS", 20)
    results = [result for race in _dropins.races() for result in run(race, 0)]
    assert len({result.workload for result in results}) == 8
    assert [result for result in results if not result.ratio] == []
    assert uninstall() == []


ERROR = ("message", json.dumps({"error": {"message": "overloaded"}}))


@pytest.mark.parametrize(
    ("events", "peers"),
    [
        ([*chat_events(3), ("message", "[DONE]")], ["openai"]),
        ([*chat_events(3), ERROR], ["openai"]),
        (responses_events(3), ["openai"]),
        ([("ping", '{"type": "ping"}'), *text_events("anthropic", 3)], ["anthropic"]),
        ([("message", "text"), ("message", "[1]")], []),
    ],
)
@pytest.mark.slow
def test_a_capture_is_raced_through_the_sdk_that_reads_it(events, peers):
    suite = _dropins.on_captures([Workload("capture", write(events), events)])
    results = [result for race in (suite.races() if suite else ()) for result in run(race, 0)]
    assert [result.contender for result in results if result.peer] == peers
    assert all(result.ratio for result in results)
