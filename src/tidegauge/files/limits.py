"""The most that the reader takes. docs/files.md states these."""

COLUMNS = 10_000
LINE_BYTES = 16 * 2**20
JSON_DEPTH = 64
JSON_OBJECT_BYTES = 256 * 2**20
WORKBOOK_BYTES = 4 * 2**30
"""Unpacked."""
SHEET_CELLS = 200_000_000
UNPACKED_BYTES = 200 * 2**30
UNPACKED_RATIO = 500
FREELY_UNPACKED_BYTES = 256 * 2**20
"""Up to this size any ratio is taken, since a small, repetitive table packs very well."""


def most_unpacked(packed_bytes: int) -> int:
    return min(UNPACKED_BYTES, max(FREELY_UNPACKED_BYTES, UNPACKED_RATIO * packed_bytes))
