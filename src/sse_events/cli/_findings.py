"""What is wrong with the stream that `inspect` read: the evidence, and the usual cure."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .._errors import IncompleteStreamError, SizeLimitError, SSEError
from .._http import EVENT_STREAM, is_event_stream
from ..llm import AnswerError, Reason
from ..llm._ending._failure import Failure
from ..llm._watcher import Watcher
from ._capture import EMPTY, NO_BLANK_LINES, other_format
from ._response import Response
from ._shell import CommandError, explain, plural
from ._trace import Trace

_LONG_SILENCE = 0.5  # Seconds. A connection that breaks sooner has not timed out.
_LARGE_BURST = 10  # Events. A model does not write this many at once.
_QUOTED_CHARACTERS = 300
_is_cache_status = re.compile(r"cache(-status)?$").search  # Such as X-Cache and CF-Cache-Status.
_is_hit = re.compile(r"(hit|stale|updating|revalidated)\b", re.IGNORECASE).search

_STOP_BUFFERING = "Send the header X-Accel-Buffering: no, or set proxy_buffering off in nginx."
_STOP_COMPRESSING = f"Do not compress {EVENT_STREAM}. For nginx, send X-Accel-Buffering: no."
_STATUS_CURES = {  # By the status, or else by its first digit.
    3: "The request is sent only once, so inspect that address instead.",
    4: "Check the URL, the credentials and the request's body.",
    429: "This is a rate limit or a spent quota. Wait, or raise the limit.",
    5: "See the logs of the server and its proxy. With 504, the proxy gave up waiting.",
}
_ANSWER_CURES = {
    Reason.TRUNCATED: "Retry the request. If it happens again, inspect the server with no proxy.",
    Reason.TIMEOUT: "If the model may be thinking, raise -m. If it hangs, set your idle_timeout.",
    Reason.SIZE_LIMIT: "--max-frame-bytes and --max-line-bytes set the limit.",
}


class Finding(NamedTuple):
    evidence: str
    cure: str | None = None


def find(trace: Trace, error: SSEError | None, *, is_whole: bool = False) -> Iterator[Finding]:
    """`error` is what the view raised, and `is_whole` says that it read a whole answer."""
    response = trace.response
    if not trace.has_begun and isinstance(error, CommandError):
        raise error  # Nothing was read, so there is nothing to find.
    yield from _cache(response)
    if response.is_refusal:
        yield _bad_status(response, trace.head)
        return
    if response.status and not is_event_stream(kind := response.headers.get("content-type", "")):
        yield Finding(
            f"the content type is {kind or 'missing'}, so a browser refuses the stream",
            f'Send Content-Type: {EVENT_STREAM}. An LLM streams only if asked: "stream": true.',
        )
    failure = None if is_whole else _failure(trace, error)
    is_answer = trace.watcher.is_answer
    yield from _held_back(trace)
    # Once an answer is whole, nothing is lost with the connection.
    if (response.broke or _has_timed_out(trace, failure)) and (failure or not is_answer):
        yield _broken(trace)
    if not is_whole:
        yield from _body(trace, error, failure)


def _cache(response: Response) -> Iterator[Finding]:
    if signs := [
        f"{name}: {value}"
        for name, value in response.headers.items()
        if (name == "age" and value.strip("0")) or (_is_cache_status(name) and _is_hit(value))
    ]:
        yield Finding(
            f"a cache answered in place of the server ({'; '.join(signs)})",
            "Send Cache-Control: no-cache, and turn caching off for this path.",
        )


def _bad_status(response: Response, body: bytes) -> Finding:
    status, location = response.status or 0, response.headers.get("location")
    if location and status // 100 == 3:  # Its login and its query may be secrets.
        detail = "a redirect to " + re.sub(r"(?<=//)[^/]*@|[?#].*", "", location)
    else:
        words = re.sub(r"<[^<>]*>", " ", response.redact(body).decode(errors="replace")).split()
        detail = " ".join(words)[:_QUOTED_CHARACTERS] or "it has no body"
    cure = _STATUS_CURES.get(status) or _STATUS_CURES.get(status // 100)
    return Finding(f"the status is {status}, not 200: {detail}", cure)


def _held_back(trace: Trace) -> Iterator[Finding]:
    """A server may send a batch of events too, so a burst alone proves nothing."""
    response, bursts, events = trace.response, trace.bursts, trace.watcher.stats.events
    encoding = response.headers.get("content-encoding", "identity")
    is_compressed = encoding != "identity"
    cause = f"{encoding} compression" if is_compressed else "a proxy's buffer"
    cure = _STOP_COMPRESSING if is_compressed else _STOP_BUFFERING
    # Plain headers that came by themselves show a quiet feed, since a buffer keeps those too.
    if trace.was_stopped and not trace.head and (is_compressed or not response.status):
        what = "no byte of the body" if response.status else "nothing"
        yield Finding(f"{what} came in {trace.time:.1f} s, so {cause} may be holding it back", cure)
    held = sum(burst.events for burst in bursts)
    if not response.status or held <= events / 2:
        return
    # A buffer fills at any byte. One that never fills keeps the headers too, until the end.
    has_filled = any(burst.ends_inside_frame for burst in bursts)
    was_emptied = held == events and len(bursts) == 1 and not trace.was_stopped
    has_kept_headers = was_emptied and bursts[0].time - (trace.headers_at or 0) < bursts[0].wait / 2
    are_large = trace.watcher.is_answer and len(bursts) > 1 and held >= _LARGE_BURST * len(bursts)
    if has_filled or has_kept_headers or are_large or (is_compressed and was_emptied):
        yield Finding(
            f"{cause} held events back: {held} of {events} came in {plural(len(bursts), 'burst')}, "
            f"after a wait of up to {max(burst.wait for burst in bursts):.1f} s",
            cure,
        )


def _has_timed_out(trace: Trace, failure: Failure | AnswerError | None) -> bool:
    """A cut can look like a clean end, if the proxy ends the body or only a close can end it."""
    headers = trace.response.headers
    has_marked_end = not headers or "transfer-encoding" in headers or "content-length" in headers
    may_be_cut = failure.reason is Reason.TRUNCATED if failure else not has_marked_end
    usual_silence = max(_LONG_SILENCE, 2 * trace.watcher.stats.longest_gap)
    return may_be_cut and not trace.was_stopped and trace.time - trace.heard_at > usual_silence


def _broken(trace: Trace) -> Finding:
    what = "was cut" if trace.response.status or trace.head else "failed with no response"
    evidence = f"the connection {what} ({trace.response.broke or 'closed'})"
    if (silence := trace.time - trace.heard_at) < _LONG_SILENCE:
        return Finding(evidence, "See the logs of the server and its proxy for a crash or restart.")
    stats = trace.watcher.stats
    named = (stats.event_types.get(name, 0) for name in ("ping", "keepalive", "heartbeat"))
    heartbeats = stats.frames - stats.events + sum(named)
    return Finding(
        f"{evidence} after {silence:.1f} s of silence, "
        f"with {plural(heartbeats, 'heartbeat') if heartbeats else 'no heartbeat'} before it",
        "Send a comment more often than that, or raise the proxy's timeout, "
        "which in nginx is proxy_read_timeout.",
    )


def _failure(trace: Trace, error: SSEError | None) -> Failure | AnswerError | None:
    """The judge's verdict. An answer's reader saw only the bytes, and not why they ended."""
    if isinstance(error, AnswerError) and not (
        error.reason is Reason.TRUNCATED and trace.interruption
    ):
        return error
    if trace.interruption is Reason.CANCELLED or isinstance(error, SizeLimitError):
        failure = trace.watcher.failure
    else:
        failure = trace.watcher.end(trace.interruption)
    if trace.watcher.is_answer or trace.watcher.stats.json_events > 1:
        return failure
    # An error with no other event is in no protocol's shape, and a capture has no path to go by.
    watcher = Watcher("/chat/completions")
    watcher.feed(trace.head)
    failure = watcher.end()
    return failure if failure and failure.reason is Reason.UPSTREAM_ERROR else None


def _body(
    trace: Trace, error: SSEError | None, failure: Failure | AnswerError | None
) -> Iterator[Finding]:
    stats = trace.watcher.stats
    if isinstance(error, CommandError):
        yield Finding(str(error))
        return
    if not (failure and failure.reason is Reason.UPSTREAM_ERROR):
        cause = other_format(trace.head)
        # Any other feed may have several JSON values in one event.
        if cause and (failure or (cause is NO_BLANK_LINES and _is_answer_with_blank_lines(trace))):
            yield Finding(cause)
            return
    if stats.malformed_cause and not (failure and failure.reason is Reason.MALFORMED):
        evidence = f"malformed: frame {stats.malformed_frame}: {stats.malformed_cause}"
        yield Finding(evidence, "A client raises or loses text there. Inspect with no proxy.")
    if not (trace.head or trace.interruption):
        yield Finding(EMPTY)
    elif failure:
        evidence = f"{failure.reason}: {failure.message}"
        evidence += f" ({failure.code})" if failure.code else ""
        if failure.reason is Reason.TIMEOUT:
            evidence = f"timeout: The answer did not move for {trace.time - trace.moved_at:.1f} s."
        elif failure.reason is Reason.TRUNCATED and stats.frames:
            evidence += f" It was cut after frame {stats.frames}."
        yield Finding(evidence, _ANSWER_CURES.get(failure.reason))
    framing = error.__cause__ if isinstance(error, AnswerError) else error
    if isinstance(framing, IncompleteStreamError) and not trace.interruption:
        yield Finding(explain(framing))
    elif isinstance(error, SizeLimitError):
        yield Finding(explain(error))


def _is_answer_with_blank_lines(trace: Trace) -> bool:
    watcher = Watcher()
    watcher.feed(b"".join(line + b"\n\n" for line in trace.head.splitlines()))
    return watcher.is_answer
