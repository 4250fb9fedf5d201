import subprocess
import sys

import pytest

from sse_events.cli import main
from tests.gateway.process import COMMAND, Gateway
from tests.gateway.upstream import Upstream

URL = "http://127.0.0.1:8080/v1"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--upstream", "127.0.0.1:8080/v1"], "must be an http or https URL"),
        (["--upstream", "http://127.0.0.1:port/v1"], "must be an http or https URL"),
        (["--upstream", "http:///v1"], "must be an http or https URL"),
        (["--upstream", "http://127.0..1/v1"], "must be an http or https URL"),
        (["--upstream", "http://me:secret@127.0.0.1/v1"], "use --api-key-env"),
        (["--upstream", f"{URL}?key=secret"], "cannot have a query"),
        (["--upstream", f"{URL}/chat/completions"], "is the base URL"),
        (["--api-key-env", "sk-secret"], "--api-key-env names is unset"),
        (["--client-token-env", "BLANK"], "--client-token-env names is unset or empty"),
        (["--api-key-env", "LINES"], "one line of ASCII"),
        (["--api-key-env", "KEY", "--host", "0.0.0.0"], "add --client-token-env"),
        (["--api-key-env", "KEY", "--host", ""], "add --client-token-env"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(monkeypatch, capsys, flags, message):
    monkeypatch.setattr("sse_events.gateway._server.serve", lambda *_: pytest.fail("it started"))
    for name, value in {"KEY": "secret", "BLANK": " ", "LINES": "secret\nsecret"}.items():
        monkeypatch.setenv(name, value)
    assert main(["gateway", "--upstream", URL, "--protocol", "chat", *flags]) == 2
    shown = capsys.readouterr().err
    assert message in shown
    assert "secret" not in shown


@pytest.mark.parametrize(
    "flags", [["--port", "65536"], ["--idle-timeout", "0"], ["--grace-period", "nan"]], ids=" ".join
)
def test_a_number_out_of_range_is_a_usage_error(capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        main(["gateway", "--upstream", URL, "--protocol", "chat", *flags])
    assert f"{flags[0]}: expected" in capsys.readouterr().err


def test_a_port_in_use_is_named(upstream):
    flags = "--upstream", upstream.url, "--protocol", "chat", "--port", str(upstream.server_port)
    result = subprocess.run([*COMMAND, *flags], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.startswith(
        f"sse-events: cannot listen on 127.0.0.1, port {upstream.server_port}: "
    )


def test_a_host_that_is_no_name_is_named(upstream):
    flags = "--upstream", upstream.url, "--protocol", "chat", "--port", "0", "--host", "127.0..1"
    result = subprocess.run([*COMMAND, *flags], capture_output=True, text=True, timeout=60)
    message = "sse-events: cannot listen on 127.0..1, port 0: not a host name\n"
    assert (result.returncode, result.stderr) == (1, message)


@pytest.mark.parametrize("missing", ["aiohttp", "msgspec"])
def test_without_the_extra_it_says_what_to_install(missing):
    code = (
        f"import sys; sys.modules[{missing!r}] = None; import sse_events.cli as c; exit(c.main())"
    )
    command = [sys.executable, "-c", code, "gateway", "--upstream", URL, "--protocol", "chat"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    message = f"sse-events: this needs {missing}: pip install 'sse-events[gateway]'\n"
    assert (result.returncode, result.stderr) == (1, message)


@pytest.mark.parametrize(("base", "target"), [("", "/models"), ("/api/v4/", "/api/v4/models")])
def test_the_base_url_takes_the_place_of_v1(upstream, base, target):
    with Gateway(upstream.origin + base) as gateway:
        gateway.request("GET", "/v1/models")
    assert upstream.requests[0].target == target


def test_a_proxy_in_the_environment_is_not_used(upstream):
    with (
        Upstream() as proxy,
        Gateway(upstream.url, http_proxy=proxy.origin, no_proxy="") as gateway,
    ):
        gateway.request("GET", "/v1/models")
    assert (len(upstream.requests), proxy.requests) == (1, [])
