"""Runs of `monitor` over incidents that a test writes straight into a store."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tidegauge.alerts.flags import Flags
from tidegauge.api import Setup
from tidegauge.config.project import Config
from tidegauge.monitoring import Monitor
from tidegauge.results import Finding, Incident, Ownership, Run, TableResult
from tidegauge.store import Store
from tidegauge.store.records import TableKey, recall, record, start_run


@dataclass
class Scene:
    store: Store
    now: datetime = datetime(2025, 6, 18, 9, tzinfo=UTC)
    routes: list = field(default_factory=list)
    tables: dict = field(default_factory=dict)

    def table(self, name="orders", **ownership):
        table = self.tables.setdefault(name, TableResult(name, "pass", every="day"))
        table.ownership = Ownership(**ownership) if ownership else table.ownership
        return table

    def open(self, table="orders", severity="high", kind="volume", metric="row_count", **more):
        finding = Finding(kind, metric, f"{metric} is off", severity=severity)
        incident = Incident(0, table, finding.message, severity, [finding], self.now, **more)
        self.table(table).incidents.append(incident)
        return incident

    def recover(self, *incidents, resolution="recovered"):
        for incident in incidents:
            incident.state, incident.resolved_at = "resolved", self.now
            incident.resolution = resolution

    def check(self, only=None):
        run = Run(self.now, [t for t in self.tables.values() if only in (None, t.name)])
        start_run(self.store, run)
        for table in run.tables:
            table.status = "error" if table.error else "fail" if table.open_incidents else "pass"
            key = TableKey("default", "test", table.name)
            record(self.store, run, key, recall(self.store, key), table, [])
        return run

    def monitor(self, *, only=None, then=timedelta(hours=1), flags=None, dry_run=False, **config):
        setup = Setup(Config.model_validate({"alerts": self.routes, **config}))
        setup.run = lambda *arguments, **options: self.check(only)
        result = Monitor(setup, Flags(**flags or {})).run(self.store, dry_run=dry_run)
        self.now += then
        return result

    def told(self, **options):
        """The event of each message that a run sends."""
        return [d.message.event for d in self.monitor(**options).deliveries if d.status == "sent"]
