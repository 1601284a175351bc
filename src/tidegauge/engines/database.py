"""What engines with a driver and a catalog share: names, retries, errors and the budget."""

import math
import re
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from sqlglot import exp

from tidegauge import wording
from tidegauge.config.files import FileOptions
from tidegauge.config.project import ending_of
from tidegauge.config.sources import Source
from tidegauge.engines.base import Engine, Row, batches_of, query_error
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.sql import name as quoted
from tidegauge.engines.tables import NoSuchTableError, Table
from tidegauge.errors import TidegaugeError, suggest

Names = tuple[str, ...]

TAG = "tidegauge"
CONNECT_SECONDS = 15
RETRY_WAITS = (0.2, 1.5)

# Real days and times only, for engines where one failed cast stops the whole query.
_LEAP_YEAR = "([12][0-9](0[48]|[2468][048]|[13579][26])|2000)"
ISO_TIME = (
    "^(([12][0-9][0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])"
    f"|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))|{_LEAP_YEAR}-02-29)"
    "([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
    " ?(Z|UTC|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)?)?$"
)


@dataclass(frozen=True)
class Entry:
    """A table or view, as the catalog lists it."""

    path: Names
    version: str | None = None
    modified_at: datetime | None = None
    rows: int | None = None


class Database(Engine):
    default_timeout: ClassVar[timedelta] = timedelta(minutes=10)
    default_budget: ClassVar[timedelta] = timedelta(0)
    # Patterns that sort a driver's errors, searched for in `ClassName: message`.
    timed_out: ClassVar[str]
    refused: ClassVar[str]
    transient: ClassVar[str]

    catalog: str | None = None
    """The database that holds the schemas. Names leave it out."""
    schema: str | None = None
    """The one schema to list, if the source names one."""

    def __init__(self, source: Source, folder: Path, *, writable: bool = False) -> None:
        super().__init__()
        self.source, self.folder, self.writable = source, folder, writable
        timeout = self.default_timeout if source.timeout is None else source.timeout
        budget = self.default_budget if source.budget is None else source.budget
        self.timeout, self.budget = timeout.total_seconds(), budget.total_seconds()
        self.whole_seconds = math.ceil(self.timeout)
        self.metered = bool(self.budget)
        self._seconds: list[float] = []
        self._listings: dict[Names, dict[str, list[Entry]]] = {}
        self._listing_lock = threading.Lock()
        self.configure()

    @abstractmethod
    def configure(self) -> None:
        """Reads the source and imports the driver. Sets `identity`; connects to nothing."""

    @abstractmethod
    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        """The tables and views of a schema, in any letter case, or of all the user's schemas."""

    @abstractmethod
    def inspect(self, entry: Entry, table: Table) -> None:
        """Fills in a table's columns, and whatever else free metadata tells."""

    def tables(self) -> list[str]:
        entries = chain.from_iterable(self._listing(self.catalog, self.schema).values())
        # The store may be in the same database, in a schema of this name.
        theirs = (entry for entry in entries if self.schema or entry.path[-2:-1] != (TAG,))
        return [self._name(entry) for entry in sorted(theirs, key=lambda entry: entry.path)]

    def describe(self, name: str, options: FileOptions | None = None) -> Table:
        entry = self.find(name)
        table = Table(
            self._name(entry),
            table_at(entry.path),
            [],
            version=entry.version,
            modified_at=entry.modified_at,
            rows=entry.rows,
        )
        self.inspect(entry, table)
        if not table.columns:
            raise TidegaugeError(f"{name} has no column that this user may read. Grant SELECT.")
        return table

    def find(self, name: str) -> Entry:
        """By exact name, or else in any letter case; leading qualifiers may be left out."""
        *qualifiers, _ = parts = split_name(name)
        catalog, schema = [self.catalog, self.schema, *qualifiers][-2:]
        scope = (catalog if len(qualifiers) > 1 else self.catalog, schema)
        for listing in ((self.catalog, self.schema), scope):
            by_ending = self._listing(*listing)
            endings = dict.fromkeys((ending_of(name), ending_of(parts[-1])))
            entries = [entry for ending in endings for entry in by_ending.get(ending, ())]
            for fold in (str, str.casefold):
                found = [
                    entry
                    for entry in entries
                    if fold(self._name(entry)) == fold(name)
                    or [*map(fold, entry.path[-len(parts) :])] == [*map(fold, parts)]
                ]
                if len(found) == 1:
                    return found[0]
                if found:
                    names = ", ".join(map(self._name, found))
                    raise TidegaugeError(f'"{name}" could be any of {names}. Give its full name.')
        hint = suggest(name, self.tables()) or "This user can see none; check its grants."
        raise NoSuchTableError(f'There is no table "{name}" in {self.identity}. {hint}')

    def _listing(self, catalog: str | None, schema: str | None) -> dict[str, list[Entry]]:
        """By the ending of their names, so that finding one does not try thousands."""
        key = ((catalog or "").casefold(), (schema or "").casefold())
        with self._listing_lock:
            if key not in self._listings:
                entries = self.list_entries(catalog, schema)
                found = self._listings[key] = {}
                for entry in sorted(entries, key=lambda entry: entry.path):
                    found.setdefault(ending_of(entry.path[-1]), []).append(entry)
            return self._listings[key]

    def _name(self, entry: Entry) -> str:
        at_home = len(entry.path) == 3 and entry.path[0].lower() == (self.catalog or "").lower()
        return ".".join(entry.path[at_home:])

    def ask(self, native: str, **values: Sql | str | None) -> list[Row]:
        """Runs the engine's own SQL, with each `{name}` replaced by a tree or a literal."""
        spelled = {key: self.render(exp.convert(value)) for key, value in values.items()}
        return self.fetch(native.format(**spelled))

    def fetch(self, sql: str) -> list[Row]:
        return self.attempt(lambda: self.run(tagged(sql)))

    def run(self, sql: str) -> list[Row]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def batches(self, query: Sql, size: int = 50_000) -> Iterator[list[Row]]:
        self.attempt(lambda: self.connection)
        try:
            yield from self.stream(tagged(self.render(query)), size)
        except Exception as error:
            raise self.explained(error) from None

    def stream(self, sql: str, size: int) -> Iterator[list[Row]]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            yield from batches_of(cursor, size)

    def attempt[T](self, action: Callable[[], T]) -> T:
        """Calls the driver, and again on a new connection after a fault that may pass."""
        waits = list(RETRY_WAITS)
        while True:
            started = time.monotonic()
            try:
                return action()
            except Exception as error:
                failure, passing = self.explained(error), self.may_pass(error)
                if passing:
                    self._disconnect()
                if not (passing and waits):
                    raise failure from None
            finally:
                self._seconds.append(time.monotonic() - started)
            time.sleep(waits.pop(0))

    def explained(self, error: Exception) -> TidegaugeError:
        """Only a fault of the query itself is a `QueryError`: a smaller one is worth trying."""
        if isinstance(error, TidegaugeError):
            return error
        fault, kind = query_error(self.message_of(error)), self._kind(error)
        cause = str(fault).rstrip(".")
        if getattr(self._local, "connection", None) is None:
            return TidegaugeError(
                f"Cannot connect to {self.identity}: {cause}. Check the address and credentials."
            )
        if kind == self.timed_out:
            return TidegaugeError(
                f"The query was cancelled, with a timeout of {wording.duration(self.timeout)}: "
                f"{cause}. Raise the source's `timeout`, or shorten `history`."
            )
        if kind == self.refused:
            return TidegaugeError(f"Refused: {cause}. Grant this user access, or skip the table.")
        if kind == self.transient:
            return TidegaugeError(f"Lost the connection to {self.identity}: {cause}. Run again.")
        return fault

    def may_pass(self, error: Exception) -> bool:
        return self._kind(error) == self.transient

    def message_of(self, error: Exception) -> Exception | str:
        return error

    def _kind(self, error: Exception) -> str | None:
        text = f"{type(error).__name__}: {error}"
        kinds = (self.timed_out, self.refused, self.transient)
        return next((kind for kind in kinds if re.search(kind, text)), None)

    def _disconnect(self) -> None:
        if (connection := getattr(self._local, "connection", None)) is not None:
            self._local.connection = None
            self._connections.remove(connection)
            with suppress(Exception):
                connection.close()

    def over_budget(self) -> bool:
        return 0 < self.budget <= sum(self._seconds)

    def close(self) -> None:
        self._spare.shutdown(cancel_futures=True)
        while self._connections:
            # A connection that is already lost has nothing left to release.
            with suppress(Exception):
                self._connections.pop().close()
        self._local = threading.local()


def tagged(sql: str) -> str:
    return f"/* {TAG} */ {sql}"


def split_name(name: str) -> list[str]:
    """The parts of a dotted name, each of which may be quoted."""
    parts = re.findall(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)', name)
    return [double.replace('""', '"') or tick or bare for double, tick, bare in parts] or [name]


def table_at(path: Names) -> exp.Table:
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(quoted, path[::-1]), strict=False)))


def rewrite_calls(tree: Sql, function: str, rewrite: Callable[[list[Sql]], Sql]) -> None:
    """Replaces each call of a `TG_` function by what `rewrite` makes of its arguments."""
    for call in reversed(list(tree.find_all(exp.Anonymous))):
        if call.name == function:
            call.replace(rewrite(call.expressions))


def as_one_text(arguments: list[Sql]) -> Sql:
    """Values joined so that NULL, the empty text and their order all count."""
    parts = [template("COALESCE(TG_TEXT(:value), '~null~')", value=value) for value in arguments]
    joined = parts[0]
    for part in parts[1:]:
        joined = exp.DPipe(this=joined, expression=template("'~|~' || :part", part=part))
    return joined


def given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
