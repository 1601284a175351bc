"""Rules on a table's columns and their types. They read no rows."""

import re
from collections.abc import Sequence

from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family, NoSuchColumnError, family_of
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.rules.model import Subject, Verdict
from tidegauge.rules.operands import Limits, is_untyped, some
from tidegauge.rules.statistics import within

_MOMENTS = {Family.TIMESTAMP, Family.INSTANT}
# The names of pandas, NumPy, Python, Spark and SQLAlchemy, without `Type` or `Dtype`.
_FAMILIES: dict[str, set[Family]] = {
    r"u?int(8|16|32|64)?|long|short|byte|(big|small)integer": {Family.INTEGER},
    r"float(16|32|64)?|double precision": {Family.FLOAT},
    r"number|numeric": set(NUMBERS),
    r"str|string(\[\w+\])?|unicode|categor(y|ical)": {Family.TEXT},
    r"object|o": {Family.TEXT, Family.DATE, Family.DECIMAL, Family.OTHER},
    r"bool|bit": {Family.BOOLEAN},
    r"tinyint": {Family.INTEGER, Family.BOOLEAN},
    r"datetime64(\[\w+\])?|timestampntz": {Family.TIMESTAMP},
    r"datetime64\[\w+,.+\]|datetimetz|instant": {Family.INSTANT},
    r"timestamp|datetime": _MOMENTS,
}
_OTHERS = re.compile(
    r"array|list|struct|record|dict|map|jsonb?|variant|super|(var|large)?binary|bytes|bytea|blob"
    r"|time|interval|timedelta(64)?|geo(metry|graphy)|inet"
)


def exists(subject: Subject, column: str, column_index: int | None = None) -> Verdict:
    listed, wanted = _compared(subject, _top(subject)), _compared(subject, [column])
    if wanted[0] not in _compared(subject, [known.name for known in subject.table.columns]):
        return Verdict(False, f"There is no column {column}")
    placed = column_index is None or listed[column_index : column_index + 1] == wanted
    return Verdict(placed, f"{column} is not at position {column_index}")


def column_count(subject: Subject, limits: Limits) -> Verdict:
    return within("The number of columns", len(_top(subject)), limits)


def columns_in_order(subject: Subject, column_list: list[str] | None) -> Verdict:
    found = _top(subject)
    problem = _difference(column_list or [], found, True) or "The columns are in another order"
    same = column_list is None or _compared(subject, column_list) == _compared(subject, found)
    return Verdict(same, problem, found)


def columns_in_set(
    subject: Subject, column_set: list[str] | None, exact_match: bool | None = True
) -> Verdict:
    found = _top(subject)
    problem = _difference(column_set or [], found, bool(exact_match))
    return Verdict(not problem, problem, sorted(found))


def of_type(subject: Subject, column: str, type_list: Sequence[str] | None) -> Verdict:
    found = subject.column(column)
    if stray := subject.table.bad_values.get(found.name):
        return Verdict(False, stray, found.type)
    answers = [_is_of_type(subject, found, name) for name in type_list or ()]
    if answers and all(answer is None for answer in answers):
        raise _unknown_type(next(iter(type_list or ())))
    message = f"{found.name} is of type {found.type}, not {some(type_list or ())}"
    return Verdict(type_list is None or any(answers), message, found.type)


def declared(subject: Subject, types: dict[str, str | None], allow_extra: bool) -> Verdict:
    problems, seen = [], set()
    for name, wanted in types.items():
        try:
            found = subject.column(name)
        except NoSuchColumnError:
            problems.append(f"{name} is missing")
            continue
        seen.add(found.path[0])
        if wanted and not (verdict := of_type(subject, name, [wanted])).passed:
            problems.append(verdict.message)
    if not allow_extra:
        problems += [f"{name} is not declared" for name in _top(subject) if name not in seen]
    message = f"The columns differ from the declared schema: {some(problems)}"
    return Verdict(not problems, message, len(problems))


def _top(subject: Subject) -> list[str]:
    return [column.name for column in subject.table.columns if len(column.path) == 1]


def _compared(subject: Subject, names: list[str]) -> list[str]:
    """Snowflake stores in capitals the names that people and suites write in lower case."""
    return [name.upper() for name in names] if subject.engine.dialect == "snowflake" else names


def _difference(wanted: Sequence[str], found: Sequence[str], exact: bool) -> str:
    def lacking(names: Sequence[str], among: Sequence[str]) -> list[str]:
        known = {name.casefold() for name in among}
        return [name for name in names if name.casefold() not in known]

    missing, extra = lacking(wanted, found), lacking(found, wanted) if exact else []
    parts = (("Missing columns", missing), ("Unexpected columns", extra))
    return ". ".join(f"{what}: {some(names)}" for what, names in parts if names)


def _is_of_type(subject: Subject, column: Column, name: str) -> bool | None:
    """By family, since a name belongs to the tool it was written for. None for an unknown name."""
    if name.strip().casefold() == column.type.casefold():
        return True
    bare = re.sub("(d?type)+$", "", name.strip().lower()).replace("_", " ").strip()
    families = next((f for form, f in _FAMILIES.items() if re.fullmatch(form, bare)), None)
    if families is None:
        for dialect in (subject.engine.dialect, "duckdb", "snowflake"):
            if (family := family_of(name, dialect)) != Family.OTHER or (
                (family := family_of(bare, dialect)) != Family.OTHER
            ):
                families = {family}
                break
        else:
            if not (_OTHERS.match(bare) or bare.endswith("]")):
                return None
            families = {Family.OTHER}
    return is_untyped(column) or bool(families & _readings(subject, column))


def _readings(subject: Subject, column: Column) -> set[Family]:
    """A text file declares no types: its dates are also text, its numbers also floats."""
    if is_text_file(subject):
        if column.family in TIMES:
            return {column.family, Family.TEXT, Family.TIMESTAMP}
        if column.family in NUMBERS:
            return {column.family, Family.FLOAT, Family.DECIMAL}
    return {column.family}


def is_text_file(subject: Subject) -> bool:
    return any(not part.lower().endswith((".parquet", ".pq")) for part in subject.table.parts or ())


def _unknown_type(name: str) -> TidegaugeError:
    known = [family.value for family in Family if family != Family.OTHER] + ["number"]
    return TidegaugeError(f'"{name}" is not a type. {suggest(name, known)}')
