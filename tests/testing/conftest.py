import httpx
import pytest

from sse_events.testing import FakeModel


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


@pytest.fixture
def client(model):
    with httpx.Client(base_url=model.url, verify=False, trust_env=False, timeout=60) as client:
        yield client
