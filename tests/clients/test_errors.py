import pickle

import pytest

from sse_events.clients import ResponseError


def test_only_a_status_that_may_pass_is_retryable():
    retryable = {s for s in range(100, 1000) if ResponseError("", s, {}, b"body").retryable}
    assert retryable == {408, 425, 429, *range(500, 600)} - {501, 505, 511}


@pytest.mark.parametrize(
    ("headers", "retryable"),
    [({"Content-Type": "text/html"}, False), ({"CONTENT-LENGTH": "0"}, False), ({}, True)],
)
def test_cut_headers_are_told_from_a_wrong_type_after_pickling(headers, retryable):
    error = pickle.loads(pickle.dumps(ResponseError("", 200, headers, b"")))
    assert error.retryable is retryable


def test_an_error_that_a_release_pickled_is_retryable():
    stored = (
        b"\x80\x02csse_events.clients\nResponseError\nq\x00(X\x01\x00\x00\x00m"
        b"q\x01M\n\x02}q\x02c__builtin__\nbytes\nq\x03)Rq\x04tq\x05Rq\x06."
    )
    assert pickle.loads(stored).retryable


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        (" 1.5 ", 1.5),
        ("86400", 86400),
        ("Sun, 06 Nov 1994 08:50:07 GMT", 30),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        ("-1", None),
        ("nan", None),
        ("", None),
    ],
)
def test_retry_after_is_seconds_or_none(value, seconds):
    headers = {"RETRY-AFTER": value, "Date": "Sun, 06 Nov 1994 08:49:37 GMT"}
    assert ResponseError("", 503, headers, b"").retry_after == seconds
