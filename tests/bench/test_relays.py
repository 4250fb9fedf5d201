import json
from itertools import product

import pytest

from sse_events.bench import _captures, _live, _relays
from sse_events.bench._llm_workloads import KINDS, PROTOCOLS, built_in
from sse_events.bench._race import Result
from sse_events.cli import main


@pytest.mark.parametrize(("protocol", "kind"), list(product(PROTOCOLS, KINDS)))
def test_every_contender_passes_the_check_and_a_lost_delta_fails_it(protocol, kind):
    answer = built_in(protocol, kind, 60, vendor_fields=True)
    assert not answer.text.isascii()
    for race in _relays.races([answer]):
        assert len(race.contenders) == 2
        for contender in race.contenders.values():
            results = list(contender(race.chunks))
            assert race.check(results)
            assert not race.check(results[:20] + results[21:])


def bench(tmp_path, capsys, *args, **captures):
    for name, chunks in captures.items():
        (tmp_path / f"{name}.sse").write_bytes(b"".join(chunks))
    status = main(["bench", "--json", "--seconds", "0", *args, str(tmp_path)])
    out, err = capsys.readouterr()
    return err if status else json.loads(out)["suites"]


@pytest.mark.slow
def test_the_relays_are_raced_on_the_captures_of_llms_and_summed_up_by_length(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(_live, "on_captures", lambda answers: None)
    suites = bench(
        tmp_path,
        capsys,
        long=built_in("chat", "text", 150).chunks,
        short=built_in("responses", "text", 5).chunks,
        feed=[b"data: 1\n\n"],
    )
    assert "captures" in suites
    rows = suites["relay-captures"]["summary"]
    assert [(row["contender"], row["captures"], row["timed"]) for row in rows] == [
        ("ChatToResponses", "150+ events", "1 of 1"),
        ("ChatToResponses", "all", "1 of 1"),
        ("ResponsesToChat", "all", "1 of 1"),
        ("Passthrough", "150+ events", "1 of 1"),
        ("Passthrough", "all", "2 of 2"),
    ]


def test_a_capture_that_a_converter_gives_up_on_is_not_timed(tmp_path, capsys):
    chunks = built_in("chat", "text", 9).chunks
    chunks[3] = b"data: {\n\n"
    assert "no capture is" in bench(tmp_path, capsys, "--suite", "relay-captures", bad=chunks)


def test_the_summary_weighs_by_time_and_says_what_it_left_out():
    times = {"a": (1, 8), "b": (3, 6), "c": (1, None)}
    results = [
        Result(workload, name, name == "peer", ns)
        for workload, pair in times.items()
        for name, ns in zip(("ours", "peer"), pair, strict=True)
    ]
    long, every = _captures.summarize(results, {"a": 300, "b": 100, "c": 150})
    assert (long["timed"], long["total_time"]) == ("1 of 2", 8)
    assert (every["timed"], every["total_time"], every["worst"]) == ("2 of 3", 5, 2)
    assert every["geometric_mean"] == pytest.approx(4)
