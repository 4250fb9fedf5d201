import re
import signal

import httpx
import pytest

from sse_events.testing import FakeModel

CAPTURE = b"data: 1\n\ndata: 2\n\ndata: cu"


def heed_sigint():
    """A background job inherits SIGINT ignored, which Python would respect."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def serve(spawn):
    def start(*args):
        process = spawn("serve", "--port", "0", "--delay", "0", *args, preexec_fn=heed_sigint)
        url = re.search(r"http://\S+", process.stdout.readline().decode())[0]
        return process, httpx.Client(base_url=url, verify=False, trust_env=False, timeout=60)

    return start


def test_it_serves_a_model_until_it_is_interrupted(serve):
    process, client = serve()
    with client:
        message = client.post("/v1/messages", json={"model": "example"}).json()
        assert message["content"][0]["text"] == "Hello from the example server!"
        assert "cut" in [model["id"] for model in client.get("/v1/models").json()["data"]]
        with client.stream("POST", "/v1/responses", json={"model": "stall", "stream": True}):
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_a_file_answers_every_request_and_the_models_name_spoils_it(serve, tmp_path):
    (tmp_path / "a.sse").write_bytes(CAPTURE)
    _, client = serve(tmp_path / "a.sse")
    with client:
        assert client.get("/any").content == CAPTURE
        assert client.post("/v1/messages", json={"model": "m"}).content == CAPTURE
        assert (
            client.post("/v1/messages", json={"model": "cut"}).content == b"data: 1\n\ndata: 2\n\n"
        )


def test_a_port_that_is_taken_is_named(cli):
    with FakeModel() as model:
        port = httpx.URL(model.url).port
        status, _, err = cli("serve", "--port", port)
    assert status == 1
    assert re.search(f"port {port}: .* --port", err)


def test_a_file_that_is_no_stream_is_refused(cli):
    status, _, err = cli("serve", "--port", 0, b'{"error": 1}')
    assert status == 1
    assert "not an event stream" in err
