"""Options that settle what a file leaves ambiguous."""

from typing import Literal

from pydantic import Field, field_validator

from tidegauge.config.values import Model, Names

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class FileOptions(Model):
    """How to read a file. Each is worked out from the file when left out."""

    separator: str | None = None
    """The character between cells, or `tab`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which settles numbers such as 1.234."""
    encoding: str | None = None
    """The text encoding, such as `cp1252`."""
    day_first: bool | None = None
    """Whether 01/02/2026 is 1 February."""
    header_row: int | None = Field(None, ge=0, le=10_000)
    """The row that holds the column names, from 1; 0 if there is none."""
    sheet: str | None = None
    """The sheet of a workbook."""
    text_columns: Names = Field(default=[])
    """Columns that stay text whatever they look like; `*` is a wildcard."""

    @field_validator("separator")
    @classmethod
    def _separator(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = _SEPARATORS.get(value.lower(), value)
        if len(value) != 1 or value in '"\r\n\0':
            raise ValueError("the separator must be one character, such as ; or the word tab")
        return value

    @field_validator("encoding")
    @classmethod
    def _encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError, ValueError:
            raise ValueError(f'"{value}" is not a text encoding. Try utf-8 or cp1252') from None
        return value
