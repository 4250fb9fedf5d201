import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_events.llm import ChatToResponses, Reason, ResponsesToChat
from sse_events.llm._output._reasoning import unpack
from tests.llm.contract import check_contract
from tests.llm.sdk import Reading, read_chat, read_responses, validate, validate_body
from tests.llm.wire import DONE, USAGE, ask_chat, call, chunk, payloads, run, sse

STOP = chunk("stop"), DONE
A, B = ("a", "f", '{"x":1}'), ("b", "g", '{"y":2}')


def convert(*stream):
    relay = ChatToResponses()
    output = run(relay, *stream)
    validate(output)
    return check_contract(relay, output)


def sdk_reads(*stream):
    convert(*stream)
    return read_responses(run(ChatToResponses(), *stream))


def final(*stream):
    return convert(*stream)[-1]["response"]


CALLS = {
    "one index, two ids": [call(0, *A), call(0, *B)],
    "no index": [call(None, "a", "f", '{"x"'), call(None, arguments=":1}"), call(None, *B)],
    "interleaved": [
        call(0, "a", "f", '{"x"'),
        call(1, "b", "g", '{"y"'),
        call(0, arguments=":1}"),
        call(1, arguments=":2}"),
    ],
    "interleaved by id": [
        call(0, "a", "f", '{"x"'),
        call(0, "b", "g", '{"y"'),
        call(0, "a", arguments=":1}"),
        call(0, "b", arguments=":2}"),
    ],
    "id and name repeated": [call(0, "a", "f", '{"x"'), call(0, "a", "f", ":1}"), call(1, *B)],
    "a new id on each fragment": [call(0, "a", "f", '{"x"'), call(0, "z", "", ":1}"), call(1, *B)],
    "the name comes late": [call(0, "a", None, '{"x"'), call(0, None, "f", ":1}"), call(1, *B)],
    "arguments as an object": [call(0, "a", "f", {"x": 1}), call(1, "b", "g", {"y": 2})],
    "summed up at the end": [
        call(0, "a", "f", '{"x"'),
        call(0, arguments=":1}"),
        call(1, *B),
        call(0, *A),
        call(1, arguments=B[2]),
    ],
    "{} before the arguments": [call(0, "a", "f", "{}"), call(0, arguments=A[2]), call(1, *B)],
    "a new id on an empty last fragment": [call(0, *A), call(0, "z", "", ""), call(1, *B)],
    "the head has another index": [call(-1, "a", "f"), call(0, arguments=A[2]), call(1, *B)],
    "indexes from 1": [call(1, *A), call(5, *B)],
}


@pytest.mark.parametrize("fragments", CALLS.values(), ids=CALLS)
def test_fragments_find_their_call(fragments):
    assert sdk_reads(*fragments, *STOP).calls == (A, B)


@pytest.mark.parametrize(
    "fragments",
    [
        [call(0, None, "f", "{}"), call(0, None, "f", "{}")],
        [call(None, "", "f", "{}"), call(None, "", "g", "{}")],
        [call(0, "same", "f", "{}"), call(1, "same", "g", "{}")],
        [call(0, None, "f"), call(1), call(1, None, "g")],
        [call(0, "null", "f", "{}"), call(0, "null", "g", "{}")],
    ],
)
def test_calls_without_ids_of_their_own_get_them(fragments):
    calls = sdk_reads(*fragments, *STOP).calls
    assert len({id for id, _, _ in calls if id}) == 2
    assert [arguments for _, _, arguments in calls] == ["{}", "{}"]


def test_a_piece_that_only_looks_repeated_is_kept():
    pieces = call(0, "a", "f", '{"}'), call(0, arguments='{"}')
    assert sdk_reads(*pieces, *STOP).calls == (("a", "f", '{"}{"}'),)


def test_a_name_in_pieces_is_joined():
    calls = sdk_reads(call(0, "a", "get_"), call(0, None, "time", "{}"), *STOP).calls
    assert calls == (("a", "get_time", "{}"),)


def test_the_older_function_call_is_a_call():
    fragments = chunk(function_call={"name": "f"}), chunk(function_call={"arguments": "{}"})
    assert sdk_reads(*fragments, chunk("function_call")).calls[0][1:] == ("f", "{}")


def test_a_custom_call_stays_custom():
    first = {"index": 0, "id": "a", "type": "custom", "custom": {"name": "sql", "input": "SEL"}}
    rest = {"index": 0, "custom": {"input": "ECT"}}
    [item] = final(chunk(tool_calls=[first]), chunk("stop", tool_calls=[rest]), DONE)["output"]
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "sql", "SELECT")


@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        ([call(0, "a", "f", '{"x"'), DONE], Reason.TRUNCATED),
        ([call(0, "a", None, "{}"), *STOP], Reason.MALFORMED),
        ([call(0, "a"), *STOP], Reason.MALFORMED),
        ([call(0, "a", f"{n}.") for n in range(1000)], Reason.MALFORMED),
        ([call(0, *A), chunk("tool_calls"), {"error": {"message": "m"}}], Reason.UPSTREAM_ERROR),
    ],
)
def test_a_call_that_cannot_be_trusted_is_never_done(stream, reason):
    relay = ChatToResponses()
    check_contract(relay, run(relay, *stream))
    assert relay.outcome == (502, reason)


@pytest.mark.parametrize(
    ("finish", "why"),
    [
        ("length", "max_output_tokens"),
        ("content_filter", "content_filter"),
        ("content_filter: RECITATION", "content_filter"),
    ],
)
@pytest.mark.parametrize("cut", ['{"y"', ""])
def test_a_limit_is_incomplete_and_the_call_that_it_cut_is_not_done(finish, why, cut):
    ending = chunk(finish), chunk("stop", top={"usage": USAGE}), DONE
    events = convert(call(0, *A), call(1, "b", "g", cut), *ending)
    done = [e["item"]["call_id"] for e in events if e["type"] == "response.output_item.done"]
    response = events[-1]["response"]
    assert done == ["a"]
    assert [item["status"] for item in response["output"]] == ["completed", "incomplete"]
    assert response["incomplete_details"] == {"reason": why}
    assert response["usage"]["total_tokens"] == 12


def test_output_keeps_its_order_as_items():
    stream = chunk(reasoning="r"), chunk(content="t"), call(0, *A), chunk(content="u")
    output = final(*stream, chunk(refusal="no"), chunk(reasoning="s"), *STOP)["output"]
    kinds = [item["type"] for item in output]
    assert kinds == ["reasoning", "message", "function_call", "message", "reasoning"]
    assert [part["type"] for part in output[3]["content"]] == ["output_text", "refusal"]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "reasoning_text"])
def test_reasoning_is_output_under_any_of_its_names(field):
    relay = ChatToResponses()
    output = run(relay, chunk(**{field: "h"}), chunk(**{field: "m"}), *STOP)
    assert read_responses(output).reasoning == "hm"
    assert (relay.stats.saw_output, relay.stats.skipped) == (True, 0)


def test_reasoning_in_several_fields_goes_out_once():
    details = [{"type": "reasoning.text", "text": "hm"}]
    all_three = chunk(reasoning="hm", reasoning_content="hm", reasoning_details=details)
    assert sdk_reads(all_three, chunk(reasoning_details=details), *STOP).reasoning == "hmhm"


@pytest.mark.parametrize("after", [[], [call(0, *A)]])
def test_signatures_on_text_do_not_split_the_message(after):
    signed = [chunk(content=text, extra_content={"vendor": text}) for text in "abc"]
    message, reasoning, *calls = final(*signed, *after, *STOP)["output"]
    assert (message["content"][0]["text"], len(calls)) == ("abc", len(after))
    assert unpack(reasoning["encrypted_content"]).opaque == {"extra_content": {"vendor": "c"}}


def whole_message(text):
    return chunk(choice={"delta": None, "message": {"content": text}})


@pytest.mark.parametrize(
    "stream",
    [
        [chunk(content="a"), chunk(content="b"), whole_message("ab")],
        [whole_message("a"), whole_message("b")],
        [chunk(top={"choices": [{"index": 0, "delta": {"content": text}} for text in "ab"]})],
        [chunk(top={"choices": [{"delta": {"content": text}} for text in ("ab", "other")]})],
        [chunk(content="ab", choice={"logprobs": -0.5})],
        [chunk(content="ab", top={"error": {"code": 0, "message": ""}})],
    ],
)
def test_text_is_sent_once(stream):
    assert sdk_reads(*stream, *STOP) == Reading(text="ab")


def test_each_delta_goes_out_in_the_call_that_completes_its_frame():
    relay = ChatToResponses()
    for payload in chunk(reasoning="x"), chunk(content="x"), call(0, "a", "f", "x"):
        frame = sse(payload)
        assert relay.feed(frame[:-1]) == b""
        assert payloads(relay.feed(frame[-1:]))[-1]["delta"] == "x"


def test_done_is_only_a_whole_payload():
    assert sdk_reads(chunk(content=DONE), chunk("stop", content="!"), DONE).text == "[DONE]!"


def test_created_waits_for_an_id():
    relay = ChatToResponses()
    assert relay.feed(sse({"id": "", "model": "", "created": 0, "choices": []})) == b""
    response = payloads(relay.feed(sse(chunk(role="assistant"))))[0]["response"]
    assert (response["id"], response["model"], response["created_at"]) == ("up-1", "m-1", 9)


def test_a_keepalive_is_in_progress_and_fixes_the_id():
    relay = ChatToResponses()
    first, second = relay.keepalive(), relay.keepalive()
    assert [event["type"] for event in payloads(second)] == ["response.in_progress"]
    events = check_contract(relay, first + second + run(relay, chunk(content="x"), *STOP))
    assert events[-1]["response"]["id"] == "resp_0"


def test_logprobs_are_kept_for_part_of_a_character():
    def token(text, content):
        entry = {"token": text, "logprob": -1, "top_logprobs": [{"token": "é", "logprob": -2.5}]}
        return chunk(content=content, choice={"logprobs": {"content": [entry]}})

    [part] = final(token("a", "a"), token("\ufffd", ""), *STOP)["output"][0]["content"]
    assert [entry["token"] for entry in part["logprobs"]] == ["a", "\ufffd"]
    assert part["logprobs"][0]["top_logprobs"] == [
        {"token": "é", "logprob": -2.5, "bytes": [195, 169]}
    ]


def test_a_citation_counts_from_its_own_part():
    citation = {"url": "u", "title": "t", "start_index": 4, "end_index": 6}
    cited = chunk(content="defg", annotations=[{"type": "url_citation", "url_citation": citation}])
    output = final(chunk(content="abc"), call(0, *A), cited, *STOP)["output"]
    expected = {"type": "url_citation", **citation, "start_index": 1, "end_index": 3}
    assert output[2]["content"][0]["annotations"] == [expected]


def test_usage_keeps_its_details_and_its_last_counts():
    details = {"completion_tokens_details": {"reasoning_tokens": 2, "audio_tokens": 1}}
    usages = {**USAGE, "completion_tokens": 1}, {**USAGE, **details, "prompt_cache_hit_tokens": 3}
    nulls = dict.fromkeys(USAGE)
    usage = final(*(chunk("stop", top={"usage": each}) for each in (*usages, nulls)))["usage"]
    assert usage == {
        "input_tokens": 7,
        "output_tokens": 5,
        "total_tokens": 12,
        "input_tokens_details": {"cached_tokens": 3, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 2, "audio_tokens": 1},
    }


@pytest.mark.parametrize(
    "where", [{"top": {"x_any": {"usage": USAGE}}}, {"choice": {"usage": USAGE}}]
)
def test_usage_is_found_under_a_vendors_key(where):
    assert sdk_reads(chunk("stop", **where)).usage == (7, 5, 12)


def test_counts_may_be_written_as_floats():
    usage = {name: float(count) for name, count in USAGE.items()}
    assert sdk_reads(chunk("stop", top={"usage": usage})).usage == (7, 5, 12)


def test_usage_is_not_invented():
    assert final(chunk(content="x"), *STOP)["usage"] is None


def test_what_responses_cannot_carry_is_skipped_and_counted():
    relay = ChatToResponses()
    second = chunk("length", content="no", choice={"index": 1})
    output = run(relay, chunk(content="a", videos=[{}], vendor=1, empty=None), second, *STOP)
    assert read_responses(output) == Reading(text="a")
    assert relay.stats.skipped == 3


texts = st.text(max_size=6).map("-{}".format)  # Arguments that start like JSON could be cut.
steps = st.tuples(st.sampled_from(["content", "refusal", "reasoning_content", 0, 1, 2]), texts)


@pytest.mark.slow
@given(st.lists(steps, max_size=12))
def test_there_and_back_again_keeps_the_meaning(steps):
    stream, joined = [], {}
    for target, text in steps:
        if isinstance(target, str):
            stream.append(chunk(**{target: text}))
        else:
            head = () if target in joined else (f"id{target}", f"f{target}")
            stream.append(call(target, *head, arguments=text))
        joined[target] = joined.get(target, "") + text
    expected = Reading(
        *(joined.get(name, "") for name in ("content", "refusal", "reasoning_content")),
        tuple((f"id{n}", f"f{n}", text) for n, text in joined.items() if isinstance(n, int)),
        (7, 5, 12),
    )
    there = run(ChatToResponses(), *stream, chunk("stop", top={"usage": USAGE}), DONE)
    back = run(ResponsesToChat(), there)
    assert read_responses(there) == read_chat(back) == expected
    assert read_responses(run(ChatToResponses(), back)) == expected


@pytest.mark.parametrize("token", ["6", "0", "-1", "1.50", "true"])
@pytest.mark.parametrize("key", ["delta", "message"])
def test_a_token_that_comes_as_a_json_value_is_its_text(token, key):
    frame = f'{{"id":"i","choices":[{{"{key}":{{"content":{token}}}}}]}}'
    assert sdk_reads(frame, frame, *STOP).text == token * 2


def test_reasoning_may_come_as_a_number_too():
    assert sdk_reads(chunk(reasoning="a"), chunk(reasoning=6), *STOP).reasoning == "a6"


@pytest.mark.parametrize(
    "empty",
    [{"id": "", "choices": None, "usage": None}, {"choices": None}, {"id": "", "model": ""}],
)
def test_a_chunk_with_nothing_in_it_is_skipped(empty):
    relay = ChatToResponses()
    output = run(relay, empty, chunk(content="a"), empty, chunk(content="b"), *STOP)
    assert (read_responses(output), relay.stats.skipped) == (Reading(text="ab"), 2)


@pytest.mark.parametrize(("finish", "ending"), [("stop", "completed"), ("length", "incomplete")])
def test_every_choice_of_a_one_choice_request_is_that_choice(finish, ending):
    words = [chunk(content=word, choice={"index": n}) for n, word in enumerate("abc")]
    output = run(ask_chat(stream=True)(), *words, chunk(finish, choice={"index": 3}))
    assert read_responses(output) == Reading(text="abc", ending=ending)


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (chunk("stop", choice={"native_finish_reason": "network_error"}), Reason.UPSTREAM_ERROR),
        (chunk("repetition"), Reason.INCOMPLETE),
        (b'{"error":{"message":"x"}}\n\n', Reason.UPSTREAM_ERROR),
    ],
)
def test_an_ending_that_is_bad_in_any_dialect_is_not_completed(last, reason):
    relay = ChatToResponses()
    check_contract(relay, run(relay, chunk(content="a"), last, DONE))
    assert relay.outcome.reason is reason


def test_done_with_no_chunk_before_it_fails():
    relay = ChatToResponses()
    check_contract(relay, run(relay, b": busy\n\n", DONE))
    assert relay.outcome.status == 502


SETTINGS = {
    "instructions": "Be brief.",
    "temperature": 0.5,
    "max_output_tokens": 99,
    "text": {"format": {"type": "json_object"}},
    "tools": [{"type": "function", "name": "f"}],
}


@pytest.mark.parametrize("settings", [{}, SETTINGS], ids=["defaults", "echo"])
@pytest.mark.parametrize("finish", ["tool_calls", "length"])
def test_a_response_is_valid_for_the_sdk_and_for_open_responses(settings, finish):
    first = chunk(reasoning="r", top={"created": 9.5, "usage": USAGE})
    stream = first, chunk(content="t"), chunk(refusal="no"), call(0, *A), chunk(finish), DONE
    validate(run(ask_chat(stream=True, **settings)(), *stream))
    body = run(ask_chat(**settings)(), *stream)
    validate_body(body)
    assert json.loads(body)["temperature"] == settings.get("temperature", 1)
