import json
import subprocess
import sys

import pytest

from sse_events.llm import ChatToResponses, ResponsesToChat
from tests.llm.wire import DONE, USAGE, chunk, lifecycle, payloads, run, sse, text_delta

CHAT = sse(chunk(content="hi"), chunk("stop", top={"usage": USAGE}), DONE)
RESPONSES = sse(text_delta("hi"), lifecycle("completed"))
TO_RESPONSES = "convert", "--from", "chat", "--to", "responses"
TO_CHAT = "convert", "--from", "responses", "--to", "chat"


def test_both_directions_give_the_converters_bytes(cli):
    assert cli(*TO_RESPONSES, CHAT) == (0, run(ChatToResponses(), CHAT), "")
    assert cli(*TO_CHAT, RESPONSES) == (0, run(ResponsesToChat(), RESPONSES), "")


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (sse(chunk(content="hi")), "truncated at frame 1"),
        (sse(chunk(content="hi"), "{"), "malformed at frame 2"),
        (sse({"error": {"message": "m"}}), "upstream_error"),
        (RESPONSES, "Is the input a chat stream?"),
        (b'{"error": {}}', "looks like JSON"),
        (CHAT.decode().encode("utf-16"), "UTF-16"),
    ],
)
def test_a_failure_ends_the_output_with_an_error_and_names_its_cause(cli, stream, cause):
    status, out, err = cli(*TO_RESPONSES, stream)
    assert (status, payloads(out)[-1]["type"]) == (1, "response.failed")
    assert cause in err


@pytest.mark.parametrize("flag", ["--max-frame-bytes", "--max-line-bytes"])
def test_a_size_limit_names_the_frame_and_the_flag(cli, flag):
    status, _, err = cli(*TO_RESPONSES, flag, "50", CHAT)
    assert (status, "at frame 1" in err, flag in err) == (1, True, True)


def test_the_protocols_must_differ(cli):
    status, _, err = cli("convert", "--from", "chat", "--to", "chat", CHAT)
    assert (status, "must differ" in err) == (2, True)


def test_standard_input_is_converted_as_it_arrives_and_left_at_the_terminal(spawn):
    process = spawn(*TO_CHAT)
    process.stdin.write(sse(text_delta("hi")))
    assert payloads(process.stdout.read(9999))[-1]["choices"][0]["delta"] == {"content": "hi"}
    process.stdin.write(sse(lifecycle("completed")))
    assert process.wait(30) == 0


def test_stats_are_one_line_of_json(cli):
    status, out, _ = cli("inspect", "--stats", CHAT)
    stats = json.loads(out)
    assert (status, stats["status"], stats["total_tokens"], stats["frames"]) == (0, 200, 12, 3)


@pytest.mark.parametrize("tail", [b"", b"data: {"])
def test_stats_of_a_cut_answer_are_printed_and_fail(cli, tail):
    status, out, _ = cli("inspect", "--stats", sse(chunk(content="hi")) + tail)
    stats = json.loads(out)
    assert (status, stats["reason"], stats["discarded_bytes"]) == (1, "truncated", len(tail))


def test_stats_never_call_a_stream_complete_that_a_limit_stopped(cli):
    status, out, _ = cli("inspect", "--stats", "--max-frame-bytes", 9, b"data: far too long\n\n")
    assert (status, json.loads(out)["reason"]) == (1, "size_limit")


@pytest.mark.parametrize("args", [TO_CHAT, ("inspect", "--stats")])
def test_without_the_extra_it_says_what_to_install(args):
    bare = "import sys, sse_events.cli as cli; sys.modules['msgspec'] = None; sys.exit(cli.main())"
    ran = subprocess.run([sys.executable, "-c", bare, *args], capture_output=True, input=b"")
    assert ran.returncode == 1
    assert ran.stderr == b"sse-events: this needs msgspec: pip install 'sse-events[llm]'\n"
