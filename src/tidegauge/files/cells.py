"""A part's rows before they have types, whatever the format that they came in."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

from tidegauge.errors import TidegaugeError
from tidegauge.files import limits

SAMPLE_ROWS = 100
_CHUNK_BYTES = 2**16
# A few scattered accents fit many code pages equally well, and cp1252 is by far the most used.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\0\x81\x8d\x8f\x90\x9d]")
_SAVED_ON_WINDOWS = [
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949, 950)),
    *("gb18030", "utf_16_le", "utf_16_be"),
]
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
    with path.open("rb") as stream:
        start = stream.read(_CHUNK_BYTES)
        if marked := next((codec for mark, codec in _MARKS.items() if start.startswith(mark)), ""):
            return marked
        if b"\0" in start[:8]:
            return _likeliest(start, file)
        chunk, decoder = start, codecs.getincrementaldecoder("utf-8")()
        try:
            while decoder.decode(chunk, final=not chunk) and whole:
                chunk = stream.read(_CHUNK_BYTES)
        except UnicodeDecodeError:
            # One damaged byte must not garble every other accent.
            text = (start if chunk is start else start + chunk).decode(errors="replace")
            if text.count("\ufffd") * 2 < len(text) - len(text.encode("ascii", "ignore")):
                raise TidegaugeError(
                    f"{file} is UTF-8 with some bytes that are not, near byte {stream.tell():,}. "
                    "Save it again in one encoding."
                ) from None
            return _likeliest(chunk, file) if _NOT_WESTERN.search(chunk) else "cp1252"
    return "utf-8"


def _likeliest(sample: bytes, file: str) -> str:
    from charset_normalizer import from_bytes

    if not (best := from_bytes(sample, cp_isolation=_SAVED_ON_WINDOWS).best()):
        raise TidegaugeError(
            f"{file} is not CSV, JSON, Parquet or xlsx, or its encoding is unusual. "
            "If it is text, give --encoding."
        )
    return best.encoding
