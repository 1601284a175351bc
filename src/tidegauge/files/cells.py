"""A part's rows before they have types, whatever the format that they came in."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path

from tidegauge.errors import TidegaugeError
from tidegauge.files import limits

SAMPLE_ROWS = 100
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Dialect:
    """What it takes to write a text file back in kind."""

    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    newline: str = "\n"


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
    dialect: Dialect = Dialect()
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


def encoding_of(path: Path, file: str, *, whole: bool) -> str:
    """A text file's codec, by its start or by the whole of it."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as stream:
        chunk = stream.read(2**16)
        if marked := next((codec for mark, codec in _MARKS.items() if chunk.startswith(mark)), ""):
            return marked
        try:
            while b"\0" not in chunk[:64]:
                decoder.decode(chunk, final=not chunk)
                if not (whole and chunk):
                    return "utf-8"
                chunk = stream.read(2**16)
        except UnicodeDecodeError:
            chunk = chunk[: chunk.rfind(b"\n") + 1] or chunk
    from charset_normalizer import from_bytes

    matches = from_bytes(chunk)
    if not (best := matches.best()):
        raise TidegaugeError(
            f"{file} is not CSV, JSON, Parquet or xlsx, or its encoding is unusual. "
            "If it is text, give --encoding."
        )
    # A few accented letters fit many code pages equally well, and this one is the most used.
    western = any("cp1252" in m.could_be_from_charset and m.chaos <= best.chaos for m in matches)
    return "cp1252" if western else best.encoding
