"""What Elementary's tests have in common: their scope, their tuning and when they fail."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from tidegauge.config.values import parse_duration
from tidegauge.dbt import conditions
from tidegauge.dbt.arguments import Arguments, Fill, as_number
from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import Manifest, Node
from tidegauge.dbt.profiles import dialect_of
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.measure.metrics import METRICS

Settings = dict[str, Any]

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

DIRECTIONS = {"both": "both", "spike": "up", "drop": "down"}
_OPPOSITE = {"up": "down", "down": "up"}
_SEASONS = {"day_of_week": "weekday", "hour_of_day": "hour", "hour_of_week": "hour_of_week"}
_USUAL_SENSITIVITY = 3
_USUAL_DETECTION_DAYS = 2
_LIMIT = re.compile(r"(?:(!=|<>)0|(>=?)([0-9]{1,12}))")


class Tuning:
    """Reads the arguments that many tests share."""

    def __init__(self, test: Node, table: Node, manifest: Manifest, fill: Fill) -> None:
        self.test, self.table, self.manifest, self.fill = test, table, manifest, fill
        self.arguments = Arguments(test, table, manifest.folder.vars, fill)
        self.dialect = dialect_of(manifest.metadata.get("adapter_type") or "")
        self.severity = "medium" if str(test.config.get("severity")).lower() == "warn" else "high"
        self.dropped: list[str] = []
        """What the settings leave out of the test."""
        self.notes: list[str] = []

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
        season = get("seasonality") and choice(get("seasonality"), _SEASONS, "seasonality")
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
            direction=direction and choice(direction, DIRECTIONS, "anomaly_direction"),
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
            groups.setdefault(tuple(tuning.items()), []).append(native_metric(monitor))
        return [(metrics, dict(tuning)) for tuning, metrics in groups.items()]

    def _levels(self) -> dict[str, int]:
        """By severity, how many failures `error_if` and `warn_if` let pass."""
        warn = self._allowed("warn_if")
        if self.severity == "medium":
            return {"medium": warn}
        error = self._allowed("error_if")
        return {"high": error} | ({"medium": warn} if warn < error else {})

    def _allowed(self, key: str) -> int:
        written = str(self.test.config.get(key) or "!= 0")
        if not (limit := _LIMIT.fullmatch(written.replace(" ", ""))):
            self.dropped.append(f"`{key}: {written}`, so a single failure counts")
            return 0
        return max(int(limit[3] or 0) - (limit[2] == ">="), 0)


def given(**values: Any) -> Settings:
    return {key: value for key, value in values.items() if value is not None}


def native_metric(monitor: str) -> str:
    return choice(monitor, {name: name for name in METRICS} | MONITORS, "monitor")


def choice[T](value: Any, options: Mapping[str, T], what: str) -> T:
    if (name := str(value).lower()) not in options:
        raise TidegaugeError(f'there is no {what} "{value}". {suggest(name, options)}')
    return options[name]
