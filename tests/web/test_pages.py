import re
from html import unescape
from pathlib import Path

import pytest

import tidegauge
from tests import tables
from tests.render.test_html import tags

HOSTILE = "<img src=x onerror=a>'\"{{7*7}}"


def crawl(client):
    """Every page that links lead to."""
    pages, waiting = {}, ["/"]
    while waiting:
        if (path := waiting.pop()) not in pages:
            response = client.get(path)
            assert response.status_code == 200, path
            pages[path] = response.text
            links = re.findall(r'href="(/(?!static|report|openapi)[^"#]*)', response.text)
            waiting += map(unescape, links)
    return pages


def table_id(client, name):
    return client.get("/api/tables", params={"search": name}).json()[0]["id"]


def lost_rows(client):
    return client.get("/api/incidents?state=open&severity=high").json()[0]


def test_an_empty_store_has_every_page(visit):
    pages = crawl(visit())
    assert "No tables have been checked yet" in pages["/"]
    assert "has no config" in pages["/policies"]
    assert {"/incidents", "/review"} <= pages.keys()


def test_no_page_shows_a_secret(client):
    pages = crawl(client)
    assert len(pages) > 15
    assert "hunter2" not in "".join(pages.values()) + client.get("/api/policies").text


def test_names_and_values_stay_text_on_every_page(visit):
    rows = tables.orders(days=30, rows=300).with_columns(
        tables.pl.col("platform").replace("ios", f"</script>{HOSTILE}").alias(HOSTILE)
    )
    rows = tables.lose(rows, where=tables.pl.col("platform") == "ios").drop("platform")
    rows.write_parquet(f"{HOSTILE}.parquet")
    Path("tidegauge.yml").write_text("source: .\nowner: '<img src=x onerror=a>'\n")
    tidegauge.check(as_of=tables.NOW)
    client = visit()
    client.post("/api/incidents/1/actions", json={"action": "real", "note": HOSTILE})
    pages = crawl(client)
    assert "&lt;img src=x" in pages["/incidents/1"]
    for path, text in pages.items():
        assert not any(tag == "img" or "onerror" in a for tag, a in tags(text)), path
    assert """'\\"{{7*7}}",id="1"} 3""" in client.get("/metrics").text


def test_the_overview_has_the_worst_first_and_filters(client):
    orders, revenue = client.get("/api/tables").json()
    assert (orders["name"], orders["status"], revenue["status"]) == ("orders", "fail", "pass")
    assert orders["age_seconds"] < 3600
    assert "platform = ios" in client.get("/").text
    for query in ("search=SALES+ord", "status=fail", "tag=money", "owner=@sales"):
        assert client.get(f"/api/tables?{query}").json() == [orders]
        assert ">revenue<" not in client.get(f"/?{query}").text
    assert "Nothing is open" in client.get("/?search=revenue").text


def test_an_incident_shows_its_chart_cause_impact_and_sql(client):
    text = client.get(f"/incidents/{lost_rows(client)['id']}").text
    for part in ("data-chart", "<code>platform = ios</code>", ">revenue</a>", "SELECT", "Opened"):
        assert part in text


@pytest.mark.parametrize(
    ("action", "changed"),
    [
        ("acknowledge", "acknowledged_at"),
        ("mute", "muted_until"),
        ("resolve", "resolved_at"),
        ("false_alarm", "resolved_at"),
        ("new_normal", "resolved_at"),
    ],
)
def test_an_action_changes_the_incident_until_it_is_undone(client, action, changed):
    page = f"/incidents/{lost_rows(client)['id']}"
    assert "a known cause" in client.submit(page, action=action, note="a known cause").text
    assert client.get(f"/api{page}").json()["incident"][changed]
    assert "Undone" in client.submit(page, action="undo").text
    assert client.get(f"/api{page}").json()["incident"][changed] is None


def test_a_refused_action_says_why_and_keeps_the_note(client):
    page = f"/incidents/{lost_rows(client)['id']}"
    response = client.submit(page, action="mute", until="soon", note="my note")
    assert response.status_code == 400
    assert "is not a date" in response.text
    assert "my note</textarea>" in response.text


def test_the_review_counts_verdicts(client):
    client.post(f"/api/incidents/{lost_rows(client)['id']}/actions", json={"action": "real"})
    assert client.get("/api/review").json()["review"]["precision"] == 1
    assert "<b>100%</b> precision" in client.get("/review").text


def test_a_table_has_its_series_schemas_rules_and_lineage(client):
    number = table_id(client, "orders")
    shown = client.get(f"/api/tables/{number}").json()
    assert [run["status"] for run in shown["runs"]] == ["fail", "pass"]
    assert shown["schemas"][0]["added"] == ["coupon"]
    assert [node["name"] for node in shown["lineage"]["downstream"]] == ["revenue"]
    for series in shown["series"]:
        assert client.get(series["url"]).json()["at"][-1] == "2025-06-17T00:00:00"
    assert client.get(f"/api/tables/{number}/series").json()["odd"][-2:] == [0, 1]
    assert "not_null" in client.get(f"/tables/{number}").text


def test_two_runs_are_compared(client):
    path = f"/api/tables/{table_id(client, 'orders')}/compare"
    differences = client.get(f"{path}?before=1&after=2").json()["differences"]
    largest = {(d["column"], d["statistic"]): d["after"] for d in differences[:3]}
    assert largest["coupon", "type"] == "INTEGER"
    assert not largest["platform", "share of ios"]
    assert client.get(f"{path}?before=2025-06-01&after=2").json()["against"]["rows"] > 350


def test_run_now_is_stored_unless_it_is_of_chosen_columns(client):
    path = f"/tables/{table_id(client, 'orders')}"
    job = client.post(f"/api{path}/run", json={"columns": ["amount"]}).json()
    checked = client.finished(job["id"])["result"]["evaluations"]
    assert {check["column"] for check in checked if check["kind"] == "column"} == {"amount"}
    assert "With only amount" in client.get(f"{path}?job={job['id']}").text
    assert len(client.get(f"/api{path}").json()["runs"]) == 2
    assert client.finished(client.post(f"/api{path}/run").json()["id"])["state"] == "done"
    assert len(client.get(f"/api{path}").json()["runs"]) == 3
    assert client.post(f"/api{path}/run", json={"columns": ["nope"]}).status_code == 400


def test_a_store_alone_is_enough_to_look(shop, visit):
    (shop / "tidegauge.yml").unlink()
    client = visit()
    assert "/tables/1/compare" in crawl(client)
    assert "knows only the store" in client.post("/api/tables/1/run").json()["detail"]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/tables/99", 404),
        ("/incidents/99", 404),
        ("/static/other.js", 404),
        ("/policies/preview/gone", 404),
        ("/api/tables/1/series?metric=none", 404),
        ("/tables/1/compare?before=0001-01-01&after=x", 404),
        (f"/incidents/{10**30}", 422),
        ("/review?days=0", 422),
        ("/?p=x", 422),
    ],
)
def test_a_wrong_address_gets_a_plain_answer(client, path, code):
    assert client.get(path).status_code == code


def test_metrics_and_the_report(client):
    metrics = client.get("/metrics").text
    assert 'tidegauge_tables{status="fail"} 1\n' in metrics
    assert 'tidegauge_open_incidents{severity="high"} 1\n' in metrics
    assert "1 of 2 tables needs attention" in client.get("/report").text
