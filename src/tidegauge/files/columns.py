"""Gives cells their types.

A sample suggests how to read each column, and one pass loads every row that way, setting aside
the cells that do not fit. Only if those suggest a better reading is there another pass.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import duckdb

from tidegauge import wording
from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import spellings
from tidegauge.files.cells import Cells
from tidegauge.files.spellings import EMPTY, IS_MISSING, TEXT, Habits, Kind, Reading
from tidegauge.files.workspace import quoted

_MOST_STRAYS = 0.2
"""Past this share a column is text."""
_MOST_CODES = 0.001
_FEW_WORDS = 5
"""Whole numbers among more, and more varied, strays than these are codes, such as C536379."""
_EXAMPLES = 2000
_MOST_PASSES = 5
_NOUNS = {Kind.NUMBER: "number", Kind.TIME: "date or time", Kind.BOOLEAN: "true or false value"}


@dataclass
class Loaded:
    select: str
    """SQL that gives the rows, in the files' order."""
    empty: set[str] = field(default_factory=set)
    """The columns that have no values to show their type."""
    notes: list[str] = field(default_factory=list)
    bad_values: dict[str, str] = field(default_factory=dict)
    bad_counts: dict[str, int] = field(default_factory=dict)
    decimal: str = "."
    table: str | None = None
    """Where the rows are held, unless they are read in place."""


@dataclass
class _Strays:
    count: int
    first_row: int
    examples: list[str]
    fitting: int = 0

    def make_it_text(self, reading: Reading) -> bool:
        if all(map(spellings.SHEET_ERROR.fullmatch, self.examples)):
            return False
        rows = self.count + self.fitting
        varied = len(self.examples) > _FEW_WORDS and self.count > rows * _MOST_CODES
        many = self.count > max(1, rows * _MOST_STRAYS) or self.count >= self.fitting
        return many or (varied and reading.type == "BIGINT")


class Loader:
    def __init__(
        self,
        parts: dict[str, Cells],
        options: FileOptions,
        connection: duckdb.DuckDBPyConnection,
        table: str,
        only: list[str] | None = None,
        *,
        as_stored: bool = False,
    ) -> None:
        """`as_stored` leaves every cell as the file has it."""
        self.as_stored = as_stored
        self.parts, self.options, self.connection, self.table = parts, options, connection, table
        spelled: dict[str, str] = {}
        self.samples: dict[str, list[str]] = {}
        self.nested: set[str] = set()
        for cells in parts.values():
            # Parts may spell a name in different cases.
            cells.text = {spelled.setdefault(n.casefold(), n): sql for n, sql in cells.text.items()}
            self.nested.update(spelled[name.casefold()] for name in cells.nested)
            for name, values in cells.sample.items():
                share = values[:: 1 + len(parts) // 10]
                self.samples.setdefault(spelled[name.casefold()], []).extend(share)
        self.names = list(spelled.values()) if only is None else only
        self.kinds = {
            name: Kind.TEXT if self._stays_text(name) else _usual_kind(values)
            for name, values in self.samples.items()
        }
        self.ends: list[int] = []
        self.notes: list[str] = []
        self.decimal = "."

    def _stays_text(self, name: str) -> bool:
        return name in self.nested or any(matches(name, p) for p in self.options.text_columns)

    def load(self) -> Loaded:
        readings = self._readings()
        if self.as_stored:
            readings = dict.fromkeys(readings, TEXT)
        for _ in range(_MOST_PASSES):
            loaded, strays = readings, self._fill(readings)
            if not strays or (readings := self._revised(loaded, strays)) == loaded:
                break
        for name, reading in loaded.items():
            if reading.doubt:
                raise TidegaugeError(f'Column "{name}" of {self._file(0)[0]} {reading.doubt}')
            if reading.note:
                self.notes.append(f'Column "{name}" {reading.note}.')
        empty = {name for name, reading in loaded.items() if reading == EMPTY}
        kept = (
            f"v{n}{self._stored_type(n, name)} AS {quoted(name)}"
            for n, name in enumerate(self.names)
            if not self._is_padding(n, name)
        )
        select = f"SELECT {', '.join(kept)} FROM {self.table}"
        bad = {name: self._message(name, loaded[name], found) for name, found in strays.items()}
        counts = {name: found.count for name, found in strays.items()}
        for file, cells in self.parts.items():
            if cells.is_cut and (name := list(cells.text)[len(cells.last)]) in self.names:
                message = f"The last row of {file} stops before {name}, so it may be cut short"
                bad[name] = "; ".join(filter(None, (bad.get(name), message)))
                counts[name] = counts.get(name, 0) + 1
        return Loaded(select, empty, self.notes, bad, counts, self.decimal, self.table)

    def _stored_type(self, n: int, name: str) -> str:
        types = {cells.stored.get(name) for cells in self.parts.values() if name in cells.text}
        if not (self.as_stored and len(types) == 1 and all(types)):
            return ""
        # A double would round such whole numbers, so their column stays text.
        long = f"FROM {self.table} WHERE regexp_full_match(v{n}, '-?[0-9]{{16,}}') LIMIT 1"
        rounds = types == {"DOUBLE"} and self.connection.execute(long).fetchall()
        return "" if rounds else f"::{types.pop()}"

    def _is_padding(self, n: int, name: str) -> bool:
        """A separator at the end of each row makes a column with no name and no values."""
        if not any(name in cells.unnamed for cells in self.parts.values()):
            return False
        return not self.connection.execute(f"SELECT count(v{n}) FROM {self.table}").fetchall()[0][0]

    def _readings(self) -> dict[str, Reading]:
        own = {
            name: spellings.habits_of({value.strip() for value in self.samples[name]})
            for name, kind in self.kinds.items()
            if kind in (Kind.NUMBER, Kind.TIME)
        }
        marks = Counter(habits.decimal for habits in own.values() if habits.decimal)
        orders = {habits.day_first for habits in own.values()} - {None}
        decimal = next(iter(marks)) if len(marks) == 1 else None
        day_first = orders.pop() if len(orders) == 1 else None
        self.decimal = self.options.decimal or max(marks, key=marks.__getitem__, default=".")
        separator = next(iter(self.parts.values())).dialect.separator
        stored = {name for cells in self.parts.values() for name in cells.stored}
        readings = dict.fromkeys(self.names, TEXT)
        for name in readings.keys() & self.kinds.keys():
            shown = own.get(name, Habits())
            order = (self.options.day_first, shown.day_first, day_first)
            habits = Habits(
                "." if name in stored else shown.decimal or self.options.decimal,
                next((first for first in order if first is not None), None),
                decimal,
                separator,
            )
            readings[name] = spellings.reading_of(
                name, self.kinds[name], self.samples[name], habits
            )
        return readings

    def _revised(self, old: dict[str, Reading], strays: dict[str, _Strays]) -> dict[str, Reading]:
        for name, found in strays.items():
            self.samples[name] += found.examples
            if self.kinds[name] is Kind.MISSING:
                self.kinds[name] = _usual_kind(found.examples)
        new = self._readings()
        for name, found in strays.items():
            if new[name] == old[name] and not new[name].doubt and found.make_it_text(new[name]):
                if found.fitting > found.count:
                    self.notes.append(f'Read "{name}" as text: {self._misfits(new[name], found)}.')
                self.kinds[name], new[name] = Kind.TEXT, TEXT
        return new

    def _fill(self, readings: dict[str, Reading]) -> dict[str, _Strays]:
        """Loads the table, and returns the cells that did not fit."""
        typed = [n for n, name in enumerate(self.names) if readings[name] != TEXT]
        selects = [self._select(cells, readings, typed) for cells in self.parts.values()]
        if len(selects) > 1 and self.nested:
            # Only a union finds the struct that holds every part's fields.
            union = " UNION ALL ".join(selects)
            self.connection.execute(f"CREATE OR REPLACE TABLE {self.table} AS ({union}) LIMIT 0")
            action = f"INSERT INTO {self.table}"
        else:
            action = f"CREATE OR REPLACE TABLE {self.table} AS"
        self.ends = []
        for select in selects:
            rows = self.connection.execute(f"{action} {select}").fetchall()[0][0]
            self.ends.append(rows + (self.ends[-1] if self.ends else 0))
            action = f"INSERT INTO {self.table}"
        counts = f"SELECT count_if(skipped), count(strays) FROM {self.table}"
        skipped, with_strays = self.connection.execute(counts).fetchall()[0]
        if skipped:
            self.connection.execute(f"DELETE FROM {self.table} WHERE skipped")
            rows = wording.count(skipped, "row")
            self.notes.append(f"Skipped {rows} with no values or with the header again.")
        return self._strays(typed) if with_strays else {}

    def _select(self, cells: Cells, readings: dict[str, Reading], typed: list[int]) -> str:
        absent = {name: "NULL" if name in self.nested else "NULL::VARCHAR" for name in self.names}
        text = [
            f"{cells.text.get(name, absent[name])} AS x{n}" for n, name in enumerate(self.names)
        ]
        values = [
            f"{readings[name].sql.replace('$x', f'x{n}')} AS v{n}"
            for n, name in enumerate(self.names)
        ]
        any_stray = " OR ".join(f"(v{n} IS NULL AND x{n} IS NOT NULL)" for n in typed) or "false"
        strays = ", ".join(f"IF(v{n} IS NULL, x{n}, NULL)" for n in typed)
        return (
            f"SELECT {', '.join(f'v{n}' for n in range(len(self.names)))}, skipped, "
            f"CASE WHEN {any_stray} THEN [{strays}]::VARCHAR[] END AS strays "
            f"FROM (SELECT *, {', '.join(values)} "
            f"FROM (SELECT {', '.join(text)}, {cells.skip} AS skipped FROM {cells.source}))"
        )

    def _strays(self, typed: list[int]) -> dict[str, _Strays]:
        rows = self.connection.execute(
            f"SELECT n, sum(count)::BIGINT, min(first), min_by(left(x, 99), hash(x), {_EXAMPLES}) "
            "FROM (SELECT n, x, count(*) AS count, min(row) AS first FROM ("
            f"SELECT rowid AS row, UNNEST(strays) AS x, UNNEST({typed}) AS n FROM {self.table} "
            "WHERE strays IS NOT NULL) WHERE x IS NOT NULL GROUP BY n, x) "
            f"WHERE NOT {IS_MISSING.replace('$x', 'x')} GROUP BY n ORDER BY n"
        ).fetchall()
        if not rows:
            return {}
        counts = ", ".join(f"count(v{row[0]})" for row in rows)
        fitting = self.connection.execute(f"SELECT {counts} FROM {self.table}").fetchall()[0]
        return {
            self.names[n]: replace(_Strays(*found), fitting=count)
            for (n, *found), count in zip(rows, fitting, strict=True)
        }

    def _file(self, row: int) -> tuple[str, int]:
        """The file that a row of the table came from, and its number there."""
        index = next((i for i, end in enumerate(self.ends) if row < end), 0)
        return list(self.parts)[index], row + 1 - (self.ends[index - 1] if index else 0)

    def _misfits(self, reading: Reading, strays: _Strays) -> str:
        file, row = self._file(strays.first_row)
        noun = _NOUNS.get(reading.kind, "value")
        place = f"row {row} of {file} (not counting the header)"
        if strays.count == 1:
            return f"the value in {place} is not a {noun}"
        return f"{strays.count:,} values are not a {noun}, the first in {place}"

    def _message(self, name: str, reading: Reading, strays: _Strays) -> str:
        counted = "it counts" if strays.count == 1 else "they count"
        return f"In {name}, {self._misfits(reading, strays)}; {counted} as null"


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]"))


def _usual_kind(values: list[str]) -> Kind:
    return spellings.usual_kind([value.strip() for value in values])
