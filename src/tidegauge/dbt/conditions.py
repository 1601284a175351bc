"""The SQL in Elementary's arguments, as native settings."""

from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

from sqlglot import exp

from tidegauge.engines.sql import parse_expression, template
from tidegauge.errors import TidegaugeError

_NOW = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime)
_EARLIER = (exp.Sub, exp.Neg, exp.DateSub, exp.DateAdd, exp.TimestampSub, exp.DatetimeSub)
_TIMES = {"metric_date", "metric_time_bucket", "bucket_start", "bucket_end"}
_FIRST = datetime(2015, 1, 1)


def only_today(where: str, dialect: str) -> bool:
    """Whether a filter holds a column to the current day, which leaves no earlier buckets."""
    condition = parse_expression(where, dialect, "where_expression").unnest()
    parts = condition.flatten() if isinstance(condition, exp.And) else [condition]
    for part in parts:
        if isinstance(part, exp.EQ | exp.GTE | exp.GT | exp.LTE | exp.LT):
            left, right = part.left, part.right
            if isinstance(part, exp.LTE | exp.LT) or (isinstance(part, exp.EQ) and _is_now(left)):
                left, right = right, left
            if left.find(exp.Column) and _is_now(right):
                return True
    return False


def _is_now(node: exp.Expr) -> bool:
    named = (call.name.lower() for call in node.find_all(exp.Anonymous))
    now = node.find(*_NOW) or not {"now", "today", "getdate"}.isdisjoint(named)
    wider = any(unit.name.lower() != "day" for unit in node.find_all(exp.Var))
    return bool(now) and not wider and not node.find(exp.Column, *_EARLIER)


def excluded_periods(text: str, dialect: str, step: timedelta) -> list[dict[str, datetime]] | None:
    """The buckets that a condition on their times names. None if it reads anything else."""
    import duckdb

    condition = parse_expression(text, dialect, "anomaly_exclude_metrics")
    if not {column.name.lower() for column in condition.find_all(exp.Column)} <= _TIMES:
        return None
    step = min(step, timedelta(days=1))
    last = datetime(datetime.now(UTC).year + 2, 1, 1)
    query = template(
        "SELECT bucket_start, COALESCE(:condition, FALSE) FROM ("
        "SELECT t AS bucket_start, t AS metric_time_bucket, CAST(t AS DATE) AS metric_date, "
        "t + :step AS bucket_end FROM RANGE(:first, :last, :step) AS times(t)) ORDER BY 1",
        condition=condition,
        step=exp.Interval(this=exp.Literal.string(step.seconds or 86400), unit=exp.var("SECOND")),
        first=exp.cast(exp.Literal.string(str(_FIRST)), "TIMESTAMP"),
        last=exp.cast(exp.Literal.string(str(last)), "TIMESTAMP"),
    )
    try:
        with duckdb.connect(config={"enable_external_access": False}) as database:
            rows = database.execute(query.sql("duckdb")).fetchall()
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise TidegaugeError(f"anomaly_exclude_metrics cannot be worked out: {reason}") from None
    runs = ([row[0] for row in run] for named, run in groupby(rows, lambda row: row[1]) if named)
    if step == timedelta(days=1):
        runs = ([start.date() for start in run] for run in runs)
    return [{"from": run[0], "to": run[-1]} for run in runs]


def kept_results(text: str, dialect: str) -> dict[str, float] | None:
    """Lower limits on `value` and `average`. None if the condition says anything else."""
    condition = parse_expression(text, dialect, "exclude_final_results").unnest()
    limits = {}
    for part in condition.flatten() if isinstance(condition, exp.And) else [condition]:
        if not isinstance(part, exp.GT | exp.GTE) or not part.right.is_number:
            return None
        if not (key := {"value": "ignore_below", "average": "min_expected"}.get(part.left.name)):
            return None
        limit = float(part.right.to_py())
        # The values are row counts, so the next one above a limit is a whole row more.
        limits[key] = limit // 1 + 1 if isinstance(part, exp.GT) else limit
    return limits


def longest_lag(event: str, update: str, dialect: str) -> str:
    """SQL for the most seconds between the two columns in a bucket."""
    kind = "TIMESTAMPTZ" if dialect == "bigquery" else "TIMESTAMP"
    times: dict[str, Any] = {
        key: exp.cast(parse_expression(name, dialect, "A timestamp column"), kind)
        for key, name in (("this", update), ("expression", event))
    }
    if dialect == "sqlite":
        times = {key: cast.this for key, cast in times.items()}
    difference = exp.TimestampDiff if dialect in ("mysql", "bigquery") else exp.DateDiff
    return exp.Max(this=difference(**times, unit=exp.var("SECOND"))).sql(dialect)
