from contextlib import chdir, closing

import pytest

from tests.alerts.fakes import Webhook
from tests.faults.forks import Forks
from tests.faults.story import DAYS, monitor
from tests.store.conftest import hook, location

__all__ = ["hook", "location"]


@pytest.fixture(scope="session")
def forks(tmp_path_factory):
    with closing(Forks()) as forks:
        with chdir(tmp_path_factory.mktemp("warm")), closing(Webhook()) as hook:
            for day in DAYS[:2]:
                assert forks.run(*monitor(day, "store", hook), warm=True).code == 0
        yield forks
