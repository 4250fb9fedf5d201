import copy
import dataclasses
import json
import pickle

import pytest
from fastapi.encoders import jsonable_encoder

from sse_events.llm import Answer, AnswerError, Citation, Media, Reason, ToolCall, Usage
from sse_events.llm._answer._retryable import is_out_of_credit

ANSWER = Answer(
    text="Hi",
    calls=[ToolCall("a", "f", "{}")],
    finish_reason="tool_calls",
    usage=Usage(3, 2),
    history=[{"role": "assistant"}],
    citations=[Citation("https://a.example", "A", 0, 2, {"n": 1})],
    raw_usage={"cost": 0.5},
    media=[Media("image/png", b"\x89PNG", None, {"n": 2})],
)


def test_usage_adds_its_counts_and_is_none_only_where_both_are():
    total = Usage(1, 2, None, 0)
    total += Usage(10, None, 30)
    assert (type(total), total) == (Usage, Usage(11, 2, 30, 0, None, None))


def test_usage_can_be_summed_with_answers_that_have_none():
    assert sum([Usage(1), None, Usage(2, 5)]) == Usage(3, 5)
    assert None + Usage(1) == Usage(1)


@pytest.mark.parametrize("other", [1, ("x",)])
def test_usage_adds_only_to_usage(other):
    with pytest.raises(TypeError):
        Usage(1) + other


def test_a_call_keeps_its_namespace_and_unpacks_as_three_values():
    call = ToolCall("a", "read", "{}", namespace="files")
    assert [*call] == ["a", "read", "{}"]
    assert repr(call) == "ToolCall(id='a', name='read', arguments='{}', namespace='files')"
    copies = pickle.loads(pickle.dumps(call)), copy.copy(call), call._replace(id="b")
    assert [each.namespace for each in copies] == ["files"] * 3
    assert ToolCall("a", "read", "{}").namespace is None


def test_as_dict_has_json_types_by_name_at_every_depth():
    fields = ANSWER.as_dict()
    assert json.loads(json.dumps(fields)) == jsonable_encoder(fields) == fields
    assert list(fields) == [field.name for field in dataclasses.fields(Answer)]
    assert fields["calls"] == [{"id": "a", "name": "f", "arguments": "{}", "namespace": None}]
    assert fields["usage"]["output_tokens"] == 2
    assert fields["citations"] == [
        {"url": "https://a.example", "title": "A", "start": 0, "end": 2, "raw": {"n": 1}}
    ]
    assert fields["media"] == [
        {"mime_type": "image/png", "data": "iVBORw==", "url": None, "raw": {"n": 2}}
    ]
    assert Answer().as_dict()["usage"] is None


def test_copies_keep_every_field():
    for copied in pickle.loads(pickle.dumps(ANSWER)), copy.copy(ANSWER):
        assert copied.as_dict() == ANSWER.as_dict()


@pytest.mark.parametrize("reason", Reason)
def test_an_interruption_is_retryable_and_a_limit_or_a_close_is_not(reason):
    expected = reason in ("truncated", "timeout", "broken", "upstream_error")
    assert AnswerError(reason, "", None, Answer()).retryable is expected


PASSING = (
    "server_error overloaded_error api_error rate_limit_exceeded 429 503 529 UNAVAILABLE 1234 "
    "load_balancer_error token_quota_exceeded Throttling.RateQuota"
)
LASTING = (
    "context_length_exceeded insufficient_quota invalid_request_error authentication_error "
    "permission_error not_found_error request_too_large billing_error invalid_prompt "
    "content_filter content_policy_violation BadRequestError INVALID_ARGUMENT 400 402 501 "
    "usage_limit_reached max_tokens_exceeded insufficient_balance"
)


@pytest.mark.parametrize("code", f"{PASSING} {LASTING}".split())
def test_a_reported_error_is_retryable_unless_its_code_names_a_lasting_fault(code):
    error = AnswerError(Reason.UPSTREAM_ERROR, "", code, Answer())
    assert error.retryable is (code in PASSING.split())


@pytest.mark.parametrize(
    ("error", "is_spent"),
    [
        ({"type": "insufficient_quota", "code": "insufficient_quota"}, True),
        ({"type": "usage_limit_reached"}, True),
        ({"type": "insufficient_quota", "code": "429"}, True),
        ({"type": "invalid_request_error", "code": "rate_limit_exceeded"}, False),
        ({"type": "too_many_tokens_error", "code": "token_quota_exceeded"}, False),
        ({"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Check your quota."}, False),
        ("Slow down", False),
    ],
)
def test_a_spent_account_is_told_from_a_rate_limit(error, is_spent):
    assert is_out_of_credit(json.dumps({"error": error}).encode()) is is_spent
