"""An upstream's HTTP error, as its client gets it."""

import json

import pytest

from sse_events.llm import translate_error


@pytest.mark.parametrize(
    ("body", "message", "code"),
    [
        (b'{"error": {"message": "No.", "code": "busy", "type": "t"}}', "No.", "busy"),
        (b'[{"error": {"message": "No.", "code": 503}}]', "No.", None),
        (b'\xef\xbb\xbf{"message": "No.", "type": "busy"}', "No.", "busy"),
        (b'{"error": "No."}', "No.", None),
        (b'{"detail": "No."}', "No.", None),
        (b"<h1>No.</h1>\r\n", "<h1>No.</h1>", None),
        (b"\xff" + b"x" * 9999, "\ufffd" + "x" * 4095, None),
        (b"", "The upstream answered 503.", None),
    ],
    ids=range(8),
)
def test_a_body_of_any_shape_takes_the_apis_shape(body, message, code):
    response = translate_error(503, body)
    error = json.loads(response.body)["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert (response.status, error["message"], response.code) == (503, message, code)
