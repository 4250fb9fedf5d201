"""A new reasoning field, or a new kind of call, takes one row of one table and no other edit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import sse_events
from sse_events.llm._output._reasoning import unpack
from tests.llm.wire import DONE, call, chunk, event, lifecycle, payloads, sse

TURN = """
import json, sys
from sse_events.llm import translate_request

request, to, stream = json.load(sys.stdin)
relay = translate_request(request, to=to).relay()
sys.stdout.buffer.write(relay.feed(stream.encode()) + relay.finish())
"""
KIND = (
    "_responses/_call_kinds.py",
    "        CUSTOM,",
    'CallKind("sql_call", "sql", "sql_output", "sql", "query", "text", "response.sql"),',
)


def turn_with_row(folder, module, before, row, request, to, *stream):
    """Convert a stream with a copy of the package that has one more row."""
    package = shutil.copytree(Path(sse_events.__file__).parent, folder / "sse_events")
    table = package / "llm" / module
    source = table.read_text("utf-8")
    assert source.count(before) == 1
    table.write_text(source.replace(before, row + before), "utf-8")
    return subprocess.run(
        [sys.executable, "-c", TURN],
        input=json.dumps([request | {"model": "m"}, to, sse(*stream).decode()]).encode(),
        env=os.environ | {"PYTHONPATH": str(folder)},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout


def test_a_reasoning_field_is_one_row(tmp_path):
    row = "_chat/_reasoning.py", '("reasoning_text", "text"),', '("musing", "text"),'
    stream = *(chunk(musing=text) for text in "abc"), chunk("stop"), DONE
    [item] = json.loads(turn_with_row(tmp_path, *row, {"input": "hi"}, "chat", *stream))["output"]
    assert unpack(item["encrypted_content"]).text == {"musing": "abc"}


def test_a_kind_of_call_is_one_row_for_a_responses_upstream(tmp_path):
    item = {"type": "sql_call", "call_id": "c", "name": "db"}
    stream = event("output_item.added", item=item), event("sql.delta", delta="1")
    request = {"messages": [{"role": "user", "content": "hi"}]}
    body = turn_with_row(tmp_path, *KIND, request, "responses", *stream, lifecycle("completed"))
    [sent] = json.loads(body)["choices"][0]["message"]["tool_calls"]
    assert sent["function"] == {"name": "db", "arguments": '{"input":"1"}'}


def test_a_kind_of_call_is_one_row_for_a_chat_upstream(tmp_path):
    request = {"input": "hi", "tools": [{"type": "sql", "name": "db"}], "stream": True}
    stream = call(0, "c", "db", '{"input":"1"}'), chunk("stop"), DONE
    events = payloads(turn_with_row(tmp_path, *KIND, request, "chat", *stream))
    assert [each["delta"] for each in events if each["type"] == "response.sql.delta"] == ["1"]
    [item] = events[-1]["response"]["output"]
    assert (item["type"], item["query"]) == ("sql_call", "1")
