"""`warehouse` runs a test once on every engine."""

import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from tests import servers
from tests.engines import stand_ins
from tests.engines.helpers import Warehouse

EMBEDDED = ["duckdb", "sqlite"]
SERVED = ["postgres", "mariadb", "redshift", "snowflake", "bigquery", "spark", "databricks"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps each slow server's tests on one worker, so that it starts once."""
    for item in items:
        if item.get_closest_marker("servers") and item.path.is_relative_to(Path(__file__).parent):
            on_spark = re.search("spark|databricks", item.nodeid)
            item.add_marker(pytest.mark.xdist_group("spark" if on_spark else "warehouses"))


@pytest.fixture(scope="session")
def warehouses(tmp_path_factory, request):
    """Opens an engine by name, once."""
    opened = {}

    def url_of(name):
        fixture = request.getfixturevalue
        if name in EMBEDDED:
            return str(tmp_path_factory.mktemp(name) / f"shop.{name}")
        if name in ("postgres", "redshift"):
            url = servers.new_postgres_database(fixture("postgres_server"))
            return stack.enter_context(stand_ins.redshift(url)) if name == "redshift" else url
        if name == "spark":
            fixture("spark_server")
            return "spark:///default"
        if name == "databricks":
            connect = partial(stand_ins.DatabricksConnection, fixture("spark_server")[0])
            stack.enter_context(mock.patch("databricks.sql.connect", connect))
            return (
                f"databricks://127.0.0.1/spark_catalog/lake?http_path=/1&token={servers.PASSWORD}"
            )
        return fixture(f"{name}_server")

    def warehouse_named(name):
        if name not in opened:
            opened[name] = Warehouse(name, url_of(name))
        return opened[name]

    with ExitStack() as stack:
        yield warehouse_named


@pytest.fixture(
    scope="session",
    params=[*EMBEDDED, *(pytest.param(name, marks=pytest.mark.servers) for name in SERVED)],
)
def warehouse(request, warehouses):
    return warehouses(request.param)
