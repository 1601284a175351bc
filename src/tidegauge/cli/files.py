"""The flags of every command that reads a file."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from tidegauge.errors import TidegaugeError

if TYPE_CHECKING:
    from tidegauge.config.files import FileOptions


@Parameter(name="*", group=Group("Reading files (worked out when left out)", sort_key=5))
@dataclass(kw_only=True)
class FileFlags:
    separator: str | None = None
    """The character between cells, or `tab`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which settles numbers such as 1.234."""
    encoding: str | None = None
    """The text encoding, such as cp1252."""
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    """Whether 01/02/2026 is 1 February or January 2."""
    header_row: int | None = None
    """The row that holds the column names, from 1; 0 if there is none."""
    sheet: str | None = None
    """The sheet of a workbook."""
    text_columns: Annotated[list[str] | None, Parameter(negative=())] = None
    """A column that stays text whatever it looks like. Repeatable; takes `*`."""

    def options(self) -> FileOptions:
        """Only the flags that were given are set, so the config keeps the rest."""
        from pydantic import ValidationError

        from tidegauge.config.files import FileOptions

        try:
            return FileOptions(**{k: v for k, v in asdict(self).items() if v is not None})
        except ValidationError as error:
            first = error.errors()[0]
            flag = str(first["loc"][0]).replace("_", "-")
            reason = first["msg"].removeprefix("Value error, ")
            raise TidegaugeError(f"--{flag}: {reason}.") from None
