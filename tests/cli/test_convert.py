import json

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


@pytest.mark.parametrize("stream", [sse({"error": {"message": "m"}}), sse(DONE)])
def test_stats_that_show_a_failure_have_the_exit_status_1(cli, stream):
    status, out, _ = cli("inspect", "--stats", stream)
    assert (status, json.loads(out)["status"]) == (1, 502)


def test_stats_never_call_a_stream_complete_that_a_limit_stopped(cli):
    status, out, _ = cli("inspect", "--stats", "--max-frame-bytes", 9, b"data: far too long\n\n")
    assert (status, json.loads(out)["reason"]) == (1, "size_limit")


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize(("args", "stream"), [(TO_RESPONSES, CHAT), (TO_CHAT, RESPONSES)])
def test_a_capture_that_an_editor_trimmed_is_not_blamed_on_the_upstream(cli, args, stream, lost):
    status, _, err = cli(*args, stream[:-lost])
    assert (status, "no blank line" in err, "upstream" in err) == (1, True, False)


def test_a_file_needs_its_protocols(cli):
    status, _, err = cli("convert", "--from", "chat", CHAT)
    assert (status, "--from and --to are required" in err) == (2, True)


@pytest.fixture
def folder(tmp_path):
    """Makes a gateway's capture of a Responses client with a custom tool."""

    def make(settings=None, request=None, response=None, log=None):
        call = {"index": 0, "id": "c", "function": {"name": "run", "arguments": '{"input":"ls"}'}}
        tools = [{"type": "custom", "name": "run"}]
        files = {
            "capture.json": {"version": 1, "protocol": "chat", "set": {"model": "m"}}
            | (settings or {}),
            "client-request.body": {"input": "Hi", "tools": tools, "stream": True}
            | (request or {}),
            **({"log.json": log} if log else {}),
        }
        for name, value in files.items():
            (tmp_path / name).write_text(json.dumps(value))
        response = response or sse(chunk(tool_calls=[call]), chunk("tool_calls"), DONE)
        (tmp_path / "upstream-response.body").write_bytes(response)
        return tmp_path

    return make


def test_a_captured_folder_is_replayed_with_its_request(cli, folder):
    status, out, _ = cli("convert", folder(log={"upstream_status": 200}))
    [item] = payloads(out)[-1]["response"]["output"]
    assert (status, item["type"], item["input"]) == (0, "custom_tool_call", "ls")


def test_a_replay_for_a_client_that_asked_for_no_stream_is_one_body(cli, folder):
    status, out, _ = cli(*TO_RESPONSES, folder(request={"stream": False}))
    assert (status, json.loads(out)["status"]) == (0, "completed")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"settings": {"route": "transparent"}}, "converted nothing"),
        ({"settings": {"version": 2}}, "capture.json"),
        ({"request": {"input": 5}}, "the request is refused"),
        ({"log": {"upstream_status": 429}}, "status 429"),
        ({"log": {"upstream_status": None}}, "never answered"),
        ({"response": b'{"error":{"message":"m"}}'}, "upstream_error"),
        ({"response": sse(chunk(content="hi"))}, "truncated"),
    ],
)
def test_a_replay_that_fails_names_the_cause(cli, folder, files, cause):
    status, _, err = cli("convert", folder(**files))
    assert (status, cause in err) == (1, True), err


def test_a_folder_must_be_a_capture_and_agree_with_the_flags(cli, folder, tmp_path):
    assert "has no capture.json" in cli("convert", tmp_path).err
    assert cli(*TO_CHAT, folder()).status == 2


@pytest.mark.parametrize("command", [TO_CHAT, ("bench",), ("serve",)], ids=lambda c: c[0])
def test_a_url_is_answered_with_the_curl_pipe_and_not_quoted(cli, command):
    status, _, err = cli(*command, "http://127.0.0.1/v1?key=secret")
    assert (status, "secret" in err) == (1, False)
    assert f"curl -sN URL | sse-events {' '.join(command)}" in err
