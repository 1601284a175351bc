"""Rules that compare a row with other rows: keys, references, order and outliers."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

from sqlglot import exp

from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import NUMBERS, Column, Family
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import Failures, RowTest, Steps, Subject, fetch
from tidegauge.rules.operands import Limits, double, operand, present, spelled, text
from tidegauge.rules.rows import each_row, each_value, failures
from tidegauge.rules.statistics import quantiles_of
from tidegauge.rules.values import ALL_MISSING, Ignore, kept, names

_KEEP_ROW_ORDER = ("duckdb", "sqlite")


def unique(
    subject: Subject, column_list: list[str], ignore_row_if: Ignore = ALL_MISSING
) -> Steps[Failures]:
    """Every row of a repeated key fails, the first too."""
    if not (columns := [subject.column(name) for name in column_list]):
        raise TidegaugeError("A key needs at least one column.")
    key, considered = [_key(column) for column in columns], kept(columns, ignore_row_if)
    copies = template("COUNT(*)")
    groups = subject.select(copies.as_("tg_copies"), where=considered).group_by(*key)
    repeated = groups.having(template("COUNT(*) > 1")).subquery("tg_groups")
    count = exp.select(template("SUM(tg_copies)")).from_(repeated)
    window = exp.Window(this=copies, partition_by=key).as_("tg_copies")
    query = _with(subject, window, considered).where(template("tg_copies > 1"))
    problem = f"{names(columns)} {'is' if len(columns) == 1 else 'together are'} not unique"
    counts = yield from subject.measure(subject.count(), subject.count(considered))
    failing = 0
    if not (yield from _surely_unique(subject, columns, counts[1])):
        [[failing]] = yield from fetch(count)
    return failures(subject, problem, columns, (*counts, failing), query)


def repeats(subject: Subject, column_list: list[str]) -> tuple[str, Sql, Sql]:
    """For any group of rows: the problem, how many repeat an earlier key, and how many have one."""
    columns = [subject.column(name) for name in column_list]
    key, keyed = _key(columns[0]), kept(columns, ALL_MISSING)
    assert keyed is not None
    if len(columns) > 1:
        # Each part leads with its length, so that no two keys read alike.
        part = "COALESCE(TG_TEXT(TG_LENGTH(:value)) || ':' || :value, '-')"
        parts = [template(part, value=text(column)) for column in columns]
        key = subject.filtered(keyed).only(
            reduce(lambda a, b: template(":a || :b", a=a, b=b), parts)
        )
    rows = subject.count(keyed)
    surplus = template(":rows - COUNT(DISTINCT :key)", rows=rows, key=key)
    return (
        f"{names(columns)} {'repeats' if len(columns) == 1 else 'repeat'}",
        surplus,
        rows,
    )


def _surely_unique(subject: Subject, columns: Sequence[Column], rows: int) -> Steps[bool]:
    """Ids are mostly dense, so 64 of them share a group as the bits of one word."""
    if subject.engine.dialect != "duckdb" or [c.family for c in columns] != [Family.INTEGER]:
        return False
    key = columns[0].sql
    word = template("BIT_OR(CAST(1 AS UBIGINT) << CAST(:key & 63 AS UBIGINT)) AS bits", key=key)
    words = subject.select(word).group_by(template(":key >> 6", key=key)).subquery("words")
    [[distinct]] = yield from fetch(exp.select(template("SUM(BIT_COUNT(bits))")).from_(words))
    return bool(distinct == rows)


def references(
    subject: Subject, column: str, other_table: str, other_column: str | None
) -> Steps[Failures]:
    own, key, known, problem = _referred(subject, column, other_table, other_column)
    query = subject.select(exp.Star(), where=present(own)).join(
        known.distinct().subquery("tg_known"),
        on=template(":key = tg_key", key=key),
        join_type="left",
    )
    orphans = query.where(template("tg_key IS NULL"))
    return (yield from _counted(subject, problem, [own], present(own), orphans))


def references_by_row(
    subject: Subject, column: str, other_table: str, other_column: str | None
) -> RowTest:
    """For the scan of buckets, which has no place for a join."""
    own, key, known, problem = _referred(subject, column, other_table, other_column)
    found: Sql = key.isin(query=known)
    if subject.engine.dialect == "postgres":
        # Past `work_mem`, IN rereads all keys for each row, where EXISTS can use their index.
        match = exp.select("1").from_(known.subquery("tg_known"))
        found = exp.Exists(this=match.where(template("tg_key = :key", key=key)))
    return each_row(problem, [own], found, present(own))


def _referred(
    subject: Subject, column: str, other_table: str, other_column: str | None
) -> tuple[Column, Sql, exp.Select, str]:
    """The column, its values and the other table's on one scale, and what an orphan is."""
    own = subject.column(column)
    table = subject.sibling(other_table)
    other = table.column(other_column or own.path[-1])
    families = {own.family, other.family}
    alike = families <= NUMBERS or (len(families) == 1 and Family.TEXT not in families)
    spell = _key if alike or own.type == other.type else text
    known = exp.select(spell(other).as_("tg_key")).from_(table.sql.copy())
    return own, spell(own), known, f"{own.name} is not found in {table.name}.{other.name}"


def ordered(rising: bool, subject: Subject, column: str, strictly: bool = False) -> Steps[Failures]:
    if subject.engine.dialect not in _KEEP_ROW_ORDER:
        raise TidegaugeError(
            "This engine keeps rows in no order. Use a SQL test with LAG and ORDER BY."
        )
    value = operand(subject, column)
    previous = template("LAG(:value) OVER ()", value=value.sql).as_("tg_previous")
    sign = ("<" if rising else ">") + "=" * strictly
    wrong = template(f":value {sign} tg_previous", value=value.sql)
    query = _with(subject, previous, present(value.column)).where(wrong)
    problem = f"{value.column.name} is out of {'rising' if rising else 'falling'} order"
    return (yield from _counted(subject, problem, [value.column], present(value.column), query))


def z_scores_below(
    subject: Subject, column: str, threshold: float, double_sided: bool = True
) -> Steps[RowTest]:
    found = subject.column(column)
    mean, deviation = yield from _mean_and_deviation(subject, found)
    reach = abs(threshold) * deviation if double_sided else threshold * deviation
    limits = Limits(mean - reach if double_sided else None, mean + reach, True, True)
    passing = limits.condition(double(found)) if deviation else exp.true()
    return each_value(f"has a z-score of {spelled(threshold)} or more", found, passing)


def no_outliers(
    subject: Subject, column: str, method: Literal["iqr", "std"] = "iqr", multiplier: float = 1.5
) -> Steps[RowTest]:
    found = subject.column(column)
    if method == "std":
        mean, deviation = yield from _mean_and_deviation(subject, found)
        reach = multiplier * deviation
        limits = Limits(mean - reach, mean + reach, True, True) if deviation else Limits()
    else:
        low, high = yield from quantiles_of(subject, double(found), [0.25, 0.75], interpolate=True)
        reach = 0 if low is None else multiplier * (high - low)
        limits = Limits() if low is None else Limits(low - reach, high + reach)
    return each_value("is an outlier", found, limits.condition(double(found)))


def _mean_and_deviation(subject: Subject, column: Column) -> Steps[tuple[float, float]]:
    value = subject.only(template("TG_FINITE(:value)", value=double(column)))
    mean, deviation = yield from subject.measure(
        template("AVG(:value)", value=value), template("TG_STDDEV(:value)", value=value)
    )
    return float(mean or 0), float(deviation or 0)


def _key(column: Column) -> Sql:
    return text(column) if column.family == Family.OTHER else column.sql


def _with(subject: Subject, extra: Sql, where: Sql | None) -> exp.Select:
    """All columns and one more, as a table to select from."""
    columns = [column.sql for column in subject.table.columns if len(column.path) == 1]
    rows = subject.select(*columns, extra, where=where).subquery("tg_rows")
    return exp.select(exp.Star()).from_(rows)


def _counted(
    subject: Subject,
    problem: str,
    columns: Sequence[Column],
    considered: Sql | None,
    query: exp.Select,
) -> Steps[Failures]:
    counts = yield from subject.measure(subject.count(), subject.count(considered))
    [[failing]] = yield from fetch(query.select(template("COUNT(*)"), append=False))
    return failures(subject, problem, columns, (*counts, failing), query)
