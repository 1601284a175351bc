"""Elementary's tests as native settings. Each anomaly test becomes an entry in `checks`."""

import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from tidegauge.config.values import listed, parse_duration
from tidegauge.dbt import conditions
from tidegauge.dbt.arguments import Arguments, Fill, as_number
from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import Manifest, Node, names
from tidegauge.dbt.profiles import dialect_of
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.measure.metrics import METRICS

Settings = dict[str, Any]
T = TypeVar("T")

MONITORS = {
    "null_percent": "null_rate",
    "not_null_percent": "null_rate",
    "missing_percent": "missing_rate",
    "not_missing_percent": "missing_rate",
    "zero_percent": "zero_rate",
    "not_zero_percent": "zero_rate",
    "average": "mean",
    "average_length": "mean_length",
    "standard_deviation": "stddev",
    "count_true": "true_count",
    "count_false": "false_count",
}
"""Those that go by another name here."""

_DIRECTIONS = {"both": "both", "spike": "up", "drop": "down"}
_OPPOSITE = {"up": "down", "down": "up"}
_SEASONS = {"day_of_week": "weekday", "hour_of_day": "hour", "hour_of_week": "hour_of_week"}
_USUAL_SENSITIVITY = 3
_USUAL_DETECTION_DAYS = 2
_REF = re.compile(r"\s*(ref|source)\(.*\)\s*", re.S)


def is_elementary(test: Node) -> bool:
    return test.generic.get("namespace") == "elementary"


def is_honoured(test: Node) -> bool:
    """Whether tidegauge runs this test itself, so that dbt's results for it would count twice."""
    return is_elementary(test) and test.generic["name"] in _TESTS


class Translator:
    """Translates one test. The methods named after tests return settings of its table."""

    def __init__(self, test: Node, table: Node, manifest: Manifest, fill: Fill) -> None:
        self.test, self.table, self.manifest, self.fill = test, table, manifest, fill
        self.arguments = Arguments(test, table, manifest.folder.vars, fill)
        self.dialect = dialect_of(manifest.metadata.get("adapter_type") or "")
        self.severity = "medium" if str(test.config.get("severity")).lower() == "warn" else "high"
        self.dropped: list[str] = []
        """What the settings leave out of the test."""
        self.notes: list[str] = []

    def settings(self) -> Settings | None:
        """None if tidegauge has nothing like this test."""
        if not (translate := _TESTS.get(self.test.generic["name"])):
            return None
        counted = self.test.generic["name"] == "volume_threshold"
        for key in () if counted else ("warn_if", "error_if"):
            if (limit := str(self.test.config.get(key, "!= 0")).replace(" ", "")) not in _ANY:
                self.dropped.append(f"`{key}: {limit}`, so a single anomaly counts")
        return translate(self)

    def volume(self) -> Settings:
        return self._entry(row_count=True)

    def dimension(self) -> Settings:
        limits: Settings | None = {}
        kept = self.arguments.get("exclude_final_results")
        if kept and (limits := conditions.kept_results(kept, self.dialect)) is None:
            self.dropped.append(f"`exclude_final_results: {kept}`")
        by = listed(self.arguments.required("dimensions"))
        return self._entry(row_count={"by": by, **(limits or {})})

    def freshness(self, time: str | None = None) -> Settings:
        hours = self.arguments.number("freshness_threshold")
        entry = self._entry()["checks"][0]
        freshness = given(
            time=time or self.arguments.get("timestamp_column"),
            where=self._where(),
            limit=None if hours is None else f"{hours:g}h",
        )
        kept = {key: entry[key] for key in ("severity", "range_scale") if key in entry}
        return {"checks": [kept | {"freshness": freshness or True}]}

    def event_freshness(self) -> Settings:
        event = self.arguments.required("event_timestamp_column")
        update = self.arguments.get(
            "update_timestamp_column", self.arguments.get("timestamp_column")
        )
        if not update:
            return self.freshness(event)
        lag = {"sql": conditions.longest_lag(event, update, self.dialect), "unit": "seconds"}
        return self._entry(time=update, direction="up", metrics={"event_freshness": lag})

    def table_anomalies(self) -> Settings:
        usual = mapping(self.arguments.get("edr_monitors")).get("table")
        monitors = names(self.arguments.get("table_anomalies") or usual or "row_count, freshness")
        translations = [_choice(monitor, _TABLE_MONITORS, "monitor") for monitor in monitors]
        return {"checks": [entry for one in translations for entry in one(self)["checks"]]}

    def column(self, monitors: list[str] | None = None) -> Settings:
        column = self._column()
        if not (monitors := monitors or names(self.arguments.get("column_anomalies"))):
            return self._entry(include_columns=[column], by=self._dimensions())
        return {
            "checks": [
                self._entry(columns={column: dict.fromkeys(metrics, check)}, **tuning)["checks"][0]
                for check in [given(by=self._dimensions()) or True]
                for metrics, tuning in self._groups(monitors)
            ]
        }

    def all_columns(self, monitors: list[str] | None = None) -> Settings:
        patterns = filter(None, map(self.arguments.get, ("exclude_prefix", "exclude_regexp")))
        columns = {"include_columns": ["*"], "by": self._dimensions()}
        columns["exclude_columns"] = [f"/{_regex(pattern)}/" for pattern in patterns] or None
        monitors = monitors or names(self.arguments.get("column_anomalies"))
        return {
            "checks": [
                self._entry(**columns, include_metrics=metrics or None, **tuning)["checks"][0]
                for metrics, tuning in self._groups(monitors) or [([], {})]
            ]
        }

    def anomaly_detection(self) -> Settings:
        monitor = str(self.arguments.own("type", "row_count")).lower()
        if monitor in _TABLE_MONITORS:
            return _TABLE_MONITORS[monitor](self)
        return self.column([monitor]) if self.test.column else self.all_columns([monitor])

    def collect_metrics(self) -> Settings:
        entry = self._scope()
        quiet = {"learn": False, **given(by=self._dimensions())}
        for metric in map(mapping, listed(self.arguments.required("metrics"))):
            if metric.get("type") == "row_count":
                continue  # Always measured.
            for column in listed(metric.get("columns") or []):
                if column == "*":
                    self.dropped.append(f"collecting {metric.get('type')} of every column")
                else:
                    measured = entry.setdefault("columns", {}).setdefault(column, {})
                    measured[_metric(str(metric.get("type")))] = quiet
        return {"checks": [entry]} if "columns" in entry else {}

    def volume_threshold(self) -> Settings:
        self.arguments.required("timestamp_column")
        shared = self._scope() | {"method": "change", "window": 1, "min_history": 1}
        shared["min_expected"] = self.arguments.number("min_row_count", 100)
        shared["direction"] = _choice(
            self.arguments.own("direction", "both"), _DIRECTIONS, "direction"
        )
        entries = []
        for level, usual, severity in (("warn", 5, "medium"), ("error", 10, self.severity)):
            limit = f"{self.arguments.number(f'{level}_threshold_percent', usual):g}%"
            limits = {"max_drop": limit, "max_rise": limit, "severity": severity}
            entries.append(shared | limits | {"row_count": True})
        return {"checks": entries}

    def schema_changes(self) -> Settings:
        return {"checks": [{"schema_changes": True, "severity": self.severity}]}

    def baseline(self) -> Settings:
        columns = {name: raw.get("data_type") for name, raw in self.table.columns.items()}
        if not columns:
            raise TidegaugeError("the YAML lists no columns to compare with. Add `columns`.")
        untyped = [name for name, declared in columns.items() if not declared]
        if untyped and self.arguments.get("enforce_types"):
            raise TidegaugeError(f"`enforce_types` needs a `data_type` for {', '.join(untyped)}.")
        extra = not self.arguments.get("fail_on_added")
        return {"schema": {"columns": columns, "allow_extra": extra, "severity": self.severity}}

    def exposure_schema(self) -> Settings:
        columns = {
            column["column_name"]: column.get("data_type") or None
            for key in self.manifest.children.get(self.table.id, [])
            for column in map(mapping, listed(self.manifest.nodes[key].meta.get(REFERENCED) or []))
            if "column_name" in column
            and ("node" not in column or self._relation(column["node"]) == self.table.relation)
        }
        return {"schema": {"columns": columns, "severity": self.severity}} if columns else {}

    def freshness_sla(self) -> Settings:
        column = self.arguments.required("timestamp_column")
        return {"deadline": self._deadline() | given(time=column, where=self._where())}

    def execution_sla(self) -> Settings:
        if self.table.type == "source":
            raise TidegaugeError("dbt does not build sources. Use data_freshness_sla.")
        return {"built_by": self._deadline()}

    def json_schema(self) -> Settings:
        ours = ("column_name", "where_expression")
        document = {key: v for key, v in self.arguments.written.items() if key not in ours}
        return self._rule("json_schema", schema=document)

    def not_null(self) -> Settings:
        return self._rule("not_null")

    def unique(self) -> Settings:
        return self._rule("unique")

    def accepted_range(self) -> Settings:
        column, inclusive = self._column(), self.arguments.own("inclusive", True)
        # The limits are SQL, and may name other columns.
        limits = [
            f"{column} {sign}{'=' if inclusive else ''} {value}"
            for key, sign in (("min_value", ">"), ("max_value", "<"))
            if (value := self.arguments.own(key)) is not None
        ]
        rule = self._rule("range", sql=" AND ".join(limits))["columns"][column]["range"]
        return {"conditions": {f"{column}_in_range": rule}}

    def relationships(self) -> Settings:
        table = self._relation(self.arguments.required("to"))
        return self._rule("references", table=table, column=self.arguments.required("field"))

    def regex(self) -> Settings:
        flags = "i" if "i" in self.arguments.own("flags", "") else ""
        # Elementary searches, where `pattern` matches the whole value.
        found = f"(?s{flags}).*(?:{self.arguments.required('regex')}).*"
        return self._rule("pattern", regex=found)

    def _entry(self, **what: Any) -> Settings:
        return {"checks": [self._scope() | self._judging() | given(**what)]}

    def _scope(self) -> Settings:
        scope = given(
            time=self.arguments.get("timestamp_column"),
            where=self._where(),
            every=self.arguments.length("time_bucket"),
        )
        if "where" in scope and conditions.only_today(scope["where"], self.dialect):
            scope["time"] = "none"
            self.notes.append(
                f"The filter {scope['where']} leaves only today's rows, so the table holds no "
                "history for it and each run adds one point. Remove it to be judged at once."
            )
        return scope

    def _where(self, *more: str | None) -> str | None:
        filters = self.arguments.get("where_expression"), self.fill(self.test.config.get("where"))
        parts = [str(part).strip() for part in (*filters, *more) if part]
        return " AND ".join(f"({part})" if len(parts) > 1 else part for part in parts) or None

    def _judging(self) -> Settings:
        get, number, days = self.arguments.get, self.arguments.number, self.arguments.days
        own = self.arguments.own("sensitivity") or self.arguments.own("anomaly_threshold")
        deviations = own or get("anomaly_sensitivity") or get("anomaly_threshold")
        scale = (
            as_number(deviations or _USUAL_SENSITIVITY, "anomaly_sensitivity") / _USUAL_SENSITIVITY
        )
        season = get("seasonality") and _choice(get("seasonality"), _SEASONS, "seasonality")
        training, recent = (
            days("training_period", "days_back"),
            days("detection_period", "backfill_days"),
        )
        small, least = mapping(get("ignore_small_changes")), number("min_training_set_size")
        rise, drop = (small.get(f"{side}_failure_percent_threshold") for side in ("spike", "drop"))
        direction = get("anomaly_direction")
        return given(
            severity=self.severity,
            range_scale=None if scale == 1 else round(scale, 6),
            direction=direction and _choice(direction, _DIRECTIONS, "anomaly_direction"),
            season=season,
            training=training
            and f"{training * (7 if season in ('weekday', 'hour_of_week') else 1)}d",
            lookback=f"{recent or _USUAL_DETECTION_DAYS}d",
            min_history=least and max(int(least), 3),
            max_rise=None if rise is None else f"{rise}%",
            max_drop=None if drop is None else f"{drop}%",
            fail_on_zero=get("fail_on_zero") or None,
            ignore_below=number("min_value"),
            exclude=self._excluded(),
        )

    def _excluded(self) -> list[Settings] | None:
        if not (condition := self.arguments.get("anomaly_exclude_metrics")):
            return None
        step = parse_duration(self.arguments.length("time_bucket") or timedelta(days=1))
        if (periods := conditions.excluded_periods(condition, self.dialect, step)) is None:
            self.dropped.append(
                f"`anomaly_exclude_metrics: {condition}`, which is not only on time"
            )
        return periods

    def _groups(self, monitors: list[str]) -> list[tuple[list[str], Settings]]:
        """The native metrics, grouped by what differs from the test's own tuning."""
        groups: dict[tuple[tuple[str, Any], ...], list[str]] = {}
        judging = self._judging()
        for monitor in map(str.lower, monitors):
            tuning: Settings = {}
            if monitor.startswith("not_"):
                # A rise of one share is a drop of the other.
                tuning["direction"] = _OPPOSITE.get(judging.get("direction", ""), "both")
                if judging.get("fail_on_zero") or "ignore_below" in judging:
                    tuning |= {"fail_on_zero": False, "ignore_below": 0}
                    self.dropped.append(f"`fail_on_zero` and `min_value` for {monitor}")
            elif monitor.endswith("_percent") and "ignore_below" in judging:
                tuning["ignore_below"] = judging["ignore_below"] / 100
            groups.setdefault(tuple(tuning.items()), []).append(_metric(monitor))
        return [(metrics, dict(tuning)) for tuning, metrics in groups.items()]

    def _column(self) -> str:
        if not self.test.column:
            raise TidegaugeError("it needs `column_name`, or a place under a column.")
        return self.test.column

    def _dimensions(self) -> list[str] | None:
        return listed(self.arguments.own("dimensions") or []) or None

    def _deadline(self) -> Settings:
        by = self.arguments.required("sla_time")
        if isinstance(by, int) and by >= 60:
            by = f"{by // 60}:{by % 60:02}"  # YAML 1.1 reads an unquoted 14:30 as 870.
        return given(
            by=str(by),
            timezone=self.arguments.required("timezone"),
            days=self.arguments.own("day_of_week"),
            month_days=self.arguments.own("day_of_month"),
            severity=self.severity,
        )

    def _rule(self, key: str, /, **rule: Any) -> Settings:
        where = self._where(self.arguments.own("row_condition")) or "true"
        return {
            "columns": {self._column(): {key: rule | {"where": where, "severity": self.severity}}}
        }

    def _relation(self, text: str) -> str:
        return str(self.fill(f"{{{{ {text} }}}}") if _REF.fullmatch(text) else self.fill(text))


REFERENCED = "referenced_columns"
_ANY = ("!=0", ">0", ">=1", "<>0")
_TABLE_MONITORS = {
    "row_count": Translator.volume,
    "volume": Translator.volume,
    "freshness": Translator.freshness,
    "event_freshness": Translator.event_freshness,
}
_TESTS: dict[str, Callable[[Translator], Settings]] = {
    "volume_anomalies": Translator.volume,
    "freshness_anomalies": Translator.freshness,
    "event_freshness_anomalies": Translator.event_freshness,
    "table_anomalies": Translator.table_anomalies,
    "dimension_anomalies": Translator.dimension,
    "column_anomalies": Translator.column,
    "all_columns_anomalies": Translator.all_columns,
    "anomaly_detection": Translator.anomaly_detection,
    "collect_metrics": Translator.collect_metrics,
    "volume_threshold": Translator.volume_threshold,
    "schema_changes": Translator.schema_changes,
    "schema_changes_from_baseline": Translator.baseline,
    "exposure_schema_validity": Translator.exposure_schema,
    "data_freshness_sla": Translator.freshness_sla,
    "execution_sla": Translator.execution_sla,
    "json_schema": Translator.json_schema,
    "not_null_with_context": Translator.not_null,
    "expect_column_values_to_not_be_null_with_context": Translator.not_null,
    "expect_column_values_to_be_unique_with_context": Translator.unique,
    "accepted_range_with_context": Translator.accepted_range,
    "relationships_with_context": Translator.relationships,
    "expect_column_values_to_match_regex_with_context": Translator.regex,
}


def given(**values: Any) -> Settings:
    return {key: value for key, value in values.items() if value is not None}


def _metric(monitor: str) -> str:
    return _choice(monitor, {name: name for name in METRICS} | MONITORS, "monitor")


def _choice(value: Any, options: Mapping[str, T], what: str) -> T:
    if (name := str(value).lower()) not in options:
        raise TidegaugeError(f'there is no {what} "{value}". {suggest(name, options)}')
    return options[name]


def _regex(pattern: Any) -> str:
    try:
        return re.compile(str(pattern)).pattern
    except re.error as error:
        raise TidegaugeError(f'"{pattern}" is not a regular expression: {error}.') from None
