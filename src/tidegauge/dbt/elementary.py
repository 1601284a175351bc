"""Elementary's tests as native settings. Each anomaly test becomes an entry in `checks`."""

import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from tidegauge.config.rules import ColumnRules
from tidegauge.config.values import listed
from tidegauge.dbt import conditions
from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import Node, names
from tidegauge.dbt.tuning import DIRECTIONS, Settings, Tuning, choice, given, native_metric
from tidegauge.errors import TidegaugeError

REFERENCED = "referenced_columns"
_REF = re.compile(r"\s*(ref|source)\(.*\)\s*", re.S)


def is_elementary(test: Node) -> bool:
    return test.generic.get("namespace") == "elementary"


def is_honoured(test: Node) -> bool:
    """Whether tidegauge runs this test itself, so that dbt's results for it would count twice."""
    return is_elementary(test) and test.generic["name"] in _TESTS


class Translator(Tuning):
    """Translates one test. The methods named after tests return settings of its table."""

    def settings(self) -> Settings | None:
        """None if tidegauge has nothing like this test."""
        if not (translate := _TESTS.get(self.test.generic["name"])):
            return None
        settings, levels = translate(self), self._levels()
        if not any(levels.values()) or translate is Translator.volume_threshold:
            return settings
        if "conditions" in settings:
            return {
                "conditions": {
                    name + "_warn" * (severity != self.severity): rule
                    | {"severity": severity, "tolerance": allowed}
                    for name, rule in settings["conditions"].items()
                    for severity, allowed in levels.items()
                }
            }
        entry, *more = settings.get("checks") or [{}]
        if more or not (is_rule(entry) or _is_one_series(entry)):
            self.dropped.append("`warn_if` and `error_if`, so a single failure counts")
            return settings
        return {"checks": [_allowing(entry, n) | {"severity": s} for s, n in levels.items()]}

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
        translations = [choice(monitor, _TABLE_MONITORS, "monitor") for monitor in monitors]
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
                    measured[native_metric(str(metric.get("type")))] = quiet
        return {"checks": [entry]} if "columns" in entry else {}

    def volume_threshold(self) -> Settings:
        self.arguments.required("timestamp_column")
        shared = self._scope() | {"method": "change", "window": 1, "min_history": 1}
        shared["min_expected"] = self.arguments.number("min_row_count", 100)
        shared["direction"] = choice(
            self.arguments.own("direction", "both"), DIRECTIONS, "direction"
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
        limits = given(min=self.arguments.own("min_value"), max=self.arguments.own("max_value"))
        if inclusive and all(isinstance(limit, int | float) for limit in limits.values()):
            return self._rule("range", **limits)
        # The limits are SQL, and may name other columns.
        sql = " AND ".join(
            f"{column} {'>' if key == 'min' else '<'}{'=' if inclusive else ''} {limit}"
            for key, limit in limits.items()
        )
        rule = {"sql": sql, "where": self._rows(), "severity": self.severity}
        return {"conditions": {self.test.name: rule}}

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
        """An entry of its own, since a column may have two tests of one kind."""
        columns = {self._column(): {key: rule | {"where": self._rows()}}}
        return {"checks": [{"columns": columns, "severity": self.severity}]}

    def _rows(self) -> str:
        return self._where(self.arguments.own("row_condition")) or "true"

    def _relation(self, text: str) -> str:
        return str(self.fill(f"{{{{ {text} }}}}") if _REF.fullmatch(text) else self.fill(text))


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


def is_rule(entry: Settings) -> bool:
    return not ColumnRules.model_fields.keys().isdisjoint(_of_columns(entry))


def _of_columns(entry: Settings) -> Settings:
    return {key: v for column in entry.get("columns", {}).values() for key, v in column.items()}


def _is_one_series(entry: Settings) -> bool:
    one_metric = list(_of_columns(entry).values()) == [True]
    return one_metric or entry.get("row_count") is True or "metrics" in entry


def _allowing(entry: Settings, failures: int) -> Settings:
    """A rule's failures are rows, and those of a series are buckets."""
    entry = deepcopy(entry)
    if not is_rule(entry):
        return entry | {"consecutive": min(failures + 1, 100)}
    for rule in _of_columns(entry).values():
        rule["tolerance"] = failures
    return entry


def _regex(pattern: Any) -> str:
    try:
        return re.compile(str(pattern)).pattern
    except re.error as error:
        raise TidegaugeError(f'"{pattern}" is not a regular expression: {error}.') from None
