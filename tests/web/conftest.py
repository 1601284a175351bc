import os
import re
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import tidegauge
from tests import tables

CONFIG = """\
# The shop.
source: ${SHOP_DATABASE}
tables:
  orders:
    owner: "@sales"   # ask them first
    tags: [money]
    columns: {amount: {not_null: true}}

  # Built from orders.
  revenue: {upstream: orders}
alerts:
  - {name: team, webhook: "http://127.0.0.1:9/hunter2-hook"}
"""


@pytest.fixture(scope="session")
def checked_shop(tmp_path_factory):
    """Two runs. In the second, orders has lost its ios rows and gained a column."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / "tidegauge.yml").write_text(CONFIG)
    steady = tables.orders(days=40, rows=400)
    lost = tables.lose(steady, where=tables.pl.col("platform") == "ios").with_columns(coupon=1)
    for as_of, orders in ((tables.NOW - tables.DAY, steady), (tables.NOW, lost)):
        tables.load(folder / "shop.duckdb", orders=orders, revenue=steady.select("ts", "amount"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SHOP_DATABASE", str(folder / "shop.duckdb"))
            tidegauge.check(config=folder / "tidegauge.yml", as_of=as_of)
    return folder


@pytest.fixture
def shop(checked_shop, tmp_path, monkeypatch):
    """The current folder, with copies of the shop's config and store in it."""
    monkeypatch.setenv("SHOP_DATABASE", str(checked_shop / "shop.duckdb"))
    ignore = shutil.ignore_patterns("*.duckdb")
    return shutil.copytree(checked_shop, tmp_path, ignore=ignore, dirs_exist_ok=True)


@pytest.fixture
def visit():
    """Gives a client of the app that serves the current folder."""
    from starlette.testclient import TestClient

    from tidegauge.config.load import find_config
    from tidegauge.store import Store
    from tidegauge.web.app import create_app
    from tidegauge.web.guard import Access
    from tidegauge.web.site import Site

    class Client(TestClient):
        def submit(self, page, to=None, **fields):
            """Posts a form with the hidden fields that the page gave it."""
            found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.get(page).text)
            return self.post(to or page, data=dict(found) | fields)

        def finished(self, job_id):
            while (job := self.get(f"/api/jobs/{job_id}").json())["state"] == "running":
                time.sleep(0.1)
            return job

    def visit(token="writer", store=".tidegauge"):
        location = store if "://" in store else os.fspath(Path(store).absolute())
        site = Site(stack.enter_context(Store(location)), location, find_config())
        stack.callback(site.jobs.stop)
        app = create_app(site, [Access("writer", True), Access("reader", False)], ["team.example"])
        return Client(
            app, "http://localhost", headers=token and {"Authorization": f"Bearer {token}"}
        )

    with ExitStack() as stack:
        yield visit


@pytest.fixture
def client(shop, visit):
    return visit()
