"""The models that builders make, against those that the SDKs make."""

import copy
import json
import pickle
from datetime import datetime
from functools import partial, wraps

import anthropic
import httpx2
import openai
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai._base_client import BaseClient
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent

from sse_events import encode
from sse_events.clients import accelerate, install
from sse_events.clients._dropins import _builders, _models
from sse_events.clients._dropins._annotations import Unlearnable
from tests.clients.dropins.sdks import describe, make_client
from tests.clients.server import SSE

DECLARED = {
    "chat": ChatCompletionChunk,
    "responses": ResponseStreamEvent,
    "anthropic": anthropic.types.RawMessageStreamEvent,
}
RESPONSE = httpx2.Response(200, headers=SSE, request=httpx2.Request("POST", "http://127.0.0.1/"))


def chunk(delta, **choice):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return {**head, "choices": [{"index": 0, "delta": delta, **choice}]}


PLACE = {"item_id": "i", "output_index": 0, "content_index": 0, "sequence_number": 3}
LOGPROB = {"token": "a", "logprob": -0.5, "bytes": [97], "top_logprobs": []}
CALL = {"index": 0, "id": "t", "type": "function", "function": {"name": "f", "arguments": "{"}}
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3, "cost": {"usd": [0.1]}}
PART = {"type": "output_text", "text": "a", "annotations": []}
MESSAGE = {"type": "message", "id": "i", "role": "assistant", "status": "completed"}
BODY = {"id": "r", "object": "response", "created_at": 1, "model": "m", "temperature": 1}
BODY |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "metadata": {"a": "b"}}
TEXT = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "a"}}
TOOL = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": [1, "b"]}}
USUAL = [
    ("chat", chunk({"content": "a"}, finish_reason=None)),
    ("chat", chunk({"role": "assistant", "reasoning": "a"}, finish_reason="stop", seed=5)),
    ("chat", chunk({"content": [{"type": "thinking", "thinking": "a"}]})),
    ("chat", chunk({"tool_calls": [CALL]}, logprobs={"content": [LOGPROB]}) | {"usage": USAGE}),
    ("responses", {"type": "response.output_text.delta", **PLACE, "delta": "a", "logprobs": []}),
    ("responses", {"type": "response.content_part.added", **PLACE, "part": PART}),
    ("responses", {"type": "response.unheard_of", **PLACE, "delta": "a"}),
    (
        "responses",
        {
            "type": "response.completed",
            "sequence_number": 9,
            "response": {**BODY, "output": [{**MESSAGE, "content": [PART]}]},
        },
    ),
    ("anthropic", TEXT),
    ("anthropic", {"type": "content_block_start", "index": 1, "content_block": TOOL}),
    (
        "anthropic",
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 4},
        },
    ),
]
each_usual = pytest.mark.parametrize(("api", "payload"), USUAL)

TEXTS = ["", "1", "1.5", "true", "stop", "auto", "refusal", "text_delta", "error", "\ud83d", "é"]
INTS = [0, 1, -1, 2**53, 2**53 + 1, 2**64, 10**400]
FLOATS = [0.0, -0.0, 1.0, 0.5, 1e300, float("inf"), float("nan")]
LIKE = {str: TEXTS, int: INTS, float: FLOATS, bool: [True, False]}
KEYS = st.sampled_from(
    ["x", "type", "text", "index", "usage", "_fields_set", "_x", "schema", "schema_", "'\"\\"]
)
ODD = st.recursive(
    st.sampled_from([None, True, False, *TEXTS, *INTS, *FLOATS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=3,
)


def places(value):
    """Each container in a payload, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def fresh(payload):
    return json.loads(json.dumps(payload))


def spoil(draw, payload):
    """The payload with one value replaced, removed, added, moved or put in a list."""
    payload = fresh(payload)
    holder, key = draw(st.sampled_from([*places(payload)] or [({"x": 0}, "x")]))
    match draw(st.sampled_from(["replace", "remove", "add", "move", "wrap"])):
        case "remove":
            del holder[key]
        case "add" if isinstance(holder, dict):
            holder[draw(KEYS)] = draw(ODD)
        case "move" if isinstance(holder, dict):
            holder[key] = holder.pop(key)
        case "wrap":
            holder[key] = [holder[key]]
        case _:
            holder[key] = draw(ODD)
    return payload


def with_one_value_changed(payload):
    """Payloads that keep the keys and types, and so are those that a builder could mistake."""
    payload = fresh(payload)
    for holder, key in places(payload):
        original = holder[key]
        for holder[key] in LIKE.get(type(original), ()):
            yield fresh(payload)
        holder[key] = original


def process(client, api, payload):
    return client._process_response_data(
        data=fresh(payload), cast_to=DECLARED[api], response=RESPONSE
    )


def result(client, api, payload):
    try:
        return describe(process(client, api, payload))
    except Exception as error:
        return type(error)


def repeat(client, api, payload, times=_models.ENOUGH_PAYLOADS):
    for _ in range(times):
        process(client, api, payload)


def taught(api, payload):
    """An accelerated client that has seen the payload's shape often enough to learn it."""
    client = accelerate(make_client("sync", api, b"\n"))
    repeat(client, api, payload)
    return client


@pytest.fixture(scope="module")
def plain():
    return {api: make_client("sync", api, b"\n") for api in DECLARED}


@pytest.fixture
def lessons(monkeypatch):
    """The payloads that were learnt from, whether or not that gave a builder."""
    payloads = []

    def learn(payload, *args):
        payloads.append(payload)
        return _builders.learn(payload, *args)

    monkeypatch.setattr(_models, "learn", learn)
    return payloads


@pytest.fixture
def built(monkeypatch):
    """The models that builders have made."""
    models = []

    def learn(*args):
        builder = _builders.learn(*args)

        def spy(payload):
            if (model := builder(payload)) is not None:
                models.append(model)
            return model

        return spy

    monkeypatch.setattr(_models, "learn", learn)
    return models


@each_usual
def test_a_shape_is_learnt_and_any_value_in_it_gives_the_sdks_model(api, payload, plain, built):
    client = taught(api, payload)
    assert built == []
    assert process(client, api, payload) is built[0]
    for other in with_one_value_changed(payload):
        assert result(client, api, other) == result(plain[api], api, other)


@pytest.mark.slow
@each_usual
@settings(max_examples=15, deadline=None, derandomize=True)
@given(data=st.data())
def test_odd_payloads_give_the_sdks_models(api, payload, plain, data):
    for _ in range(data.draw(st.integers(1, 3))):
        payload = spoil(data.draw, payload)
    others = [spoil(data.draw, payload) for _ in range(3)]
    client = make_client("sync", api, b"\n")
    hook = _models.with_builders(type(client)._process_response_data)  # It has learnt nothing.
    client._process_response_data = partial(hook, client)
    for _ in range(_models.ENOUGH_PAYLOADS):
        result(client, api, payload)
    for each in [payload, *[*with_one_value_changed(payload)][::3], *others]:
        assert result(client, api, each) == result(plain[api], api, each)


def mutable_parts(value):
    if isinstance(value, pydantic.BaseModel):
        yield value
        for held in vars(value), value.model_extra, value.model_fields_set:
            yield from mutable_parts(held)
    elif isinstance(value, dict | list | set):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from mutable_parts(item)


@each_usual
def test_no_two_models_share_anything_mutable(api, payload, plain):
    client = taught(api, payload)
    parts = [part for _ in range(5) for part in mutable_parts(process(client, api, payload))]
    assert len(set(map(id, parts))) == len(parts)
    for part in parts:
        if not isinstance(part, pydantic.BaseModel):
            part.clear()
    assert result(client, api, payload) == result(plain[api], api, payload)


def test_a_built_model_can_be_changed_copied_pickled_and_dumped(plain):
    api, payload = USUAL[3]
    ours, theirs = process(taught(api, payload), api, payload), process(plain[api], api, payload)
    for model in ours, theirs:
        model.choices[0].delta.content, model.note = "b", 1
    assert ours == theirs == copy.deepcopy(ours) == pickle.loads(pickle.dumps(ours))
    assert ours.to_json() == theirs.to_json()


def test_a_timestamp_in_a_float_field_does_not_make_a_new_shape(built):
    api, payload = USUAL[7]
    later = payload | {"response": payload["response"] | {"created_at": 2}}
    assert process(taught(api, payload), api, later) is built[0]
    assert repr(built[0].response.created_at) == "2.0"


@pytest.mark.parametrize("items", [[1, 2, 3], [], [1, True], [1, 2.0], [1, "2"], [1, None]])
def test_a_list_of_ints_may_have_any_length(items, plain, built):
    def payload(items):
        return chunk({}, logprobs={"content": [LOGPROB | {"bytes": items}]}, token_ids=items)

    client, other = taught("chat", payload([97])), payload(items)
    assert result(client, "chat", other) == result(plain["chat"], "chat", other)
    assert len(built) == (items == [1, 2, 3])


def test_a_payloads_text_is_never_code(plain, built):
    text = "'\"); raise SystemExit #\n{x}\\"
    payload = chunk({text: text, "role": text})
    assert result(taught("chat", payload), "chat", payload) == result(
        plain["chat"], "chat", payload
    )
    assert len(built) == 1


@pytest.mark.parametrize(
    ("api", "payload"),
    [
        ("chat", chunk({"many": [0] * _models.MAX_VALUES})),
        ("chat", chunk({"role": "x" * 1000})),
        ("chat", chunk({"x" * 1000: 1})),
        ("chat", chunk({}) | {"x" * 2000: 1}),
        ("anthropic", {"type": "message_delta", "delta": {"container": {"expires_at": "2026"}}}),
    ],
    ids=["many values", "long enum", "long key", "long top key", "date"],
)
def test_what_is_too_large_to_keep_or_depends_on_its_text_is_left_to_the_sdk(
    api, payload, plain, built
):
    assert result(taught(api, payload), api, payload) == result(plain[api], api, payload)
    assert built == []


def test_a_users_model_is_never_learnt():
    class Stamped(openai.BaseModel):
        at: datetime = pydantic.Field(default_factory=datetime.now)

    with pytest.raises(Unlearnable):
        _builders.learn({}, Stamped, Stamped(), lambda data: Stamped())


def test_a_builder_that_does_not_give_the_sdks_model_is_dropped():
    def construct(data):
        return ChatCompletionChunk.construct(id=data["id"].upper() + "!")

    with pytest.raises(Unlearnable, match="seemed variable"):
        _builders.learn({"id": "a"}, ChatCompletionChunk, construct({"id": "a"}), construct)


@pytest.mark.parametrize(("extras", "needed"), [(0, 32), (91, 10), (240, 4)])
def test_a_shape_is_learnt_only_once_it_has_come_often_for_its_size(extras, needed, lessons):
    client = accelerate(make_client("sync", "chat", b"\n"))
    payload = chunk({f"key{number}": "a" for number in range(extras)})
    repeat(client, "chat", payload, needed - 1)
    assert lessons == []
    repeat(client, "chat", payload, 100)
    assert lessons == [payload]


UNLIKE = {
    "keys": lambda number: chunk({f"key{number}": 1}),
    "tags": lambda number: chunk({"part": {"type": f"tag{number}"}}),
    "lengths": lambda number: chunk({"a": [""] * (number % 20), "b": [""] * (number // 20)}),
}


@pytest.mark.parametrize("payload", UNLIKE.values(), ids=UNLIKE)
def test_shapes_that_never_repeat_are_never_learnt(payload, lessons):
    client = accelerate(make_client("sync", "chat", b"\n"))
    for number in range(200):
        process(client, "chat", payload(number))
    assert lessons == []


@pytest.mark.parametrize("role", ["{}", "x" * 1000], ids=["never the same", "unlearnable"])
def test_lessons_that_do_not_help_come_ever_more_seldom(role, lessons):
    client = accelerate(make_client("sync", "chat", b"\n"))
    for number in range(1000):
        process(client, "chat", chunk({"role": role.format(number)}))
    assert len(lessons) == 5


def test_shapes_that_stop_once_they_are_learnt_take_a_bounded_share_of_the_time(monkeypatch):
    spent = {"building": 0.0, "learning": 0.0}

    def own(self, *, data, cast_to, response):
        spent["building"] += 0.0001

    def learn(*args):
        spent["learning"] += 0.005
        return lambda payload: None

    monkeypatch.setattr(_models, "learn", learn)
    monkeypatch.setattr(_models, "perf_counter", lambda: sum(spent.values()))
    hook, client = _models.with_builders(own), make_client("sync", "chat", b"\n")
    for number in range(2000):
        hook(client, data={f"key{number // 4}": [None] * 250}, cast_to=object, response=RESPONSE)
    assert 0.2 < spent["learning"] / spent["building"] < 0.3


def test_time_that_builders_save_pays_for_learning(monkeypatch):
    spent, payloads = [], []

    def own(self, *, data, cast_to, response):
        spent.append(0.001)

    def learn(payload, *args):
        spent.append(0.1)
        payloads.append(payload)
        return lambda payload: payload

    def send(payload, times):
        for _ in range(times):
            hook(client, data=payload, cast_to=object, response=RESPONSE)

    monkeypatch.setattr(_models, "learn", learn)
    monkeypatch.setattr(_models, "perf_counter", lambda: sum(spent))
    hook, client = _models.with_builders(own), make_client("sync", "chat", b"\n")
    send({"a": 1}, 33)
    send({"b": 1}, 50)
    assert payloads == [{"a": 1}]
    send({"a": 1}, 100)
    send({"b": 1}, 32)
    assert payloads == [{"a": 1}, {"b": 1}]


def test_builders_outlast_any_number_of_rare_shapes(built, monkeypatch):
    monkeypatch.setattr(_models, "MAX_SHAPES", 20)
    monkeypatch.setattr(_models, "MAX_COUNTS", 20)
    client = accelerate(make_client("sync", "chat", b"\n"))
    common = [chunk({f"common{number}": "a"}) for number in range(20)]
    for payload in common:
        repeat(client, "chat", payload)
    for number in range(200):
        process(client, "chat", chunk({f"rare{number}": 1}))
        process(client, "chat", {f"rare{number}": 1})
    assert [process(client, "chat", payload) for payload in common] == built


def test_past_the_limit_the_oldest_builder_goes(built, monkeypatch):
    monkeypatch.setattr(_models, "MAX_SHAPES", 2)
    client = accelerate(make_client("sync", "chat", b"\n"))
    payloads = [chunk({key: 1}) for key in "abc"]
    for payload in payloads:
        repeat(client, "chat", payload)
    assert [process(client, "chat", payload) for payload in payloads][1:] == built


def test_strict_validation_is_kept(built):
    payload = chunk({"content": 6})
    client = taught("chat", payload)
    client._strict_response_validation = True
    assert result(client, "chat", payload) is openai.APIResponseValidationError


def test_a_whole_json_body_is_left_to_the_sdk(built):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"id": "m"}))
    client = make_client("sync", "chat", b"\n").copy(http_client=httpx2.Client(transport=transport))
    assert [accelerate(client).models.retrieve("m").id for _ in range(40)] == ["m"] * 40
    assert built == []


def long_stream(client):
    return describe(list(client.chat.completions.create(model="m", messages=[], stream=True)))


FINISH = chunk({}, finish_reason="stop")
LONG = encode(json.dumps(USUAL[0][1])) * 40 + encode(json.dumps(FINISH))
SPEED_UPS = {"accelerate": accelerate, "install": lambda client: install("openai") and client}
each_speed_up = pytest.mark.parametrize("speed_up", SPEED_UPS.values(), ids=SPEED_UPS)


@each_speed_up
def test_a_stream_is_built_by_us_once_its_shape_is_learnt(speed_up, built):
    expected = long_stream(make_client("sync", "chat", LONG))
    assert long_stream(speed_up(make_client("sync", "chat", LONG))) == expected
    assert len(built) == 40 - _models.ENOUGH_PAYLOADS


@each_speed_up
@pytest.mark.parametrize("owner", [BaseClient, openai.OpenAI], ids=["patched", "overridden"])
def test_a_hook_that_is_not_the_sdks_own_sees_every_payload(speed_up, owner, monkeypatch):
    seen = []

    @wraps(BaseClient._process_response_data)
    def hook(self, own=BaseClient._process_response_data, **arguments):
        seen.append(arguments["data"])
        return own(self, **arguments)

    monkeypatch.setattr(owner, "_process_response_data", hook)
    long_stream(speed_up(make_client("sync", "chat", LONG)))
    assert seen == [USUAL[0][1]] * 40 + [FINISH]


def test_a_pydantic_whose_models_hold_something_else_leaves_them_to_the_sdk(monkeypatch, built):
    state = pydantic.BaseModel.__getstate__
    monkeypatch.setattr(pydantic.BaseModel, "__getstate__", lambda self: state(self) | {"more": 1})
    expected = long_stream(make_client("sync", "chat", LONG))
    assert long_stream(accelerate(make_client("sync", "chat", LONG))) == expected
    assert built == []


@pytest.mark.parametrize(
    "text",
    [
        *("NaN", "-Infinity", "1e999", "-0", "-0.0", "1E2", "0.1000000000000000055511", "5e-324"),
        *("9" * 400, "9" * 5000, '"\\ud83d"', '"\\ud83d\\ude00"', '"\\u0000"', '"\t"', '"\\x"'),
        *('{"a":1,"b":2,"a":3}', "[" * 300 + "]" * 300, " 1 ", "1 2", "01", "[1,]", "\ufeff1", "{"),
    ],
    ids=lambda text: ascii(text[:20]),
)
@each_speed_up
def test_json_is_read_as_the_sdk_reads_it(speed_up, text):
    def read(client):
        [event] = client._make_sse_decoder().iter_bytes(iter([encode(text)]))
        try:
            return repr(event.json())
        except ValueError as error:
            return type(error), str(error)

    client = make_client("sync", "chat", b"\n")
    assert read(client) == read(speed_up(client))
