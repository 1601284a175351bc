"""tidegauge monitor"""

import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from tidegauge.cli.check import show
from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import DbtFlags, FailOn, Many, RunFlags, Settings, Switch, Target, Unused

if TYPE_CHECKING:
    from tidegauge.alerts.sending import Delivery
    from tidegauge.monitoring import Monitored

_MOST_SHOWN = 20
_ALERTS = Group("Alerts", sort_key=1)


@Parameter(name="*", group=_ALERTS)
@dataclass(kw_only=True)
class AlertFlags:
    webhook: str | None = None
    """A URL that gets each alert as JSON."""
    webhook_secret: Annotated[str | None, Parameter(env_var="TIDEGAUGE_WEBHOOK_SECRET")] = None
    """Signs what goes to --webhook."""
    slack_webhook: Annotated[str | None, Parameter(alias="-sw")] = None
    """A Slack incoming webhook."""
    slack_token: Annotated[str | None, Parameter(alias="-st")] = None
    """A Slack bot token, for threads, mentions and charts."""
    slack_channel_name: Annotated[str | None, Parameter(alias="-ch")] = None
    """The channel for --slack-token, unless a table has its own."""
    teams_webhook: Annotated[str | None, Parameter(alias="-tw")] = None
    """A Microsoft Teams Workflows webhook."""
    group_by: Literal["alert", "table"] | None = None
    """`table` gives one message a table."""
    group_alerts_threshold: int | None = None
    """From this many messages on, one summary goes instead."""
    remind: str | None = None
    """While an incident is open: never, `every run`, `3 runs`, or an interval such as 24h."""
    filters: Annotated[Many, Parameter(alias="-fl")] = None
    """Alert only on these, such as tags:finance,core. Repeatable; all must hold."""
    excludes: Annotated[Many, Parameter(alias="-ex")] = None
    """Do not alert on these, such as tables:tmp_*. Repeatable."""
    override_tables: Annotated[
        Switch, Parameter(alias=["--override-dbt-project-config", "-oc"])
    ] = False
    """Pass over each table's own channel and reminders."""
    pilot: Switch = False
    """Check and record, show what would go, and send nothing."""
    report_url: str | None = None
    """Where the report is published, for alerts to link to."""


@Parameter(name="*", group="As in Elementary")
@dataclass(kw_only=True)
class ElementaryFlags:
    project_dir: str | None = None
    """The dbt project, in place of TARGET."""
    project_profile_target: str | None = None
    """In place of --target."""
    profile_target: str | None = None
    """The same as --target."""
    env: str | None = None
    """The same as --environment."""
    suppression_interval: float | None = None
    """--remind, in hours. 0 reminds on every run."""
    profiles: Annotated[Path | None, Parameter(name="-p", show=False)] = None
    # These steer Elementary's own tables, samples and logs, which have no counterpart.
    days_back: Annotated[Unused, Parameter(alias="-d")] = None
    display_zone: Annotated[Unused, Parameter(name="-tz")] = None
    config_dir: Annotated[Unused, Parameter(alias="-c")] = None
    dbt_vars: Unused = None
    dbt_quoting: Unused = None
    disable_samples: Unused = None
    maximum_columns_in_alert_samples: Unused = None
    quiet_logs: Annotated[Switch, Parameter(show=False)] = False


def monitor(
    target: Target | None = None,
    /,
    *,
    alerts: AlertFlags | None = None,
    test: Annotated[Switch, Parameter(group=_ALERTS)] = False,
    settings: Settings | None = None,
    flags: RunFlags | None = None,
    fail_on: FailOn = "never",
    dbt: DbtFlags | None = None,
    file: FileFlags | None = None,
    edr: ElementaryFlags | None = None,
) -> int:
    """Check, then deliver the alerts that are due.

    Parameters
    ----------
    target
        A file, folder, glob, database URL or dbt project. With none, tidegauge.yml is used.
    test
        Send a sample to each channel, and check nothing.
    fail_on
        The least status that exits with 1. What could not be checked or delivered exits with 2.
    """
    from tidegauge.alerts.flags import Flags
    from tidegauge.api import Setup
    from tidegauge.config.load import find_config
    from tidegauge.config.project import Config
    from tidegauge.errors import TidegaugeError
    from tidegauge.monitoring import Monitor
    from tidegauge.render.terminal import progress

    flags, settings, dbt = flags or RunFlags(), settings or Settings(), dbt or DbtFlags()
    alerts, edr = alerts or AlertFlags(), edr or ElementaryFlags()
    if test and target in ("true", "false"):  # Elementary writes `--test true`.
        test, target = target == "true", None
    if edr.suppression_interval is not None:
        alerts.remind = alerts.remind or f"{edr.suppression_interval:f}h"
    settings = replace(settings, environment=settings.environment or edr.env)
    dbt.dbt_target = edr.project_profile_target or dbt.dbt_target or edr.profile_target
    dbt.profiles_dir = dbt.profiles_dir or edr.profiles
    target = target or edr.project_dir
    if test and not (target or settings.config or find_config()):
        setup = Setup(Config.model_construct())
    else:
        setup = settings.setup(target, file, dbt)
    given = {name: value for name, value in asdict(alerts).items() if value is not None}
    setup.config.pilot |= given.pop("pilot")
    setup.config.report_url = given.pop("report_url", setup.config.report_url)
    job = Monitor(setup, Flags(**given))
    if test:
        if flags.dry_run:
            raise TidegaugeError("--test sends, and --dry-run does not. Give one of them.")
        _print(result := job.test(), flags)
        return result.exit_code()
    with job.store(flags.store_choice, dry_run=flags.dry_run) as store:
        with progress() as advance:
            options = {"as_of": flags.as_of, "recompute": flags.recompute, "progress": advance}
            result = job.run(store, dry_run=flags.dry_run, **options)
        try:
            if result.run is None:
                raise TidegaugeError(str(result.error))
            show(result.run, flags, setup, store)
        finally:
            _print(result, flags)
    return result.exit_code(fail_on)


def _print(result: Monitored, flags: RunFlags) -> None:
    """Standard output is left to JSON and the like, and to a dry run's SQL."""
    from tidegauge.render.terminal import Screen

    sys.stdout.flush()
    errors = Screen(sys.stderr)
    screen = Screen(sys.stdout) if flags.format == "text" else errors
    comment = "-- " if flags.dry_run else ""
    for status in ("sent", "due", "failed"):
        chosen = [delivery for delivery in result.deliveries if delivery.status == status]
        lines = [comment + line for delivery in chosen for line in describe(delivery)]
        (errors if status == "failed" else screen).lines(lines, "", _MOST_SHOWN, indent=0)
    if flags.dry_run and not result.deliveries:
        screen.line(
            "-- No alert is due from earlier runs. --pilot scans, and sends nothing.", indent=0
        )
    elif not (result.deliveries or result.notes or result.error):
        screen.line("No alert is due.", indent=0)
    beat = [f"The heartbeat failed: {result.heartbeat_error}"] if result.heartbeat_error else []
    errors.lines(result.notes + beat, "", indent=0)


def describe(delivery: Delivery) -> list[str]:
    verb = {"sent": "Sent to", "due": "Would send to", "failed": "Could not send to"}
    title = f"{verb[delivery.status]} {delivery.destination}: {delivery.message.title}"
    return [title, f"  {delivery.detail}"] if delivery.detail else [title]
