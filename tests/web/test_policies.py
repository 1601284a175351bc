import pytest

from tests.web.conftest import CONFIG

EDIT = "/policies/edit"


def written(shop):
    return (shop / "tidegauge.yml").read_text()


def test_a_backtest_comes_before_saving_and_changes_nothing(shop, client):
    preview = client.submit(f"{EDIT}?table=orders", EDIT, step="preview", sensitivity="high")
    job = client.finished(preview.url.path.rpartition("/")[2])
    assert any("ios" in one["proposed"]["title"] for one in job["result"]["incidents"])
    assert written(shop) == CONFIG
    assert len(client.get("/api/tables/1").json()["runs"]) == 2
    assert "Saved orders" in client.submit(preview.url.path, EDIT, step="save").text
    assert written(shop) == CONFIG.replace("true}}\n", "true}}\n    sensitivity: high\n")


def test_every_setting_is_saved_and_removed_again(shop, client):
    settings = {
        "include_columns": ["amount", "email"],
        "include_metrics": ["mean"],
        "sensitivity": "low",
        "min_history": 14,
        "success": 95,
        "warning": 85.5,
        "min_strength": "high",
        "schedule": "0 7 * * *",
        "severity": "critical",
        "channel": "#data",
        "remind": "24h",
    }
    client.submit(f"{EDIT}?table=orders", EDIT, step="save", **settings)
    assert client.get("/api/policies").json()["policies"][0]["settings"] == settings
    assert "policy: {success: 95, warning: 85.5, min_strength: high}" in written(shop)
    client.submit(f"{EDIT}?table=orders", EDIT, step="save")
    assert written(shop) == CONFIG


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"min_history": "1"}, "min_history"),
        ({"success": "50", "warning": "90"}, "warning is above success"),
        ({"remind": "often"}, "does not say when to remind"),
        ({"schedule": "61 7 * * *"}, "is not a schedule"),
        ({"channel": "${HOME}"}, "Variables"),
    ],
)
@pytest.mark.parametrize("step", ["preview", "save"])
def test_bad_settings_return_to_the_form(shop, client, fields, message, step):
    response = client.submit(f"{EDIT}?table=orders", EDIT, step=step, **fields)
    assert (response.status_code, written(shop)) == (400, CONFIG)
    assert message in response.text
    assert all(f'value="{value}"' in response.text for value in fields.values())


def test_a_change_made_meanwhile_is_kept(shop, client):
    version = client.get("/api/policies").json()["version"]
    (shop / "tidegauge.yml").write_text(CONFIG + "# mine\n")
    proposal = {"table": "orders", "settings": {"paused": True}, "version": version}
    assert client.put("/api/policies", json=proposal).status_code == 409
    assert client.delete(f"/api/policies?table=orders&version={version}").status_code == 409
    assert written(shop) == CONFIG + "# mine\n"


def test_pause_resume_add_and_delete(shop, client):
    paused = client.submit("/policies", "/policies/pause", table="orders", paused="true")
    assert "Resume orders" in paused.text
    client.submit("/policies", "/policies/pause", table="orders")
    client.submit(f"{EDIT}?table=raw.*", EDIT, step="save", severity="low")
    assert "raw.*:\n    severity: low" in written(shop)
    client.submit("/policies/delete?table=raw.*", "/policies/delete")
    assert written(shop) == CONFIG


def test_a_variable_is_neither_shown_nor_lost(shop, client, monkeypatch):
    monkeypatch.setenv("CHANNEL_TOKEN", "hunter3")
    text = CONFIG.replace("    tags:", "    channel: ${CHANNEL_TOKEN}\n    tags:")
    (shop / "tidegauge.yml").write_text(text + "channel: ${CHANNEL_TOKEN}\n")
    assert "hunter3" not in client.get("/policies").text + client.get(f"{EDIT}?table=orders").text
    client.submit(f"{EDIT}?table=orders", EDIT, step="save", severity="low")
    assert written(shop).count("${CHANNEL_TOKEN}") == 2


def test_a_broken_config_is_explained_and_the_other_pages_still_work(shop, client):
    (shop / "tidegauge.yml").write_text(CONFIG + "sensitivty: low\n")
    assert "tidegauge.yml:13" in client.get("/policies").text
    assert client.get("/api/policies").status_code == 400
    assert client.get("/tables/1").status_code == 200
