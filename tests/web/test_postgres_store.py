import pytest

import tidegauge
from tests import tables
from tests.web.test_pages import crawl


@pytest.mark.servers
def test_every_page_works_on_a_postgres_store(shop, visit, postgres_url):
    for as_of in (tables.NOW - tables.DAY, tables.NOW):
        tidegauge.check(store=postgres_url, as_of=as_of)
    client = visit(store=postgres_url)
    incident = client.get("/api/incidents?state=open").json()[0]["id"]
    assert "Muted" in client.submit(f"/incidents/{incident}", action="mute").text
    pages = crawl(client)
    assert "platform = ios" in pages["/"]
    assert "dummy-secret" not in "".join(pages.values())
    for path in ("/metrics", "/report", "/api/tables/1/series?watch=a", "/?search=%00"):
        assert client.get(path).status_code == (404 if "watch" in path else 200)
