"""Who is told what, and how often."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.alerts import fakes
from tidegauge import TidegaugeError, lifecycle
from tidegauge.results import NOTED, Ownership

DAY = timedelta(days=1)


def test_one_alert_each_for_opening_worsening_and_resolving(scene, hook):
    incident = scene.open(severity="medium")
    assert [scene.told(), scene.told()] == [["opened"], []]
    incident.severity = "high"
    assert [scene.told(), scene.told()] == [["worse"], []]
    scene.recover(incident)
    assert [scene.told(), scene.told()] == [["resolved"], []]
    assert hook.types == ["incident.opened", "incident.reminder", "incident.resolved"]


def test_a_loss_that_grows_is_worse_at_the_same_severity(scene, hook):
    finding, told = scene.open().lead, []
    for rows in (690, 600, 100, 700, 50):
        finding.observed, finding.expected = rows, 1000
        told.append(scene.told())
    assert told == [["opened"], [], ["worse"], [], []]


def test_an_incident_that_check_opened_is_told_by_the_next_monitor(scene):
    scene.open()
    scene.check()
    assert scene.told() == ["opened"]


def test_past_and_repeated_incidents_are_not_told(scene):
    scene.recover(scene.open(historical=True))
    scene.open("daily_revenue", caused_by=99)
    assert scene.told() == []


def test_a_noted_change_is_told_once_but_its_ticket_closes(scene, hook, start):
    pager = start(fakes.PagerDuty)
    scene.routes.append(pager.route)
    added = scene.open(kind="schema", severity="low")
    scene.monitor()
    scene.recover(added, resolution="noted")
    assert scene.told() == ["resolved"]
    assert (hook.types, pager.open) == (["incident.opened"], {})


@pytest.mark.parametrize(
    ("remind", "runs"),
    [("never", []), ("every run", [1, 2, 3, 4, 5, 6]), ("3 runs", [3, 6]), ("2h", [2, 4, 6])],
)
def test_reminders(scene, remind, runs):
    scene.routes[0]["remind"] = remind
    scene.open()
    assert [n for n in range(7) if scene.told() == ["reminder"]] == runs


def test_a_daily_run_that_starts_a_little_early_still_reminds(scene):
    scene.table(remind="24h")
    scene.open()
    scene.monitor(then=DAY - timedelta(seconds=20))
    assert scene.told() == ["reminder"]


def test_a_run_of_one_table_reminds_of_no_other(scene):
    scene.routes[0]["remind"] = "every run"
    scene.open("orders"), scene.open("refunds")
    scene.monitor()
    assert [d.message.table for d in scene.monitor(only="refunds").deliveries] == ["refunds"]


def test_acknowledging_ends_reminders_but_not_news(scene):
    scene.routes[0]["remind"] = "every run"
    incident = scene.open(severity="low")
    scene.monitor()
    lifecycle.acknowledge(scene.store, incident.id)
    assert scene.told() == []
    incident.severity = "high"
    assert scene.told() == ["worse"]
    lifecycle.undo(scene.store)
    assert scene.told() == ["reminder"]


def test_a_mute_covers_a_relapse_and_ends_on_its_date(scene):
    first = scene.open()
    scene.monitor()
    lifecycle.mute(scene.store, first.id, "2025-06-20", note="the vendor knows")
    scene.recover(first)
    assert scene.told() == ["resolved"]
    scene.open()
    assert scene.told(then=2 * DAY) == []
    assert scene.told() == ["opened"]


SELECTIONS = {
    "table": ({"tables": "fin*"}, "finance"),
    "tag": ({"tags": ["CORE", "other"]}, "orders"),
    "owner": ({"owners": "ana"}, "finance"),
    "kind": ({"kinds": "freshness"}, "finance"),
    "least severity": ({"min_severity": "high"}, "orders"),
    "severity": ({"severities": "medium"}, "finance"),
    "all must hold": ({"tags": "core", "kinds": "freshness"}, None),
    "exclusion": ({"exclude": {"tags": "core", "kinds": "schema"}}, "finance"),
}
FILTERS = {
    "tags": ({"filters": ["tags:core,other"]}, "orders"),
    "models": ({"filters": ["models:finance"]}, "finance"),
    "statuses": ({"filters": ["statuses:warn,error"]}, "finance"),
    "all must hold": ({"filters": ["tags:core", "tags:other"]}, None),
    "excludes": ({"excludes": ["owners:@ana", "statuses:error"]}, "orders"),
}


@pytest.fixture
def two_tables(scene):
    scene.table("orders", tags=["core"]), scene.table("finance", owners=["@ana"])
    scene.open("orders", "critical"), scene.open("finance", "medium", "freshness")


@pytest.mark.parametrize(("selection", "table"), SELECTIONS.values(), ids=SELECTIONS)
def test_routing(scene, two_tables, selection, table):
    scene.routes[0] |= selection
    assert [d.message.table for d in scene.monitor().deliveries] == ([table] if table else [])


@pytest.mark.parametrize(("flags", "table"), FILTERS.values(), ids=FILTERS)
def test_filters(scene, two_tables, flags, table):
    sent = scene.monitor(flags=flags).deliveries
    assert [d.message.table for d in sent] == ([table] if table else [])


def test_two_routes_to_one_address_tell_it_once(scene, hook, two_tables):
    scene.routes.append(hook.route | {"tags": "core"})
    assert scene.told() == ["opened", "opened"]


def test_a_tables_own_route_replaces_only_those_of_its_service(scene, hook, start):
    general, finance = start(fakes.SlackWebhook), start(fakes.SlackWebhook)
    scene.routes += [general.route, finance.route | {"name": "finance"}]
    scene.table("ledger", channel="finance")
    scene.open("ledger"), scene.open("orders")
    scene.monitor()
    assert ["ledger" in s.text for s in (general, finance, hook)] == [False, True, True]
    assert ["orders" in s.text for s in (general, finance, hook)] == [True, False, True]


def test_a_tests_own_slack_channel_and_thread(scene, start):
    slack = start(fakes.SlackBot)
    scene.routes = [slack.route]
    scene.table(owners=["@U0ANA"])
    incident = scene.open()
    incident.lead.ownership = Ownership(subscribers=["@U0BOB"], channel="finance")
    scene.monitor()
    scene.recover(incident)
    scene.monitor()
    opened, resolved = slack.accepted
    assert (opened["channel"], resolved["channel"]) == ("finance", "finance")
    assert resolved["thread_ts"] == opened["ts"]
    assert "<@U0ANA> <@U0BOB>" in str(opened)


def test_flags_can_override_a_tables_channel_and_reminders(scene, start):
    slack = start(fakes.SlackBot)
    scene.routes = [slack.route]
    scene.table(channel="finance", remind="every run")
    scene.open()
    assert [scene.told(flags={"override_tables": True}) for _ in "12"] == [["opened"], []]
    assert slack.accepted[0]["channel"] == "#data"


def test_an_unknown_channel_loses_no_alert(scene):
    scene.table(channel="finanse")
    scene.open()
    result = scene.monitor()
    assert (len(result.deliveries), "finanse" in result.notes[0]) == (1, True)


def test_mail_and_google_chat_keep_an_incident_in_one_thread(scene, start):
    smtp, chat = start(fakes.Smtp), start(fakes.GoogleChat)
    scene.routes = [smtp.route, chat.route]
    incident = scene.open()
    scene.monitor()
    scene.recover(incident)
    scene.monitor()
    assert smtp.accepted[1]["In-Reply-To"] == smtp.accepted[0]["Message-ID"]
    assert chat.accepted[1]["thread"] == chat.accepted[0]["thread"]


def test_grouping_by_table(scene, hook):
    scene.open("orders", "low"), scene.open("orders", metric="null_rate"), scene.open("refunds")
    scene.monitor(flags={"group_by": "table"})
    assert hook.types == ["incident.opened"] * 2
    grouped = hook.accepted[0]["data"]
    assert [one["severity"] for one in grouped["incidents"]] == ["high", "low"]


def test_200_tables_make_one_summary_with_the_worst_first(scene, hook, start):
    chats = [start(kind) for kind in fakes.CHATS]
    scene.routes += [chat.route for chat in chats]
    for n in range(200):
        scene.open(f"table_{n}", "critical" if n == 150 else "low")
    summary = scene.monitor().deliveries[0].message
    assert [len(service.accepted) for service in (hook, *chats)] == [1] * 6
    assert summary.facts["Incidents"] == "1 critical, 199 low"
    assert summary.lines[0].startswith("[Critical] table_150")
    assert all("and 185 more" in chat.text for chat in chats)
    data = hook.accepted[0]["data"]
    assert (hook.types, len(data["incidents"]) + data["incidents_left_out"]) == (["digest"], 200)


@pytest.mark.parametrize(("incidents", "messages"), [(2, 2), (3, 1)])
def test_the_threshold(scene, incidents, messages):
    for n in range(incidents):
        scene.open(f"table_{n}")
    assert len(scene.told(flags={"group_alerts_threshold": 3})) == messages


def test_teams_never_gets_more_than_it_posts(scene, start):
    teams = start(fakes.Teams)
    scene.routes = [teams.route | {"group_alerts_threshold": 100}]
    for n in range(30):
        scene.open(metric=f"metric_{n}")
    assert len(scene.told()) == len(teams.accepted) == 1


@pytest.mark.parametrize("kind", fakes.TICKETS)
def test_a_ticket_follows_its_incident(scene, start, kind):
    service = start(kind)
    scene.routes = [service.route]
    incident = scene.open(severity="medium")
    scene.monitor()
    incident.severity = "critical"
    assert (scene.told(), len(service.open)) == (["worse"], 1)
    lifecycle.resolve(scene.store, incident.id)
    assert (scene.told(), len(service.open)) == (["resolved"], 0)
    scene.open()
    assert (scene.told(), len(service.open)) == (["opened"], 1)


@pytest.mark.parametrize("kind", fakes.TICKETS)
def test_a_summarys_ticket_closes_with_its_last_incident(scene, start, kind):
    service = start(kind)
    scene.routes = [service.route]
    last, *others = [scene.open(metric=f"metric_{n}") for n in range(12)]
    assert (scene.told(), len(service.open)) == (["opened"], 1)
    scene.recover(*others)
    assert (scene.told(), len(service.open)) == (["resolved"], 1)
    scene.recover(last)
    assert (scene.told(), len(service.open)) == (["resolved"], 0)


def test_a_ticket_that_someone_closed_or_deleted_is_no_failure(scene, start):
    jira, snow = start(fakes.JiraCloud), start(fakes.ServiceNow)
    scene.routes = [jira.route, snow.route]
    incident = scene.open()
    scene.monitor()
    jira.open[0]["status"], snow.records = "done", {}
    scene.recover(incident)
    assert scene.told() == ["resolved", "resolved"]


def test_a_wrong_close_code_names_the_setting_and_closes_once_mended(scene, start):
    snow = start(fakes.ServiceNow)
    scene.routes = [{"servicenow": snow.route["servicenow"] | {"close_code": "Fixed"}}]
    incident = scene.open()
    scene.monitor()
    scene.recover(incident)
    assert "Set close_code" in scene.monitor().failures[0]
    scene.routes = [snow.route]
    assert (scene.told(), snow.open) == (["resolved"], [])


def test_a_digest_comes_once_a_day_and_only_with_news(scene, hook):
    scene.routes[0]["digest"] = "11:00"
    scene.table()

    def hours_of_digests():
        hours = [
            (scene.now.hour, scene.told(timezone="Europe/Berlin", then=DAY / 8)) for _ in range(8)
        ]
        return [hour for hour, told in hours if told]

    scene.monitor(timezone="Europe/Berlin", then=DAY / 8)
    low, high = scene.open(severity="low"), scene.open("refunds")
    assert hours_of_digests() == [9]
    assert [one["severity"] for one in hook.accepted[0]["data"]["incidents"]] == ["high", "low"]
    scene.recover(low, high)
    assert (hours_of_digests(), hours_of_digests()) == ([9], [])
    assert hook.types == ["digest", "digest"]


def test_success_is_told_only_on_request_and_only_when_true(scene, hook):
    scene.table()
    assert scene.told() == []
    scene.routes[0] |= {"notify_success": True, "min_severity": "critical"}
    scene.monitor()
    scene.open()
    scene.monitor()
    assert hook.types == ["run.passed"]


def test_a_pager_takes_no_digest(scene):
    scene.routes = [{"pagerduty": fakes.ROUTING_KEY, "digest": "daily"}]
    with pytest.raises(TidegaugeError, match="a ticket for each digest"):
        scene.monitor()


@pytest.mark.parametrize("quiet", ["pilot", "dry_run"])
def test_a_pilot_or_dry_run_shows_what_would_go_and_loses_nothing(scene, hook, quiet):
    scene.open()
    result = scene.monitor(**{quiet: True}, heartbeat=hook.url)
    assert ([d.status for d in result.deliveries], hook.requests) == (["due"], [])
    assert scene.told() == ["opened"]


def test_a_check_that_cannot_run_is_told_once_and_so_is_its_return(scene, hook):
    scene.table().error = "permission denied"
    assert [scene.told(), scene.told()] == [["opened"], []]
    assert hook.accepted[0]["data"]["error"] == "permission denied"
    scene.table().error = None
    assert scene.told() == ["resolved"]
    scene.table().error = "permission denied"
    assert scene.told() == ["opened"]


def test_the_heartbeat_stops_while_alerts_do_not_get_through(scene, hook, start):
    switch = start(fakes.Webhook)
    scene.open()
    hook.outage = 500, ""
    scene.monitor(heartbeat=switch.url)
    assert not switch.requests
    hook.outage = None
    assert (scene.monitor(heartbeat=switch.url).exit_code(), len(switch.requests)) == (0, 1)
    switch.outage = 404, ""
    assert scene.monitor(heartbeat=switch.url).exit_code() == 2


@pytest.mark.parametrize(
    ("route", "event"), [({"remind": "24h"}, "reminder"), ({"digest": "daily"}, "digest")]
)
def test_a_clock_that_was_ahead_holds_nothing_back(scene, route, event):
    scene.routes[0] |= route
    now = datetime.now(UTC)
    scene.now = now + 400 * DAY
    scene.open()
    scene.monitor()
    scene.now = now
    assert [scene.told(then=1.1 * DAY), scene.told()] == [[], [event]]


def test_what_people_do_follows_the_clock_of_the_runs(scene, hook):
    scene.routes[0]["digest"] = "daily"
    muted, closed = scene.open(), scene.open("refunds")
    scene.monitor(then=DAY)
    lifecycle.mute(scene.store, muted.id, "36h")
    lifecycle.resolve(scene.store, closed.id)
    del scene.tables["refunds"]
    scene.monitor(then=DAY), scene.monitor()
    told = [[one["table"] for one in body["data"]["incidents"]] for body in hook.accepted[1:]]
    assert told == [["refunds"], ["orders"]]


def test_a_digest_does_not_say_that_an_added_column_recovered(scene):
    scene.routes[0]["digest"] = "daily"
    added = scene.open(kind="schema", metric="column_added")
    assert scene.told(then=DAY) == ["digest"]
    scene.recover(added, resolution=NOTED)
    assert scene.told() == []


@pytest.mark.parametrize("metric", ["table_removed", "dbt_run"])
def test_a_table_that_is_not_there_is_one_alert(scene, metric):
    scene.routes[0]["kinds"] = ["error"]
    scene.open(metric=metric, downstream=["revenue"])
    for name in ("orders", "revenue", "other"):
        scene.table(name).error = "There is no such table."
    told = {(d.message.table, d.message.incident) for d in scene.monitor().deliveries}
    assert told == {("orders", 1), ("other", None)}


def test_a_new_normal_cannot_start_in_the_future(scene):
    incident = scene.open()
    scene.monitor()
    with pytest.raises(TidegaugeError, match="after the last run"):
        lifecycle.feedback(scene.store, incident.id, "new_normal", since="2052-06-18")
    assert lifecycle.show(scene.store, incident.id).state == "open"
