"""`convert` on a folder that a real gateway wrote."""

import re

import pytest

from tests.gateway.process import CONVERTED, Gateway, eventually
from tests.gateway.upstream import Chat, Upstream, whole


def without_what_is_made_up(body):
    return re.sub(rb'_[0-9a-f]{24}"|_at":\d+', b"", body)


@pytest.mark.parametrize("stream", [True, False])
def test_a_replay_is_what_the_client_got(cli, tmp_path, stream):
    flags = "--capture", str(tmp_path / "captures"), "--model", "other", "--pass", "top_k"
    with Upstream() as upstream, Gateway(upstream.url, *flags) as gateway:
        assert gateway.process.stderr.readline().startswith("storing")
        upstream.plays(lambda turn: turn.stream(whole(Chat)))
        response = gateway.post(CONVERTED, stream=stream)
        [log] = eventually(lambda: [p for p in tmp_path.rglob("log.json") if p.stat().st_size])
    status, out, _ = cli("convert", log.parent)
    assert (status, b"Hello" in out) == (0, True)
    assert without_what_is_made_up(out) == without_what_is_made_up(response.body)
