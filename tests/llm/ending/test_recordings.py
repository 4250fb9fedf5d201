"""Every recording, whole and spoilt, gets the right verdict from all that ask the judge."""

import json
import random
import re

import pytest

from sse_events import Assembler
from sse_events.llm import Passthrough, Reason
from tests.llm.ending.parties import LIMIT, OTHERS, WHOLE, over_http, verdict, verdicts
from tests.llm.wire import DONE, frames_of, sse
from tests.shared import shared_files

CUT, FAILED, STALLED = Reason.TRUNCATED, Reason.UPSTREAM_ERROR, Reason.TIMEOUT
BAD = {"evroc-cut-off": CUT, "groq-error-frame": FAILED, "openrouter-error-in-chunk": FAILED}
SAYS_WHY = re.compile(
    rb'"(finish_reason|stop_reason|finishReason)": ?"\w'
    rb'|"(response|interaction)\.(completed|incomplete)"'
)
HEARTBEATS = b": ping\n\n", b'event: ping\ndata: {"type":"ping"}\n\n'
ERRORS = [
    b'error: {"message":"x"}\n\n',
    b'{"message":"x"}\n\n',
    b'event: error\ndata: {"error":{"message":"x"}}\n\n',
    b'data: {"error":{"message":"x"}}\n\n',
]
FOLDERS = "streams/chat", "streams/responses", "streams/anthropic", "streams/gemini", "interactions"


def rechunked(dice, *parts):
    """The same bytes, a frame at a time or cut anywhere."""
    if dice.random() < 0.5:
        return [frame for part in parts for frame in part]
    body = b"".join(frame for part in parts for frame in part)
    cuts = sorted(dice.choices(range(len(body) + 1), k=3))
    return [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


def with_another_id(frames):
    return [re.sub(rb'("(?:id|responseId)": ?")', rb"\1x", frame) for frame in frames]


def shows_a_restart(protocol, frames):
    """Chat and Gemini have no opening event. They show one by a role, and by a steady id."""
    values = [json.loads(f.data) for f in frames_of(b"".join(frames)) if f.data]
    if protocol == "responses":
        return values[0]["type"] == "response.created" and any("delta" in v for v in values)
    if protocol in ("anthropic", "interactions"):
        return any("content_block" in each or "step" in each for each in values)
    relay = Passthrough()
    relay.feed(b"".join(frames))
    ids = {each.get("id") or each.get("responseId") for each in values[1:]}
    has_role = protocol == "gemini" or b'"role"' in frames[0] + frames[1]
    return has_role and len(ids) == 1 and all(ids) and relay.stats.progress_frames > 1


@pytest.fixture(
    scope="module", params=["in memory", pytest.param("over HTTP", marks=pytest.mark.slow)]
)
def others(request):
    if request.param == "in memory":
        yield None
    else:
        with over_http() as ask:
            yield ask


@pytest.mark.parametrize("path", shared_files(*(f"{name}/*.sse" for name in FOLDERS)))
def test_a_recording_gets_one_right_verdict_however_it_is_spoilt(path, others):
    dice, protocol = random.Random(path.name), path.parent.name
    assembler = Assembler(None)
    frames = [each.raw for each in assembler.feed(path.read_bytes()) + assembler.finish().frames]

    def judged(*parts, cause=None):
        chunks = rechunked(dice, *parts)
        found = verdict(protocol, *chunks, cause=cause)
        if others and cause is None and found is not Reason.SIZE_LIMIT:
            assert others(protocol, chunks) == dict.fromkeys(OTHERS, found == WHOLE)
        return found

    assert judged(frames) == BAD.get(path.stem, WHOLE)
    if path.stem in BAD:
        return
    reasons = [at for at, frame in enumerate(frames) if SAYS_WHY.search(frame)]
    # Two servers give no finish reason, and end with usage and [DONE].
    said_why = reasons[0 if protocol == "chat" else -1] if reasons else len(frames) - 2
    half = frames[: dice.randint(0, said_why)]
    most = frames[:said_why]

    assert judged(half) is CUT
    assert judged(most) is CUT
    assert (
        judged(half, [frames[len(half)][: dice.randrange(len(frames[len(half)].rstrip()) or 1)]])
        is CUT
    )
    assert judged(half, HEARTBEATS, cause=STALLED) is STALLED
    assert judged(half, cause=Reason.BROKEN) is Reason.BROKEN
    if protocol != "chat" or re.search(rb'"finish_reason": ?null', b"".join(half)):
        assert judged(half, [sse(DONE)]) is CUT
    assert judged(half, [dice.choice(ERRORS)], frames[len(half) :]) is FAILED
    assert judged(half, [ERRORS[-1].rstrip()]) is FAILED
    assert judged(half, [sse("x" * LIMIT)], frames[len(half) :]) is Reason.SIZE_LIMIT
    if len(most) > 1 and shows_a_restart(protocol, most):
        assert judged(most, with_another_id(frames)) is Reason.MALFORMED

    if reasons:
        enough = frames[: dice.randint(said_why + 1, len(frames))]
        assert judged(enough) == WHOLE
        assert judged(enough, HEARTBEATS, cause=STALLED) == WHOLE
        assert judged(enough, cause=Reason.BROKEN) == WHOLE
    if re.search(rb"\[DONE\]|message_stop", frames[-1]) or protocol in ("gemini", "interactions"):
        readers, relays = verdicts(protocol, [*frames[:-1], frames[-1].rstrip()])
        assert readers == {WHOLE}
        assert CUT in relays
