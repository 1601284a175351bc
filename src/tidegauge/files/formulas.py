"""Finds a sheet's cells that have no value because of a formula. fastexcel gives them as empty."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from xml.etree import ElementTree

_CHUNK_BYTES = 2**20
_SUSPECT = re.compile(rb"""t=["']e["']|<(?:\w+:)?f[ >]""")


@dataclass
class Failed:
    errors: dict[int, dict[int, str]] = field(default_factory=dict)
    """Such as #DIV/0!, by row and column, each from 1."""
    unsaved: list[str] = field(default_factory=list)
    """The addresses of formulas that were never calculated."""


def failed(archive: zipfile.ZipFile, sheet: str) -> Failed:
    found, member = Failed(), _member(archive, sheet)
    # Parsing is slow, and most sheets have neither errors nor formulas.
    with archive.open(member) as stream:
        tail = b""
        while not _SUSPECT.search(tail := tail[-20:] + (chunk := stream.read(_CHUNK_BYTES))):
            if not chunk:
                return found
    for cell in _cells(archive, member):
        kind, address = cell.get("t", "n"), re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
        parts = {part.tag.rpartition("}")[2]: part.text for part in cell}
        if address and kind == "e":
            row = found.errors.setdefault(int(address[2]), {})
            row[column_number(address[1])] = parts.get("v") or "#VALUE!"
        elif address and kind == "n" and "f" in parts and not parts.get("v"):
            found.unsaved.append(address[0])
    return found


def column_number(letters: str) -> int:
    return reduce(lambda n, letter: n * 26 + ord(letter) - ord("@"), letters, 0)


def _member(archive: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = {element.get("name"): element.attrib for element in sheets}[sheet]
    ids = {value for key, value in attributes.items() if key.endswith("}id")}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {r.get("Id") in ids: r.attrib["Target"] for r in relations}[True]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _cells(archive: zipfile.ZipFile, member: str) -> Iterator[ElementTree.Element]:
    with archive.open(member) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.endswith("}row"):
                yield from element
                element.clear()
