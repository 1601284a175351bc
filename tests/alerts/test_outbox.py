"""Nothing is lost or doubled."""

import time
from pathlib import Path

import pytest

from tests.alerts import fakes
from tests.alerts.scenes import Scene
from tidegauge import lifecycle
from tidegauge.store import Store
from tidegauge.store.outbox import Outbox


@pytest.fixture
def later(monkeypatch):
    clock = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: clock() + seconds)


@pytest.mark.parametrize("status", [404, 429, 500])
def test_an_alert_waits_for_its_channel_and_then_goes_once(scene, hook, start, status):
    other = start(fakes.SlackWebhook)
    scene.routes.append(other.route)
    scene.open()
    hook.outage = status, ""
    for _ in range(2):
        result = scene.monitor()
        assert (result.exit_code(), f"HTTP {status}" in result.failures[0]) == (2, True)
    assert sorted(sent.status for sent in lifecycle.deliveries(scene.store)) == ["sent", "waiting"]
    hook.outage = None
    assert [scene.monitor().exit_code() for _ in range(2)] == [0, 0]
    assert [sent.status for sent in lifecycle.deliveries(scene.store, incident=1)] == ["sent"] * 2
    assert (len(hook.accepted), len(other.accepted)) == (1, 1)
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 1


def test_a_long_retry_after_holds_across_runs(scene, hook, waits, later):
    scene.open("orders"), scene.open("refunds")
    hook.faults = [(429, "", {"Retry-After": 600})]
    assert [scene.monitor().exit_code() for _ in range(2)] == [2, 2]
    assert (len(hook.requests), waits) == (1, [])
    later(595)
    assert scene.told() == ["opened", "opened"]
    assert sum(waits) <= 5


@pytest.mark.parametrize("status", [413, 500])
def test_one_refused_message_blocks_no_other(scene, hook, status):
    hook.on_request = lambda request: (status, "") if b"orders" in request.body else None
    scene.open("orders", "critical"), scene.open("refunds"), scene.open("users")
    assert scene.told() == ["opened", "opened"]
    scene.open("events")
    assert scene.told() == ["opened"]


@pytest.mark.parametrize("kind", [fakes.ServiceNow, fakes.JiraCloud])
def test_locked_tickets_block_no_new_one(scene, start, kind):
    service = start(kind)
    scene.routes = [service.route]
    locked = scene.open("orders"), scene.open("refunds")
    scene.monitor()
    service.on_request = lambda request: (403, "") if b"Resolved" in request.body else None
    scene.recover(*locked)
    assert len(scene.monitor().failures) == 2
    scene.open("events")
    assert scene.told() == ["opened"]


def test_a_refused_message_is_given_up_after_a_week(scene, hook, later):
    scene.open()
    hook.outage = 400, "no"
    scene.monitor()
    later(8 * 86400)
    assert "Given up" in scene.monitor().failures[0]
    assert scene.monitor().exit_code() == 0


def test_a_resolution_never_overtakes_its_opening(scene, hook):
    incident = scene.open()
    hook.on_request = lambda request: (500, "") if b"incident.opened" in request.body else None
    scene.monitor()
    scene.recover(incident)
    assert scene.told() == []
    hook.on_request = lambda request: None
    assert scene.told() == ["opened", "resolved"]


def test_a_dead_chats_backlog_is_a_summary(scene, start):
    slack = start(fakes.SlackWebhook)
    scene.routes = [slack.route | {"remind": "every run"}]
    slack.outage = 500, "rollup_error"
    for n in range(12):
        scene.open(metric=f"metric_{n}")
        scene.monitor()
    slack.outage = None
    scene.monitor()
    assert len(slack.accepted) == 3
    assert all(f"metric_{n} is off" in slack.text for n in range(12))


class Killed(BaseException):
    pass


@pytest.mark.parametrize("kind", [fakes.Webhook, fakes.SlackWebhook, *fakes.TICKETS[:3]])
@pytest.mark.parametrize("step", ["queue", "update", "remove"])
def test_a_kill_before_any_write(scene, start, monkeypatch, kind, step):
    service = start(kind)
    scene.routes = [service.route]
    incident = scene.open()

    def die(*arguments):
        raise Killed

    def killed_and_run_again():
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Outbox, step, die)
            scene.monitor()
        assert [len(scene.told()) for _ in range(2)] == [1, 0]

    killed_and_run_again()
    if kind in fakes.TICKETS:
        assert len(service.open) == 1
        scene.recover(incident)
        killed_and_run_again()
        assert not service.open
    elif kind is fakes.Webhook:
        assert len({request.headers["webhook-id"] for request in service.requests}) == 1
    else:
        assert len(service.accepted) == (2 if step == "remove" else 1)


@pytest.mark.parametrize("kind", fakes.TICKETS)
def test_an_error_after_the_write_opens_no_second_ticket(scene, start, kind):
    service = start(kind)
    scene.routes = [service.route]
    service.late_faults, service.search_lags = [(502, "")], True
    scene.open()
    scene.monitor()
    service.search_lags = False
    assert (scene.monitor().exit_code(), len(service.open)) == (0, 1)


def test_the_store_holds_no_secret(scene, start):
    services = [start(kind) for kind in fakes.ALL if kind is not fakes.Smtp]
    scene.routes = [service.route for service in services]
    scene.open()
    scene.monitor()
    for service in services:
        service.on_request = lambda request: (500, request.path)
    scene.open("refunds")
    assert len(scene.monitor().failures) == len(services)
    files = [file for file in Path("store").iterdir() if file.is_file()]
    assert b"s3cret" not in b"".join(file.read_bytes() for file in files)


@pytest.mark.servers
def test_the_outbox_and_actions_on_postgres(postgres_url, start):
    jira = start(fakes.JiraCloud)
    with Store(postgres_url) as store:
        scene = Scene(store, routes=[jira.route])
        incident = scene.open(metric="nul\0")
        jira.outage = 503, ""
        assert scene.monitor().exit_code() == 2
        jira.outage = None
        assert (scene.told(), len(jira.open)) == (["opened"], 1)
        lifecycle.feedback(store, incident.id, "false_alarm", note="a sale")
        assert (scene.told(), len(jira.open)) == (["resolved"], 0)
        assert lifecycle.review(store).precision == 0
        lifecycle.undo(store)
        assert (scene.told(), len(jira.open)) == (["opened"], 1)
