from contextlib import closing

import pytest

from tests.alerts.fakes import Webhook


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.servers)])
def location(request):
    """A place with no store yet."""
    return "store" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def hook():
    with closing(Webhook()) as hook:
        yield hook
