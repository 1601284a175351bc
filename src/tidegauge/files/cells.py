"""A part's rows before they have types, whatever the format that they came in."""

from dataclasses import dataclass, field

from tidegauge.errors import TidegaugeError
from tidegauge.files import limits

SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Dialect:
    """What it takes to write a text file back in kind."""

    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    newline: str = "\n"
    titles: dict[str, str] = field(default_factory=dict)
    """By name, the header's cells that were tidied to make it."""


@dataclass
class Cells:
    source: str
    """SQL for a FROM clause."""
    text: dict[str, str]
    """SQL for each column, by name. It gives text, unless the column is in `nested`."""
    sample: dict[str, list[str]]
    nested: set[str] = field(default_factory=set)
    """The columns that hold lists and structs."""
    stored: dict[str, str] = field(default_factory=dict)
    """The SQL types of the columns that the file itself does not keep as text."""
    unnamed: set[str] = field(default_factory=set)
    skip: str = "false"
    """SQL that is true of rows that hold no data."""
    last: list[str] = field(default_factory=list)
    """The last row of a text file or sheet, above any labelled totals and notes."""
    is_cut: bool = False
    """The last row alone lacks cells, and it has no line end."""
    dialect: Dialect = field(default_factory=Dialect)
    notes: list[str] = field(default_factory=list)


def distinct_names(header: list[str], file: str) -> list[str]:
    """Column names without stray white space, gaps or repeats."""
    if len(header) > limits.COLUMNS:
        raise TidegaugeError(
            f"{file} has {len(header):,} columns and the limit is {limits.COLUMNS:,}. "
            "Check that it has one record in each row."
        )
    wanted = [" ".join(cell.replace("\0", "").split()) for cell in header]
    reserved = {name.casefold() for name in wanted}
    names: dict[str, str] = {}
    for position, given in enumerate(wanted, 1):
        name = given or f"column{position}"
        while name.casefold() in names or (name != given and name.casefold() in reserved):
            name += f"_{position}"
        names[name.casefold()] = name
    return list(names.values())
