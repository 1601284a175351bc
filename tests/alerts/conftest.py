import pytest

from tests.alerts import fakes
from tests.alerts.scenes import Scene
from tidegauge.alerts import sending
from tidegauge.store import Store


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


@pytest.fixture
def scene(hook):
    with Store("store") as store:
        yield Scene(store, routes=[hook.route])
