"""`tidegauge monitor` on real tables."""

import re
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import tidegauge
from tests.alerts import fakes
from tests.tables import DAY, NOW, YESTERDAY, damage, load, lose, orders
from tidegauge.alerts.flags import Flags
from tidegauge.config.load import parse_config

ROWS = orders(days=30, rows=300, until=NOW + 3 * DAY).select("ts", "amount", "email")


def until(moment, rows=ROWS):
    return rows.filter(pl.col("ts") < moment)


@pytest.fixture
def broken():
    lose(until(NOW), share=0.7).write_parquet("orders.parquet")
    return "orders.parquet", "--as-of", NOW.isoformat(), "--store", "store"


def test_it_needs_no_config_and_check_sends_nothing(cli, hook, broken):
    first, second = (cli("monitor", *broken, "--webhook", hook.url) for _ in range(2))
    assert (first.code, "Sent to webhook: [High] orders" in first.out) == (0, True)
    assert (second.code, "No alert is due." in second.out) == (0, True)
    (body,) = hook.accepted
    assert (body["data"]["table"], body["data"]["findings"][0]["kind"]) == ("orders", "volume")
    Path("tidegauge.yml").write_text(f"source: orders.parquet\nalerts: [webhook: {hook.url}/2]")
    assert (cli("check", *broken[1:]).code, len(hook.requests)) == (1, 1)


def test_exit_status_and_json_alone_on_standard_output(cli, hook, broken):
    hook.faults = [(404, "")]
    arguments = "monitor", *broken, "--webhook", hook.url, "--format", "json", "--fail-on", "fail"
    failed, sent = cli(*arguments), cli(*arguments)
    assert (failed.code, failed.json()["status"], sent.code) == (2, "fail", 1)
    assert "Could not send to webhook" in failed.err
    assert "s3cret" not in failed.out + failed.err + sent.out + sent.err


def test_the_chart_reaches_mail_and_slack(start, broken):
    smtp, slack = start(fakes.Smtp), start(fakes.SlackBot)
    config = {"alerts": [smtp.route, slack.route]}
    tidegauge.monitor(broken[0], as_of=NOW, store="store", config=config).raise_for_status()
    inline = list(smtp.accepted[0].walk())[-1].get_content()
    assert inline.startswith(b"\x89PNG")
    assert slack.files[0]["content"] == inline


def test_a_table_that_stays_stale_is_told_once_and_other_faults_at_once(hook):
    def told(rows, at):
        before = len(hook.accepted)
        load("shop.duckdb", orders=rows)
        tidegauge.monitor("shop.duckdb", as_of=at, store="store", webhook=hook.url, freshness="1h")
        return [(b["type"], b["data"]["findings"][0]["kind"]) for b in hook.accepted[before:]]

    stale, step = until(NOW), timedelta(minutes=20)
    runs = [told(stale, NOW + n * step) for n in (0, 4, 5, 18)]
    assert runs == [[], [("incident.opened", "freshness")], [], []]
    assert told(stale.select("ts"), NOW + 19 * step) == [("incident.opened", "schema")]
    assert told(stale.select("ts"), NOW + 39 * step) == []
    fresh = until(NOW + 40 * step).select("ts")
    assert told(fresh, NOW + 40 * step) == [("incident.resolved", "freshness")]
    assert told(fresh, NOW + 44 * step) == [("incident.opened", "freshness")]


def test_a_bad_day_between_two_runs_is_described_and_not_the_newest(start):
    slack, bad = start(fakes.SlackWebhook), YESTERDAY - DAY
    rows = lose(ROWS, bad, share=0.75).sample(fraction=1, shuffle=True, seed=1)
    for at in (NOW - 3 * DAY, NOW, NOW):
        tidegauge.monitor(
            until(at, rows), table="orders", as_of=at, store="s", slack_webhook=slack.url
        )
    count = rows.filter(pl.col("ts").dt.date() == bad).height
    assert len(slack.accepted) == 1
    assert re.search(rf"Period: Mon 16 Jun\\nValue: {count}, expected \d+ to \d+", slack.text)


def test_a_source_that_cannot_be_read_is_alerted_once(cli, hook, broken):
    Path("orders.parquet").rename("away")
    for _ in range(2):
        result = cli("monitor", *broken, "--webhook", hook.url)
        assert (result.code, "no file or folder" in result.err) == (2, True)
    Path("away").rename("orders.parquet")
    cli("monitor", *broken, "--webhook", hook.url)
    about_the_file = [b["type"] for b in hook.accepted if b["data"]["id"] is None]
    assert about_the_file == ["incident.opened", "incident.resolved"]


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("source: .\ntables: [orders, ordrs]", "source: .\ntables: [orders]"),
        ("source: .\ntables: [orders, 'ordrs_*']", "source: ."),
        ("sources: {a: orders.parquet, b: no.csv}", "sources: {a: orders.parquet, b: b.parquet}"),
    ],
)
def test_the_alert_about_a_mistyped_name_ends_when_it_is_mended(cli, hook, wrong, right):
    for name in ("orders", "b"):
        until(NOW).write_parquet(f"{name}.parquet")
    codes = []
    for config in (wrong, right, right):
        Path("tidegauge.yml").write_text(config)
        flags = "--as-of", NOW.isoformat(), "--store", ".store", "--webhook", hook.url
        codes.append(cli("monitor", *flags).code)
    assert codes == [2, 0, 0]
    assert [body["type"] for body in hook.accepted] == ["incident.opened", "incident.resolved"]


def test_a_mistyped_table_flag_fails_no_later_run(cli):
    until(NOW).write_parquet("orders.parquet")
    flags = ".", "--as-of", NOW.isoformat()
    assert [cli("check", *flags, *more).code for more in (("--table", "ordrs"), ())] == [2, 0]


def test_no_new_default_store_on_a_temporary_disk(cli, hook, broken, monkeypatch):
    monkeypatch.setenv("CI", "true")
    arguments = "monitor", *broken[:3], "--webhook", hook.url
    refused = cli(*arguments)
    assert (refused.code, "PostgreSQL" in refused.err) == (2, True)
    assert (Path(".tidegauge").exists(), hook.requests) == (False, [])
    assert cli(*arguments, "--store", ".tidegauge").code == 0
    assert (cli(*arguments).code, len(hook.accepted)) == (0, 1)


def test_a_test_reaches_every_channel_and_leaves_nothing_behind(start):
    services = [start(kind) for kind in fakes.ALL]
    result = tidegauge.monitor(config={"alerts": [s.route for s in services]}, test=True)
    assert result.exit_code() == 0
    assert all("A test of this channel" in service.text for service in services)
    assert not any(service.open for service in services if type(service) in fakes.TICKETS)
    assert not list(Path().iterdir())


def test_elementarys_flags(cli, hook, broken):
    flags = "--suppression-interval 0 --group-by table -fl statuses:fail -d 1 --env prod -tz UTC"
    arguments = "monitor", *broken, "-sw", hook.url, *flags.split(), "--quiet-logs"
    cli(*arguments, "--report-url", "https://example.com/report.html")
    assert "[Still open]" in cli(*arguments).out
    assert "https://example.com/report.html#incident-" in hook.text
    assert "Environment: prod" in hook.text
    assert "[Test]" in cli("monitor", "--test", "true", "-tw", hook.url).out


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--webhook", ""], "it is empty"),
        (["--slack-webhook", "hooks/s3cret"], "not a web address"),
        (["--slack-token", "s3cret"], "go together"),
        (["--filters", "tag:core"], 'Did you mean "tags"'),
        (["--filters", "statuses:bad"], "not a status"),
        (["--remind", "often"], "every run, 3 runs or 24h"),
        (["--group-alerts-threshold", "0"], "group_alerts_threshold"),
    ],
)
def test_bad_flags_stop_it_before_it_scans(cli, hook, flags, problem):
    result = cli("monitor", "orders.csv", "--store", "store", "--teams-webhook", hook.url, *flags)
    assert (result.code, Path("store").exists()) == (2, False)
    assert problem in result.err
    assert "s3cret" not in result.err


def test_the_configs_in_the_docs_are_valid(monkeypatch):
    page = (Path(__file__).parents[2] / "docs/alerts.md").read_text()
    for name in re.findall(r"\$\{(\w+)\}", page):
        monkeypatch.setenv(name, "http://127.0.0.1:9/unused")
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    routers = [Flags().router(parse_config(text, Path("x.yml")).alerts) for text in examples]
    assert [len(router.destinations) for router in routers] == [3, 2]


def command(hook, broken):
    return [sys.executable, "-m", "tidegauge", "monitor", *broken, "--webhook", hook.url]


@pytest.mark.servers
def test_two_monitors_at_once_send_one_alert(hook, broken):
    both = [subprocess.Popen(command(hook, broken), stdout=subprocess.DEVNULL) for _ in range(2)]
    assert ([process.wait() for process in both], len(hook.requests)) == ([0, 0], 1)


@pytest.mark.servers
def test_a_monitor_that_is_killed_while_sending_blocks_and_loses_nothing(cli, hook, broken):
    damage(pl.read_parquet(broken[0]), email=None).write_parquet(broken[0])
    started = threading.Event()

    def kill(request):
        started.wait()
        process.kill()
        return 500, ""

    hook.on_request = kill
    process = subprocess.Popen(command(hook, broken))
    started.set()
    assert process.wait() < 0
    hook.on_request = lambda request: None
    assert cli(*command(hook, broken)[3:]).code == 0
    assert hook.types == ["incident.opened"] * 2
    assert hook.requests[0].headers["webhook-id"] == hook.requests[1].headers["webhook-id"]


def test_it_writes_a_report_and_a_recovery_quotes_no_bad_figure_as_current(hook, broken):
    options = {"store": "store", "webhook": hook.url}
    (opened,) = tidegauge.monitor(broken[0], as_of=NOW, report="r.html", **options).deliveries
    assert opened.message.facts["Finding"] in Path("r.html").read_text()
    until(NOW + DAY).write_parquet(broken[0])
    (resolved,) = tidegauge.monitor(broken[0], as_of=NOW + DAY, **options).deliveries
    assert list(resolved.message.facts) == ["Outcome", "Table", "Was", "Period", "Incident"]


@pytest.mark.parametrize(
    "given", ["xoxb-1-leaked", "--tokn=xoxb-2-leaked", "--hok=https://a/leaked"]
)
def test_a_secret_with_a_wrong_flag_is_not_quoted(cli, given):
    refused = cli("monitor", "orders.csv", given)
    assert (refused.code, "leaked" in refused.err) == (2, False)
