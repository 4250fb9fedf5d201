import json
import os
import re
import sys

import pytest

from sse_events import bench
from sse_events.bench._race import Race, Suite

CAPTURE = b": hi\n\nevent: e\ndata: 1\n\ndata: 2\n\n"


@pytest.fixture
def suites(monkeypatch):
    """Small suites in place of the real ones."""

    def races():
        yield Race("echo", [b"x"], 1, {"ours": iter, "theirs": iter}, [b"x"].__eq__, ["theirs"])

    def needs_more():
        raise ModuleNotFoundError(name="absent")

    made = [Suite("usual", races, 0), Suite("rare", races, 0, default=False)]
    monkeypatch.setattr(bench, "SUITES", [*made, Suite("needy", needs_more, 0, ["absent"])])


@pytest.mark.slow
@pytest.mark.usefixtures("suites")
@pytest.mark.parametrize(
    ("args", "ran"),
    [
        ([], ["usual", "needy"]),
        (["--suite", "rare"], ["rare"]),
        (["--suite", "rare", "--suite", "usual"], ["usual", "rare"]),
        (["--suite", "all"], ["usual", "rare", "needy"]),
    ],
)
def test_the_suite_flag_chooses_what_runs(cli, args, ran):
    assert list(json.loads(cli("bench", "--json", *args).out)["suites"]) == ran


@pytest.mark.usefixtures("suites")
def test_an_unknown_suite_is_refused_with_the_choices(cli):
    status, _, err = cli("bench", "--suite", "other")
    assert status == 2
    assert "usual, rare, needy, all" in err


@pytest.mark.usefixtures("suites")
def test_the_table_has_the_machine_the_figures_and_what_was_left_out(cli):
    status, out, _ = cli("bench", "--tables")
    assert status == 0
    assert re.match(rb"CPython 3\.\d+.* CPUs\ssse-events \d", out)
    assert re.search(rb"\secho\s  ours +[\d,]+ +[\d.,]+ +[\d.]+x\s  theirs .* 1\.00x\s", out)
    assert b"Skipped: needy needs absent.\nNot installed: absent.\n" in out


def test_a_capture_is_raced_alone_and_reported_as_json(cli):
    status, out, err = cli("bench", "--json", "--tables", "--seconds", 0, CAPTURE)
    report = json.loads(out)
    assert (status, list(report["suites"])) == (0, ["captures"])
    assert set(report["machine"]) == {"python", "system", "processor", "cpus"}
    assert report["versions"]["sse-events"]
    results = report["suites"]["captures"]["results"]
    pure = [row for row in results if row["contender"] == "Stream.events (pure)"]
    assert len(pure) == 2
    for row in pure:
        assert row["workload"] in err
        assert row["ns_per_event"] * row["mb_per_second"] == pytest.approx(1000 * len(CAPTURE) / 2)


def test_a_capture_that_was_cut_off_is_raced_on_its_whole_frames(cli):
    status, out, err = cli("bench", "--tables", "--seconds", 0, CAPTURE + b"data: 3")
    assert status == 0
    assert "7 bytes discarded" in err
    assert re.search(rb"  Stream.events \(pure\) +\d", out)


@pytest.mark.parametrize(
    ("capture", "cause"),
    [(b"", "no event"), (b": hi\n\n", "no event"), (b'{"error": 1}', "not an event stream")],
)
def test_a_capture_without_events_is_refused_by_name(cli, capture, cause):
    status, out, err = cli("bench", CAPTURE, capture)
    assert (status, out) == (1, b"")
    assert "2.sse: " in err
    assert cause in err


def test_a_folder_stands_for_the_streams_below_it(cli, tmp_path):
    (tmp_path / "inner").mkdir()
    assert "no stream" in cli("bench", tmp_path).err
    (tmp_path / "inner/good.sse").write_bytes(CAPTURE)
    (tmp_path / "error.sse").write_bytes(b"{}")
    status, out, err = cli("bench", "--tables", "--seconds", 0, tmp_path)
    assert status == 0
    assert b"good.sse" in out
    assert re.search("left out .*error.sse", err)


def test_a_suite_on_captures_needs_a_file(cli):
    assert cli("bench", "--suite", "relay-captures").status == 2


def test_without_a_flag_there_is_a_summary_and_no_table_or_progress(cli):
    status, out, err = cli("bench", "--seconds", 0, CAPTURE)
    assert (status, err) == (0, "")
    assert b"\nStream.events, in memory " in out
    assert b"ns an event" not in out


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.usefixtures("suites")
def test_a_terminal_shows_each_race_as_it_starts_and_is_left_clean(cli, monkeypatch):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as terminal:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", terminal)
            assert cli("bench").status == 0
        print("end", end="", file=terminal, flush=True)
        shown = b""
        while not shown.endswith(b"end"):
            shown += screen.read(4096)
    assert b"\r\x1b[K[1/2] usual: echo\r" in shown
    assert shown.endswith(b"\r\x1b[Kend")
