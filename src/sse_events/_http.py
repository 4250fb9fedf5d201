"""The rules of HTTP that the clients, `llm` and the gateway share. Framing uses none of them."""

EVENT_STREAM = "text/event-stream"
IDLE_TIMEOUT = 600  # The seconds that an answer may stand still, wherever we read one.
_TEMPORARY_4XX = {408, 425, 429}  # Request Timeout, Too Early, Too Many Requests.
_PERMANENT_5XX = {501, 505, 511}  # An unknown method or HTTP version, and a network's login page.


def is_retryable_status(status: int) -> bool:
    """Any other 5xx counts, since CDNs and providers add their own, such as 522 and 529."""
    return status in _TEMPORARY_4XX or (500 <= status < 600 and status not in _PERMANENT_5XX)


def is_event_stream(content_type: str) -> bool:
    """Parameters follow a semicolon, and a header that was sent twice is joined with a comma."""
    return content_type.partition(";")[0].partition(",")[0].strip().lower() == EVENT_STREAM
