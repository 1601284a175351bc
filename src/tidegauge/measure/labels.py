"""Counts rows by the values of several columns in one query, and keeps rare values private."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from sqlglot import exp

from tidegauge.engines.base import Row
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import Family
from tidegauge.measure.buckets import Buckets, Floats
from tidegauge.measure.rows import BOOLEAN_TEXT, Inputs, Rows, Subject

SHARED_BY = 20
"""A value leaves the engine only if this many rows have it."""
_PER_QUERY = 16
_WHOLE_OR_NOT = (
    "CASE WHEN :x = FLOOR(:x) AND ABS(:x) < 1e15 THEN TG_TEXT(CAST(:x AS BIGINT)) "
    "ELSE TG_TEXT(:x) END"
)

# The rank is a column of its own: MariaDB miscomputes a window inside AND and OR.
_POOLED = """
SELECT tg_bucket, tg_split, tg_shown, tg_name, TG_DOUBLE(SUM(n)) AS n_rows,
       COUNT(tg_label) AS n_values, MAX(n) AS n_top,
       TG_DOUBLE(SUM(m)) AS m_sum, TG_DOUBLE(SUM(k)) AS m_count
FROM (
  SELECT judged.*, CASE WHEN tg_shown = 1 THEN tg_label END AS tg_name FROM (
    SELECT ranked.*,
      CASE WHEN tg_label IS NULL OR :known OR (tg_total >= :least AND tg_rank <= :cap)
        THEN 1 ELSE 0 END AS tg_shown
    FROM (
      SELECT totals.*,
        DENSE_RANK() OVER (PARTITION BY tg_split ORDER BY tg_total DESC, tg_label) AS tg_rank
      FROM (
        SELECT counts.*, SUM(n) OVER (PARTITION BY tg_split, tg_label) AS tg_total
        FROM (:counts) AS counts
      ) AS totals
    ) AS ranked
  ) AS judged
) AS named
GROUP BY tg_bucket, tg_split, tg_shown, tg_name
"""


@dataclass
class Labels:
    """For each bucket. A value of None is NULL."""

    rest: Floats
    """Rows whose values stay in the engine."""
    distinct: Floats
    top: Floats
    rest_sums: Floats
    counts: dict[str | None, Floats] = field(default_factory=dict)
    sums: dict[str | None, Floats] = field(default_factory=dict)
    """The sum and the count of a number on each row, if one was given."""


def label_of(subject: Subject) -> Sql:
    """A value as text, spelled alike by every engine."""
    if subject.family in (Family.FLOAT, Family.DECIMAL):
        return template(_WHOLE_OR_NOT, x=subject.sql)
    return template(
        BOOLEAN_TEXT if subject.family == Family.BOOLEAN else "TG_TEXT(:x)", x=subject.sql
    )


def count_labels(
    source: Rows,
    buckets: Buckets,
    splits: Sequence[Subject],
    *,
    as_of: float | None,
    cap: int,
    known: Mapping[str, Collection[str]],
    per_row: Sql | None = None,
) -> dict[str, Labels]:
    """The `cap` largest values of each split, and the `known` ones, get counts of their own."""
    size, found = len(buckets), dict[str, Labels]()
    for first in range(0, len(splits), _PER_QUERY):
        batch = splits[first : first + _PER_QUERY]
        familiar = [
            exp.and_(exp.column("tg_split").eq(n), _is_among(sorted(values)), copy=False)
            for n, split in enumerate(batch)
            if (values := known.get(split.name))
        ]
        query = template(
            _POOLED,
            counts=_counts(source, buckets, batch, as_of, per_row),
            known=exp.or_(*familiar, copy=False) if familiar else template("1 = 0"),
            least=SHARED_BY,
            cap=cap,
        )
        results = [
            Labels(np.zeros(size), np.zeros(size), np.zeros(size), np.zeros((2, size)))
            for _ in batch
        ]
        lines = defaultdict[tuple[int, int, str | None], list[Row]](list)
        for bucket, split, shown, label, *numbers in source.query(query):
            if 0 <= bucket < size:
                lines[split, shown, label].append([bucket, *numbers])
        for (split, shown, label), line in lines.items():
            table, spread = np.array(line, float).T, np.zeros((5, size))
            spread[:, table[0].astype(int)] = np.where(np.isnan(table[1:]), 0, table[1:])
            labels, (rows, values, top), sums = results[split], spread[:3], spread[3:]
            labels.distinct += values
            labels.top = np.maximum(labels.top, top * (values > 0))
            if shown:
                labels.counts[label], labels.sums[label] = rows, sums
            else:
                labels.rest, labels.rest_sums = rows, sums
        found |= {split.name: labels for split, labels in zip(batch, results, strict=True)}
    return found


def _is_among(labels: list[str]) -> Sql:
    return exp.In(this=exp.column("tg_label"), expressions=list(map(exp.Literal.string, labels)))


def _counts(
    source: Rows,
    buckets: Buckets,
    splits: Sequence[Subject],
    as_of: float | None,
    per_row: Sql | None,
) -> Sql:
    """A row for each bucket, split and value."""
    totals = "COUNT(*) AS n, " + (
        "SUM(tg_m) AS m, COUNT(tg_m) AS k" if per_row else "0 AS m, 0 AS k"
    )

    def grouped(numbered: Mapping[int, Subject]) -> Sql:
        inputs = Inputs(source.engine)
        inputs.add(source.bucket_number(buckets), "tg_bucket")
        if per_row:
            inputs.add(per_row, "tg_m")
        keys = {n: inputs.add(_key(split), f"tg_s{n}") for n, split in numbered.items()}
        inner = source.select(inputs.items, *source.within(buckets, as_of))
        labels = [
            (BOOLEAN_TEXT if split.family == Family.BOOLEAN else "TG_TEXT(:x)").replace(":x", key)
            for split, key in zip(numbered.values(), keys.values(), strict=True)
        ]
        if len(keys) == 1:
            ((number, key),) = keys.items()
            which, label, groups = str(number), labels[0], f"tg_bucket, {key}"
        else:
            arms = " ".join(f"WHEN GROUPING({key}) = 0 THEN {n}" for n, key in keys.items())
            sets = ", ".join(f"(tg_bucket, {key})" for key in keys.values())
            which, label = f"CASE {arms} END", f"COALESCE({', '.join(labels)})"
            groups = f"GROUPING SETS ({sets})"
        return template(
            f"SELECT tg_bucket, {which} AS tg_split, {label} AS tg_label, {totals} "
            f"FROM (:source) AS tg_rows GROUP BY {groups}",
            source=inner,
        )

    if source.engine.supports_grouping_sets or len(splits) == 1:
        return grouped(dict(enumerate(splits)))
    parts = (grouped({n: split}) for n, split in enumerate(splits))
    return exp.union(*parts, distinct=False, copy=False)


def _key(split: Subject) -> Sql:
    # Whole numbers and booleans are grouped as they are, and only their few groups are spelled out.
    if split.family == Family.BOOLEAN:
        return template(":x AND TRUE", x=split.sql)  # Some engines take any number for a boolean.
    return split.sql if split.family == Family.INTEGER else label_of(split)
