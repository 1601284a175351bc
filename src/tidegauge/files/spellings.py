"""How a column spells its numbers or times, and the SQL that reads that spelling and no other.

The patterns here serve both Python, on a sample, and DuckDB, on every row.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from tidegauge.files.workspace import literal


class Kind(Enum):
    MISSING = auto()
    BOOLEAN = auto()
    NUMBER = auto()
    TIME = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Reading:
    kind: Kind
    type: str
    sql: str
    """Gives the value of the text `$x`, or NULL where that is spelled in any other way."""
    doubt: str = ""
    """Why there is more than one way to read the column."""
    note: str = ""


@dataclass(frozen=True)
class Habits:
    """What a column's values, the options and the rest of the file say of its spelling."""

    decimal: str | None = None
    day_first: bool | None = None
    decimal_elsewhere: str | None = None
    separator: str = ","


MISSING_WORDS = frozenset(
    ["", *"na n/a n.a. #n/a <na> nan nat null (null) none \\n - –".split()]  # noqa: SIM905
)
SHEET_ERROR = re.compile(r"#[A-Z][A-Z/0_]+[!?]")
"""Such as #DIV/0!. It is a stray, but says nothing of its column's type."""
IS_MISSING = f"lower(trim($x)) IN ({', '.join(map(literal, sorted(MISSING_WORDS)))})"
TEXT = Reading(Kind.TEXT, "VARCHAR", "$x")
EMPTY = Reading(Kind.MISSING, "VARCHAR", f"CASE WHEN {IS_MISSING} THEN $x END")
_BOOLEAN = Reading(
    Kind.BOOLEAN,
    "BOOLEAN",
    "CASE lower(trim($x)) WHEN 'true' THEN true WHEN 'false' THEN false END",
)

_SPACE = "[ \u00a0\u202f]"


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    grouped = (
        "|".join(rf"[1-9]\d?\d?(?:{mark}\d\d\d)+" for mark in (group, _SPACE, "['’]"))
        + rf"|[1-9]\d?(?:{group}\d\d)+{group}\d\d\d"
    )
    digits = rf"(?:(?:{grouped}|\d+)(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][-+]?\d\d?\d?)?"
    amount = rf"(?:[$€£¥₹]{_SPACE}?)?{digits}(?:{_SPACE}?[%$€£¥₹])?"
    return re.compile(rf"[-+−]?{amount}|\({amount}\)|[$€£¥₹]-{digits}|{digits}-", re.ASCII)


_NUMBERS = {".": _number_pattern(r"\.", ","), ",": _number_pattern(",", r"\.")}
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_PLAIN_FLOAT = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)", re.I | re.A)
# Leading zeros, phone numbers and hexadecimal would be lost in a number.
_CODE = re.compile(r"0\d+|\+\d{8,}|[1-9]\d+[eE]\d+")
_MOST_STRAY_CODES = 0.05
_ENOUGH_TO_EXPECT_ZEROS = 5

_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_CLOCK = r"[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_ISO = {
    "DATE": _ISO_DATE,
    "TIMESTAMP": f"{_ISO_DATE}(?:{_ISO_CLOCK})?",
    "TIMESTAMPTZ": rf"{_ISO_DATE}[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d(?::?\d\d)?)",
}
_QUICK_ISO = {
    "DATE": "20__-__-__",
    "TIMESTAMP": "20__-__-_____:__:__",
    "TIMESTAMPTZ": "20__-__-_____:__:__Z",
}
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"(?:[0-2]?\d|3[01])"
_YEAR = r"(?:[12]\d\d\d|\d\d)"
_TIME = re.compile(
    r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:"
    rf"(?P<ymd>\d{{4}}([-/.])(?:[01]?\d|{_MONTH})\3{_DAY}|(?:19|20)\d\d-(?:0[1-9]|1[0-2])$)"
    rf"|(?P<either>{_DAY}([-/]){_DAY}\5{_YEAR}|{_DAY}\.{_DAY}\.[12]\d\d\d|[0-3]\d\.[01]\d\.\d\d)"
    rf"|(?P<worded>{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}|{_MONTH}\.?[- ]{_DAY},?[- ]{_YEAR})"
    rf"|(?P<month>(?:{_MONTH}[- ]|(?:0[1-9]|1[0-2])/)(?:19|20)\d\d$)"
    r")(?:(?P<gap>,? +|T)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?"
    r"(?P<half> ?[ap]m)?(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?",
    re.I | re.A,
)
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_SERIAL_DATE = re.compile(r"(?:3[7-9]|[45]\d)\d\d\d(?:[.,]\d+)?", re.A)
_DATE_NAME = re.compile(
    r"(?i:(?:^|[_ ])(?:date(?:_?time|_key|_id)?|timestamp|dt|ds|ts)|datum|[_ ](?:at|on))$"
    r"|^(?i:day|time)$|[a-z](?:Date|At)$|^(?i:date)[_ ](?!diff|count)"
)


@lru_cache(maxsize=2**14)
def _short_kind(value: str) -> Kind:
    if (folded := value.lower()) in MISSING_WORDS:
        return Kind.MISSING
    if folded in ("true", "false"):
        return Kind.BOOLEAN
    if _PLAIN_FLOAT.fullmatch(value) or any(p.fullmatch(value) for p in _NUMBERS.values()):
        return Kind.NUMBER
    return Kind.TIME if _TIME.fullmatch(value) else Kind.TEXT


def kind_of(value: str) -> Kind:
    """`value` has no surrounding space."""
    return _short_kind(value) if len(value) < 64 else Kind.TEXT


def usual_kind(values: Collection[str]) -> Kind:
    kinds = Counter(kind_of(value) for value in values if not SHEET_ERROR.fullmatch(value))
    del kinds[Kind.MISSING]
    if not kinds:
        return Kind.MISSING
    kind, count = kinds.most_common(1)[0]
    return kind if count > kinds.total() / 2 else Kind.TEXT


def habits_of(values: Collection[str]) -> Habits:
    """What these numbers and times show beyond doubt, by a majority of those that can tell."""
    marks: Counter[str] = Counter()
    orders: Counter[bool] = Counter()
    for value in values:
        if (kind := kind_of(value)) is Kind.NUMBER and not value.isdigit():
            if len(fits := [mark for mark, p in _NUMBERS.items() if p.fullmatch(value)]) == 1:
                marks[fits[0]] += 1
        elif kind is Kind.TIME and (match := _TIME.fullmatch(value)) and match["either"]:
            first, second, _ = map(int, re.split(r"\D", match["either"]))
            if first > 12 or second > 12 or "." in match["either"]:
                orders[second <= 12] += 1
    return Habits(
        max(marks, key=marks.__getitem__, default=None),
        max(orders, key=orders.__getitem__, default=None),
    )


def reading_of(name: str, kind: Kind, values: Collection[str], habits: Habits) -> Reading:
    """How to read those of the `values` that are of this kind."""
    fitting = {value for value in values if kind_of(value.strip()) is kind}
    if kind is Kind.NUMBER:
        return (_DATE_NAME.search(name) and _numbered_date(fitting)) or _number(fitting, habits)
    if kind is Kind.TIME:
        return _time(fitting, habits.day_first)
    return {Kind.MISSING: EMPTY, Kind.BOOLEAN: _BOOLEAN}.get(kind, TEXT)


def _doubtful(kind: Kind, doubt: str) -> Reading:
    return Reading(kind, "VARCHAR", "NULL::VARCHAR", doubt)


def _numbered_date(values: set[str]) -> Reading | None:
    """20260216, or a spreadsheet's count of days, 46069."""
    if sum(bool(_COMPACT_DATE.fullmatch(value)) for value in values) > len(values) * 0.9:
        sql = "CASE WHEN strlen($x) = 8 THEN try_strptime($x, '%Y%m%d')::DATE END"
        return Reading(Kind.TIME, "DATE", sql)
    if not all(map(_SERIAL_DATE.fullmatch, values)):
        return None
    whole = all(map(str.isdigit, values))
    native = "DATE" if whole else "TIMESTAMP"
    fits = f"regexp_full_match($x, '{_SERIAL_DATE.pattern}')" + " AND strlen($x) = 5" * whole
    seconds = "to_seconds(round(TRY_CAST(replace($x, ',', '.') AS DOUBLE) * 86400))"
    sql = f"CASE WHEN {fits} THEN (TIMESTAMP '1899-12-30' + {seconds})::{native} END"
    return Reading(Kind.TIME, native, sql, note="holds a spreadsheet's day numbers, read as dates")


def _is_code(value: str) -> bool:
    digits = value.removeprefix("-")
    return bool(_CODE.fullmatch(value)) or (digits.isdigit() and int(digits) >= 2**63)


def _number(values: set[str], habits: Habits) -> Reading:
    bare = {value.strip() for value in values}
    marked = {value for value in bare if "." in value or "," in value}
    if not marked and (codes := set(filter(_is_code, bare))):
        usual_length = Counter(map(len, bare)).most_common(1)[0][0]
        if len(codes) > len(bare) * _MOST_STRAY_CODES or usual_length in map(len, codes):
            return TEXT
        bare, values = bare - codes, {value for value in values if value.strip() not in codes}
    if all(map(_PLAIN_INTEGER.fullmatch, values)):
        # The cast alone would round 1.5 and take 007.
        sql = "CASE WHEN TRY_CAST($x AS BIGINT)::VARCHAR = $x THEN TRY_CAST($x AS BIGINT) END"
        return Reading(Kind.NUMBER, "BIGINT", sql)
    decimal = habits.decimal
    if marked and not (decimal := decimal or _likely_decimal(marked, bare - marked, habits)):
        return _doubtful(
            Kind.NUMBER,
            "has numbers like 1.234 or 1,234, where the mark may stand before decimals or "
            "thousands. Give the decimal mark: --decimal . or --decimal ,",
        )
    decimal = decimal or "."
    whole = not any(re.search(f"[{decimal}%a-zA-Z]", value) for value in bare)
    if decimal == "." and not whole and all(map(_PLAIN_FLOAT.fullmatch, bare)):
        return Reading(Kind.NUMBER, "DOUBLE", "NULLIF(TRY_CAST($x AS DOUBLE), 'NaN'::DOUBLE)")
    native = "BIGINT" if whole else "DOUBLE"
    digits = f"regexp_replace($x, '^[^0-9{decimal}]+|[^0-9eE{decimal}-]|-\\s*$', '', 'g')"
    value = f"TRY_CAST(replace({digits}, ',', '.') AS {native})"
    value += " * IF(regexp_matches($x, '^\\D*[-−(]|-\\s*$'), -1, 1)"
    fits = f"regexp_full_match(trim($x), {literal(_NUMBERS[decimal].pattern)})"
    if whole:
        fits += f" AND NOT regexp_matches($x, '[{decimal}%eE]|^0\\d')"
    else:
        value += " / IF(contains($x, '%'), 100, 1)"
    return Reading(Kind.NUMBER, native, f"CASE WHEN {fits} THEN {value} END")


def _likely_decimal(marked: set[str], plain: set[str], habits: Habits) -> str | None:
    """For a column where every mark has exactly three digits after it."""
    elsewhere = habits.decimal_elsewhere
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    if habits.separator == ";" or (elsewhere and habits.separator != ","):
        return elsewhere
    if any("," in value for value in marked):
        return elsewhere or ("." if plain else None)
    # A writer that makes 12 of 12.000 would have shortened other decimals too.
    like_thousands = len(plain) > 2 and len(marked) >= _ENOUGH_TO_EXPECT_ZEROS
    return None if like_thousands or elsewhere == "," else "."


def _time(values: set[str], day_first: bool | None) -> Reading:
    matches = [match for value in values if (match := _TIME.fullmatch(value.strip()))]
    native = "DATE"
    if any(match["gap"] for match in matches):
        native = "TIMESTAMPTZ" if any(match["zone"] for match in matches) else "TIMESTAMP"
    if day_first is None and any(match["either"] for match in matches):
        return _doubtful(
            Kind.TIME,
            "has dates like 01/02/2026, and none of them shows whether the day or the month is "
            "first. Give --day-first or --month-first",
        )
    is_iso = f"$x LIKE '{_QUICK_ISO[native]}' OR regexp_full_match($x, '{_ISO[native]}')"
    iso = f"CASE WHEN {is_iso} THEN TRY_CAST($x AS {native}) END"
    if all(re.fullmatch(_ISO[native], value) for value in values):
        return Reading(Kind.TIME, native, iso)
    # %Y would take a short year as it stands, so %y is tried first and early years are refused.
    formats = sorted({_format(match, bool(day_first)) for match in matches}, key=str.swapcase)
    text = "regexp_replace(trim($x), '(?i)(Z|UTC|GMT)$', '+00')"
    parsed = f"try_strptime({text}, [{', '.join(map(literal, formats))}])"
    checked = f"NULLIF(GREATEST({parsed}::{native}, '0100-01-01'), '0100-01-01')"
    mixed = native == "TIMESTAMPTZ" and not all(match["zone"] for match in matches)
    note = "has times with and without an offset; those without count as UTC" if mixed else ""
    return Reading(Kind.TIME, native, f"COALESCE({iso}, {checked})", note=note)


def _format(match: re.Match[str], day_first: bool) -> str:
    """The strptime format of one time."""
    date = match["ymd"] or match["either"] or match["worded"] or match["month"]
    if match["ymd"] or match["month"]:
        order = "Ymd" if match["ymd"] else "mY"
    else:
        order = "dmY" if (day_first if match["either"] else date[0].isdigit()) else "mdY"
    fields = iter(order)

    def code(token: re.Match[str]) -> str:
        field, text = next(fields), token[0]
        if text.isalpha():
            return "%b" if len(text) == 3 else "%B"
        return "%y" if field == "Y" and len(text) == 2 else f"%{field}"

    spelled = re.sub(r"\d+|[a-zA-Z]+", code, date)
    if weekday := match["weekday"]:
        word = weekday.rstrip(", ")
        spelled = ("%a" if len(word) == 3 else "%A") + weekday[len(word) :] + spelled
    if match["gap"]:
        spelled += match["gap"] + ("%I:%M" if match["half"] else "%H:%M")
    if match["seconds"]:
        spelled += ":%S"
    if fraction := match["fraction"]:
        spelled += fraction[0] + ("%n" if len(fraction) > 7 else "%f")
    for group, letter in (("half", "%p"), ("zone", "%z")):
        if match[group]:
            spelled += " " * match[group].startswith(" ") + letter
    return spelled
