import sys
from contextlib import ExitStack
from functools import cache

import pytest

from tests.gateway.process import CONVERTED, TRANSPARENT, Gateway
from tests.gateway.upstream import Upstream

LIMITS = "--max-body-bytes", "2000000", "--max-frame-bytes", "100000"
HASTY = "--idle-timeout", "0.4", "--keepalive", "0.05"

both_routes = pytest.mark.parametrize("path", [CONVERTED, TRANSPARENT])
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or files")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")


@pytest.fixture(scope="package")
def _running():
    with Upstream() as upstream, ExitStack() as stack:

        @cache
        def start(flags, protocol):
            return stack.enter_context(Gateway(upstream.url, *LIMITS, *flags, protocol=protocol))

        yield upstream, start


@pytest.fixture
def upstream(_running):
    _running[0].reset()
    return _running[0]


@pytest.fixture
def gateway_with(_running, upstream):
    """Gateways that outlive the test, which must read exactly the lines that they log."""
    used = []

    def get(*flags, protocol="chat"):
        used.append(_running[1](flags, protocol))
        return used[-1]

    yield get
    assert [line for gateway in used for line in gateway.unread_log()] == []


@pytest.fixture
def gateway(gateway_with):
    return gateway_with()
