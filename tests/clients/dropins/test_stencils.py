"""The models that stencils make of bytes, against those that the SDKs make."""

import json
import random

import pytest

from sse_events import Assembler, Frame, encode
from sse_events.clients._dropins._builders import learn
from sse_events.clients._dropins._stencils import stencil_for
from tests.clients.dropins.sdks import describe, make_client
from tests.clients.dropins.test_models import (
    DECLARED,
    TEXT,
    USUAL,
    chunk,
    mutable_parts,
    process,
    with_one_value_changed,
)

pytestmark = pytest.mark.native

# The others have a float, or an int in a float's place.
CUT = [USUAL[number] for number in (0, 1, 2, 4, 5, 6, 8, 9, 10)]
SPLICES = [b'"', b"\\", b"\\u00e9", b"\\ud83d", b"\\ud83d\\ude00", b"\\n", b"\n", b"\r", b"\t"]
SPLICES += [b"\xff", b"\xc3\xa9", b"\xed\xa0\x80", b"-", b"0", b".5", b"e1", b"9" * 19, b" ", b""]


@pytest.fixture(autouse=True)
def _compiled(monkeypatch):
    monkeypatch.setattr("sse_events.clients._dropins._stencils.BACKEND", "native")


def stencil(api, payload, raw=None):
    client = make_client("sync", api, b"\n")
    model = process(client, api, payload)
    builder = learn(payload, DECLARED[api], model, lambda data: process(client, api, data))
    return client, stencil_for(builder, Frame(raw or encode(json.dumps(payload))), json.loads)


@pytest.mark.parametrize(("api", "payload"), CUT)
def test_whatever_fits_a_stencil_gives_the_sdks_model(api, payload):
    client, make = stencil(api, payload)
    rng, usual = random.Random(0), encode(json.dumps(payload))
    raws = [encode(json.dumps(other)) for other in with_one_value_changed(payload)]
    for _ in range(600):
        at = rng.randrange(len(usual))
        raws.append(usual[:at] + rng.choice(SPLICES) + usual[at + rng.randrange(3) :])
    fits = [(raw, model) for raw in raws if (model := make(raw)) is not None]
    for raw, model in fits:
        [frame] = Assembler().feed(raw)
        assert describe(model) == describe(process(client, api, json.loads(frame.data.decode())))
    assert len({raw for raw, _ in fits}) > 2


@pytest.mark.parametrize(("api", "payload"), CUT)
def test_no_two_models_share_anything_mutable(api, payload):
    _, make = stencil(api, payload)
    models = [make(encode(json.dumps(payload))) for _ in range(2)]
    parts = [part for model in models for part in mutable_parts(model)]
    assert len(set(map(id, parts))) == len(parts) > 2


def test_padding_before_the_last_brace_may_have_any_length():
    client, make = stencil("anthropic", TEXT)
    padded = encode(json.dumps(TEXT)[:-1] + "    }")
    assert describe(make(padded)) == describe(process(client, "anthropic", TEXT))


TOKEN = chunk({"content": "a"})


@pytest.mark.parametrize(
    ("payload", "raw"),
    [
        (TOKEN | {"error": ""}, None),
        (TOKEN | {"score": 0.5}, None),
        (TOKEN | {f"key{number}": "a" for number in range(30)}, None),
        (TOKEN, encode(json.dumps(TOKEN), id="7")),
        (TOKEN, encode(json.dumps(TOKEN)).replace(b"\n", b"\r")),
        (TOKEN, encode(json.dumps(TOKEN, indent=1))),
        (TOKEN, encode('{"id":"earlier",' + json.dumps(TOKEN)[1:])),
    ],
    ids=["error", "float", "many values", "id", "CR", "several lines", "a key twice"],
)
def test_a_frame_that_a_stencil_could_get_wrong_has_none(payload, raw):
    assert stencil("chat", payload, raw)[1] is None
