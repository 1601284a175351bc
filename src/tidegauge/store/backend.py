"""What a place must offer to keep a store."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import Connection, Engine, Table

from tidegauge.errors import TidegaugeError


class StoreError(TidegaugeError):
    pass


class Backend(ABC):
    """`Store` says what the methods of the same name promise."""

    location: str
    """As it may be shown."""
    engine: Engine
    folder: Path | None = None
    """Where it is, if that is a local disk."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def transaction(self, one_table: bool = False) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[object]: ...

    @abstractmethod
    def prepare(self) -> None:
        """Makes room for a new store."""

    @abstractmethod
    def size(self, connection: Connection) -> int:
        """In bytes."""

    @abstractmethod
    def last_id(self, connection: Connection, table: Table) -> int:
        """The highest id ever given out, also if its row is gone."""

    @abstractmethod
    def set_last_id(self, connection: Connection, table: Table, last: int) -> None: ...

    def session(self, writes: bool) -> AbstractContextManager[object]:
        return nullcontext()

    def save(self) -> None:
        return

    def back_up(self, suffix: str) -> None:
        """Keeps a copy beside a store that is a file."""
        return

    def shrink(self) -> None:
        """Gives the space of deleted rows back, where that does not happen by itself."""
        return

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def explained(self, *errors: type[Exception]) -> Iterator[None]:
        try:
            yield
        except TidegaugeError:
            raise
        except errors as error:
            text = str(getattr(error, "orig", None) or error).strip() or type(error).__name__
            cause = text.splitlines()[0].rstrip(".")
            remedy = (
                "It was left untouched. Restore a backup, or move it away to start afresh."
                if "malformed" in cause or "not a database" in cause
                else "Mend that, or choose another store with --store."
            )
            raise StoreError(
                f"The store at {self.location} cannot be used: {cause}. {remedy}"
            ) from None


def lock_key(name: str) -> str:
    """Hexadecimal, and short enough for a PostgreSQL bigint."""
    return hashlib.blake2b(name.encode(errors="replace"), digest_size=7).hexdigest()
