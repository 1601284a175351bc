"""One table in one run: from its settings and what is remembered to its result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tidegauge import wording
from tidegauge.checks.freshness import check_freshness
from tidegauge.checks.outcome import Outcome
from tidegauge.checks.profile import describe
from tidegauge.checks.schema import check_schema, vanished
from tidegauge.checks.series import check_series
from tidegauge.checks.status import grade
from tidegauge.checks.whole import check_whole, is_empty
from tidegauge.config.load import locate_setting
from tidegauge.config.project import Config, matches
from tidegauge.engines.tables import NoSuchTableError, Table
from tidegauge.errors import TidegaugeError, redact
from tidegauge.explain.cause import affected_rows, blame
from tidegauge.explain.grouping import leading
from tidegauge.explain.incidents import Follower
from tidegauge.measure.buckets import as_instant
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import Memory
from tidegauge.measure.moment import AsOf, end_of_data, instant_in, rows_confirm
from tidegauge.measure.plan import Plan
from tidegauge.measure.refresh import refresh
from tidegauge.measure.scopes import Scopes
from tidegauge.results import Finding, Ownership, Segment, TableResult
from tidegauge.selection import Job


@dataclass
class Examination:
    job: Job
    config: Config
    as_of: AsOf
    now: float
    dry_run: bool = False
    recompute: bool = False
    replay: bool = False
    outside: Outcome = field(default_factory=Outcome)
    memory: Memory = field(init=False)
    measured: list[Measured] = field(default_factory=list)
    is_live: bool = True
    """False for a dry run or a look at the past, which leave the store as it is."""

    def examine(self, recall: Callable[[], Memory]) -> TableResult:
        result, outcome = self._blank(), Outcome()
        self.memory = recall().for_replay() if self.replay else recall()
        self.is_live = not (self.dry_run or self.replay)
        if self.job.relation:
            try:
                outcome = self._judge(self._describe(), result)
            except TidegaugeError as error:
                # Nothing of a failed attempt is kept.
                self.memory, self.measured, result.error = recall(), [], str(error)
                if isinstance(error, NoSuchTableError) and self.memory.state.columns:
                    outcome = self._vanish(result)
        if self.dry_run:
            result.status = "error" if result.error else result.status
            return result
        outcome += self.outside
        cause = partial(self._blame, [f for episode in outcome.episodes for f in episode.findings])
        follower = Follower(result.name, self.memory, result.as_of or as_instant(self.now), cause)
        follower.first_watches = {one.watch.id for one in self.measured if one.first_run}
        follower.newest_row = result.newest_row
        overrides = self.config.overrides.model_fields_set if self.config.overrides else set()
        follower.partial = bool(result.error or any("clude_" in key for key in overrides))
        result.incidents = follower.follow(outcome)
        self._add_queries(result)
        worst = {(f.key, f.start): f for f in sorted(outcome.findings, key=lambda f: f.weight)}
        result.findings = sorted(worst.values(), key=lambda f: (-f.weight[0], leading(f)))
        result.evaluations, result.notes = outcome.evaluations, result.notes + outcome.notes
        result.series = list({(s.watch, s.key): s for s in outcome.series}.values())
        grade(result, self.job.settings.policy, outcome.learned)
        return result

    def _judge(self, table: Table, result: TableResult) -> Outcome:
        plan = self._plan(table, result)
        scopes, memory = plan.scopes, self.memory
        plan.validate(one_source=self.config.has_one_source)
        # Rules come only from settings, so a table with none is spared their imports.
        if may_have_rules := bool(self.job.settings.model_fields_set):
            from tidegauge.checks.rules import check_rules, plan_rules
            from tidegauge.rules.names import refuse_wrong_names

            refuse_wrong_names(plan)
        plan.build()
        if may_have_rules:
            plan_rules(plan, self.config)
        outcome = check_schema(plan)
        outcome += Outcome(evaluations=plan.unevaluated, notes=list(table.notes))
        self.measured = [
            refresh(w, memory, scopes.as_of, self.recompute) for w in scopes.watches.values()
        ]
        freshness = check_freshness(plan, self.measured[0])
        stale = bool(freshness.findings) or self.job.settings.static
        events = [e for e in self.config.events if any(matches(result.name, p) for p in e.tables)]
        for measured in self.measured if not self.dry_run else ():
            outcome += check_whole(measured, memory)
            if not is_empty(measured):
                outcome += check_series(measured, memory, events, stale)
        outcome += freshness
        if may_have_rules:
            outcome += check_rules(plan, self.config)
        describe(result, self.measured[0])
        memory.state.as_of = min(scopes.as_of, self.now) if self.as_of else scopes.as_of
        memory.state.retired = False
        memory.state.put_off = any(one.collected.put_off for one in self.measured)
        if memory.state.put_off:
            outcome.notes.append(
                "The run's budget was used up, so columns were put off to the next."
            )
        return outcome

    def _plan(self, table: Table, result: TableResult) -> Plan:
        assert self.job.engine
        scopes = partial(Scopes, self.job.engine, table, self.job.settings)
        if self.as_of == "latest":
            as_of = self.now if self.dry_run else end_of_data(scopes(Memory(""), self.now))
        else:
            as_of = instant_in(self.as_of, self.job.settings.timezone) if self.as_of else self.now
        last = self.memory.state.as_of
        # Two runs that start together take turns, and the second may have the earlier time.
        if self.as_of is None and last is not None and as_of < last - 600 and not self.dry_run:
            result.notes.append("The clock is behind the last run's. See that it is right.")
            if rows_confirm(scopes(Memory(""), last), self.now):
                as_of = last
            else:
                self.memory.rewind(last := self.now)
        result.as_of = as_instant(as_of)
        if self.as_of is not None and last is not None and as_of < last:
            self.memory, self.is_live = self.memory.for_replay(), False
            result.notes.append("This is earlier than the last run, so nothing was stored.")
        elif last is not None:
            as_of = max(as_of, last)
        locate = partial(locate_setting, self.config, [self.job.name])
        return Plan(scopes(self.memory, as_of, result.queries if self.dry_run else None), locate)

    def _describe(self) -> Table:
        assert self.job.engine
        return self.job.engine.describe(self.job.relation, self.job.settings.file)

    def _vanish(self, result: TableResult) -> Outcome:
        result.error = result.error if self.job.named else None
        outcome = vanished(result.name)
        if outcome.findings[0].key in self.memory.dismissed_keys:
            self.memory.state.retired, self.memory.state.columns = True, None
            return Outcome(notes=["It is gone, which was accepted, so it is no longer watched."])
        return outcome

    def _measured_for(self, finding: Finding) -> Measured | None:
        return next(
            (one for one in self.measured if one.watch.id == finding.watch and finding.start), None
        )

    def _blame(
        self, every: list[Finding], findings: list[Finding], may_query: bool
    ) -> list[Segment]:
        if measured := next(filter(None, map(self._measured_for, findings)), None):
            own = [f for f in findings if self._measured_for(f) is measured]
            return blame(measured, own, every, may_query)
        return []

    def _add_queries(self, result: TableResult) -> None:
        for incident in result.incidents:
            if not incident.lead.sql and (measured := self._measured_for(incident.lead)):
                incident.lead.sql = affected_rows(measured, incident.lead, incident.segments)

    def _blank(self) -> TableResult:
        settings = self.job.settings
        ownership = Ownership(
            *(settings.owner, settings.subscribers, settings.tags, settings.description),
            *(settings.runbook, settings.channel, settings.remind),
        )
        result = TableResult(
            self.job.name, "learning", error=self.job.error, timezone=settings.timezone
        )
        result.ownership, result.upstream = ownership, settings.upstream
        return result

    def failed(self, error: Exception) -> TableResult:
        result = self._blank()
        result.status, result.error = "error", str(error)
        if not isinstance(error, TidegaugeError):
            cause = wording.printable(redact(f"{type(error).__name__}: {error}"))[:300]
            result.error = (
                f"tidegauge failed on this table ({cause}). "
                "Set TIDEGAUGE_DEBUG=1 to see where, and report it."
            )
        return result
