"""SDKs that are generated as openai's is, which are known by their shape."""

import importlib
import json
import sys

import groq
import pytest

from sse_events import encode
from sse_events.clients import accelerate, install, uninstall
from sse_events.clients._dropins import _models
from tests.clients.dropins.sdks import CLIENTS, make_client, outcome
from tests.shared import shared_files
from tests.twins import on_loop

PAYLOAD = {"id": "c", "choices": [{"index": 0, "delta": {"content": "é"}}]}
BODY = encode(json.dumps(PAYLOAD)) * 40 + encode("[DONE]")

each_sdk = pytest.mark.parametrize("sdk", ["groq", "together"])


@pytest.fixture
def learnt(monkeypatch):
    builders, learn = [], _models.learn
    monkeypatch.setattr(_models, "learn", lambda *a: builders.append(learn(*a)) or builders[-1])
    return builders


@each_sdk
@pytest.mark.parametrize("kind", ["sync", "asyncio"])
@pytest.mark.parametrize("way", ["install", "accelerate"])
@on_loop
async def test_it_parses_with_the_assembler_and_learns_its_models(sdk, kind, way, parsed, learnt):
    client = make_client(kind, sdk, BODY)
    expected = await outcome(client, sdk)
    if way == "install":
        assert install(sdk) == [sdk]
    else:
        client = accelerate(client).with_options(timeout=7)
    parsed.clear()
    assert await outcome(client, sdk) == expected
    assert (len(expected[0]), parsed, len(learnt)) == (40, [len(BODY)], 1)


@each_sdk
@pytest.mark.parametrize("kind", ["sync"])
@pytest.mark.parametrize("path", shared_files("streams/chat/*.sse"))
@pytest.mark.slow
@on_loop
async def test_recordings_give_the_same_results(sdk, kind, path, monkeypatch):
    monkeypatch.setattr(_models, "ENOUGH_PAYLOADS", 2)
    client = make_client(kind, sdk, path.read_bytes())
    expected = await outcome(client, sdk)
    # The guard rightly raises for these, where an SDK may let them pass.
    install(sdk, strict=path.stem not in ("evroc-cut-off", "groq-error-frame"))
    for _ in range(3):
        assert await outcome(client, sdk) == expected


@pytest.fixture
def unheard_of(tmp_path, monkeypatch):
    """The name of an SDK in a namespace package, as Cerebras has it. It is groq's, renamed."""
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme" / "sdk").symlink_to(groq.__path__[0], target_is_directory=True)
    monkeypatch.syspath_prepend(tmp_path)
    yield "acme.sdk"
    for name in [name for name in sys.modules if name.partition(".")[0] == "acme"]:
        del sys.modules[name]


@pytest.mark.parametrize("kind", ["sync"])
@on_loop
async def test_one_that_we_have_never_heard_of_is_known_too(kind, unheard_of, learnt, monkeypatch):
    assert install(unheard_of) == uninstall() == [unheard_of]
    install(unheard_of)
    sdk = importlib.import_module(unheard_of)
    monkeypatch.setitem(CLIENTS, "acme", (sdk, *CLIENTS["groq"][1:]))
    models, failure = await outcome(make_client(kind, "acme", BODY), "acme")
    assert (len(models), failure, len(learnt)) == (40, None, 1)
