import pytest

from tests.alerts import fakes
from tidegauge.alerts import sending


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that senders would have slept."""
    slept = []
    monkeypatch.setattr(sending, "sleep", lambda seconds: seconds and slept.append(seconds))
    return slept


@pytest.fixture
def start():
    started = []

    def start(kind, **options):
        started.append(kind(**options))
        return started[-1]

    yield start
    for service in started:
        service.close()


@pytest.fixture
def hook(start):
    return start(fakes.Webhook)
