"""What every engine does. A subclass says only how it differs."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Self

from sqlglot import exp

from tidegauge.config.files import FileOptions
from tidegauge.engines.sql import Sql
from tidegauge.engines.tables import Table
from tidegauge.errors import QueryError

Row = Sequence[Any]

# Databases quote the value that they choked on, and that value may be personal.
_QUOTED_VALUE = re.compile(r"""(?!(?<=n)'t )'.*'|".*\"""")
_ABOUT_VALUES = re.compile(
    r"conver|(?<![a-z])cast|invalid (input|digit|date|time)|pars(e|ing)|out of range|not recogni"
    r"|(incorrect|invalid|bad) (\w+ )?value|malformed|json path",
    re.I,
)
_BARE_VALUE = re.compile(r"(Bad \w+ value|Invalid \w+ value): .*")


class Engine(ABC):
    dialect: ClassVar[str]
    functions: ClassVar[dict[str, str]] = {
        # Seconds since 1970 as a double. Dates and wall-clock times count as if they were UTC.
        "TG_EPOCH_OF_DATE": "EXTRACT(EPOCH FROM {0})",
        "TG_EPOCH_OF_TIMESTAMP": "EXTRACT(EPOCH FROM {0})",
        "TG_EPOCH_OF_INSTANT": "EXTRACT(EPOCH FROM {0})",
        # The same from ISO text, with any offset applied; NULL where it is unreadable.
        "TG_EPOCH_OF_TEXT": "EXTRACT(EPOCH FROM TRY_CAST({0} AS TIMESTAMPTZ))",
        # Those seconds {0} of the time {1}, infinite for `infinity` where the type has one.
        "TG_OR_INFINITY": "{0}",
        # Constants from 'YYYY-MM-DD' or 'YYYY-MM-DD HH:MM:SS' (UTC for an instant).
        "TG_DATE": "CAST({0} AS DATE)",
        "TG_TIMESTAMP": "CAST({0} AS TIMESTAMP)",
        "TG_INSTANT": "CAST({0} AS TIMESTAMPTZ)",
        "TG_DOUBLE": "CAST({0} AS DOUBLE)",
        # A float as a double; NULL for NaN, infinities and sizes whose square would overflow.
        "TG_FINITE": "CASE WHEN ABS({0}) < 1e150 THEN CAST({0} AS DOUBLE) END",
        # Any scalar as text that compares exactly; booleans as `true` and `false`.
        "TG_TEXT": "CAST({0} AS VARCHAR)",
        "TG_LENGTH": "LENGTH({0})",
        # A non-negative whole number from all arguments, the same in every run. NULLs hash too.
        "TG_HASH": "HASH({all})",
        # Whether the pattern {1} is found anywhere in the text {0}.
        "TG_SEARCH": "REGEXP_MATCHES({0}, {1})",
        "TG_COUNT_IF": "COUNT(CASE WHEN {0} THEN 1 END)",
        # COUNT(DISTINCT) of values that are mostly NULL.
        "TG_SPARSE_DISTINCT": "COUNT(DISTINCT {0})",
        "TG_STDDEV": "STDDEV_SAMP({0})",
        # Aggregates: the interpolated and the nearest-rank quantile {1} of {0}.
        "TG_QUANTILE": "PERCENTILE_CONT({1}) WITHIN GROUP (ORDER BY {0})",
        "TG_QUANTILE_DISC": "PERCENTILE_DISC({1}) WITHIN GROUP (ORDER BY {0})",
    }
    """Native SQL for what transpiling gets wrong."""
    supports_grouping_sets: ClassVar[bool] = True
    max_expressions: ClassVar[int] = 500
    """In one select list."""
    leaves_cores_idle: ClassVar[bool] = False
    """Whether two queries at a time are quicker than one after the other."""

    identity: str
    """The source without credentials. History belongs to it."""
    metered: bool = False
    """Whether queries cost money, so that a run should ask `over_budget` as it goes."""

    def __init__(self) -> None:
        self._local = threading.local()
        self._connections: list[Any] = []
        self._spare = ThreadPoolExecutor(2)

    @abstractmethod
    def connect(self) -> Any:
        """A new connection: read-only, in UTC, with a timeout."""

    @abstractmethod
    def tables(self) -> list[str]:
        """The names of all tables and views."""

    @abstractmethod
    def describe(self, name: str, options: FileOptions | None = None) -> Table:
        """Raises `NoSuchTableError` for a table that is not there."""

    @abstractmethod
    def fetch(self, sql: str) -> list[Row]:
        """Runs native SQL. Raises `QueryError`, or `TidegaugeError` if no query could work."""

    @property
    def connection(self) -> Any:
        """Each thread has its own, since tables are checked several at a time."""
        if getattr(self._local, "connection", None) is None:
            self._local.connection = self.connect()
            self._connections.append(self._local.connection)
        return self._local.connection

    def query(self, query: Sql) -> list[Row]:
        return self.fetch(self.render(query))

    def batches(self, query: Sql, size: int = 50_000) -> Iterator[list[Row]]:
        """A query's rows, `size` at a time. Run no other query until the last is read."""
        try:
            yield from batches_of(self.connection.execute(self.render(query)), size)
        except Exception as error:
            raise query_error(error) from None

    def estimate(self, query: Sql) -> str | None:
        """What the query would cost, in words, where the engine can tell without running it."""
        return None

    def over_budget(self) -> bool:
        """Whether the queries so far have used up the time or bytes that a run may spend."""
        return False

    def alongside[T](self, work: Callable[[], T]) -> Callable[[], T]:
        """Call the result for that of `work`. An engine may start it now, on another connection."""
        overlaps = self.leaves_cores_idle and not self.metered
        return self._spare.submit(work).result if overlaps else work

    def adapt(self, tree: Sql) -> None:
        """Rewrites, in place, what neither transpiling nor `functions` can express."""
        return

    def render(self, tree: Sql, *, pretty: bool = False, copy: bool = True) -> str:
        """Without `copy`, the tree is used up."""
        root = exp.Paren(this=tree.copy() if copy else tree)
        self.adapt(root)
        for call in reversed(list(root.find_all(exp.Anonymous))):
            if native := self.functions.get(call.name):
                arguments = [self._generate(argument) for argument in call.expressions]
                call.replace(exp.Var(this=native.format(*arguments, all=", ".join(arguments))))
        return self._generate(root.this, pretty=pretty)

    def _generate(self, tree: Sql, *, pretty: bool = False) -> str:
        return tree.sql(self.dialect, copy=False, comments=False, pretty=pretty)

    def close(self) -> None:
        self._spare.shutdown(cancel_futures=True)
        while self._connections:
            self._connections.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def batches_of(cursor: Any, size: int) -> Iterator[list[Row]]:
    while rows := cursor.fetchmany(size):
        yield list(rows)


def query_error(error: Exception | str) -> QueryError:
    """A driver's error as one line, without the data that it may quote."""
    line = (str(error).strip().splitlines() or [type(error).__name__])[0]
    line = _BARE_VALUE.sub(r"\1", line)
    return QueryError(_QUOTED_VALUE.sub("a value", line) if _ABOUT_VALUES.search(line) else line)
