"""Finds the table among a sheet's rows: below any title, above any totals and footnotes."""

import re

from tidegauge.files.spellings import Kind, kind_of

Row = list[str]

_TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|summa|somme|gesamt(?:summe)?|average"
    r"|suma|razem|celkem|toplam|összesen|yhteensä|i alt|итого|всего|合計|合计|总计|합계)"
    r"(?: général| general| result)?\W*(?:\(.*\))?",
    re.I,
)
_PROSE = re.compile(r"[^\W\d]{2}[ :]| [^\W\d]{2}|^[-=*`_#]")
_UNIT = re.compile(r"[(\[].*[)\]]|\S{0,3}|\S+/\S+|(?i:in \S+|[ymdhs:. -]+)")
_MOST_FOOTER_ROWS = 10


def filled(row: Row) -> Row:
    return [cell for cell in map(str.strip, row) if cell]


def extent(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def _is_value(cell: str) -> bool:
    return kind_of(cell.strip()) in (Kind.NUMBER, Kind.TIME)


def is_wordy(row: Row) -> bool:
    return not any(map(_is_value, row))


def header_index(rows: list[Row]) -> int:
    """Where the column names are. Some row must be filled."""
    extents = sorted(filter(None, map(extent, rows)))
    width = extents[len(extents) * 3 // 4]

    def named(row: Row) -> int:
        # Exports leave the name of their index column blank.
        return len(filled(row)) + (len(row) > 1 and not row[0].strip() and bool(row[1].strip()))

    wide = [i for i, row in enumerate(rows) if named(row) > width / 2]
    if not wide:
        return next(i for i, row in enumerate(rows) if filled(row))
    full = next((i for i in wide if named(rows[i]) >= width), wide[0])
    if full == wide[0] or not is_wordy(rows[full]):
        return wide[0]
    set_apart = not filled(rows[full - 1]) or not all(map(is_wordy, rows[full + 1 : full + 3]))
    return full if set_apart else wide[0]


def is_data(header: Row, body: list[Row]) -> bool:
    """Whether the supposed header reads like the rows below it."""
    values = [cell.strip() for cell in header if _is_value(cell)]
    counted = [int(cell) for cell in values if cell.isdecimal() and len(cell) < 5]
    if (
        not values
        or not body
        or (len(counted) == len(values) > 1 and counted == sorted({*counted}))
    ):
        return False  # Years and positions make good names.
    kinds = [[kind_of(cell.strip()) for cell in row] for row in (header, *body[:5])]
    return any(
        all(a == b or Kind.MISSING in (a, b) for a, b in zip(kinds[0], row, strict=False))
        for row in kinds[1:]
        if len(row) == len(header) and set(row) != {Kind.MISSING}
    )


def is_units(row: Row, body: list[Row]) -> bool:
    """Whether the row under the header has only labels, all of them above numbers and times."""
    typed = {n for other in body[:5] for n, cell in enumerate(other) if _is_value(cell)}
    labels = {n for n, cell in enumerate(row) if kind_of(cell.strip()) is not Kind.MISSING}
    only_units = is_wordy(row) and all(map(_UNIT.fullmatch, filled(row)))
    return len(typed) > 1 and bool(labels) and labels <= typed and only_units


def footer_size(last: list[Row], body: list[Row], width: int) -> int:
    """How many filled rows at the end are totals or notes. `body` is a sample of the data."""
    firsts = [row[0] for row in body if filled(row)]
    starts_with_values = sum(map(_is_value, firsts)) > len(firsts) / 2
    is_sparse = extent(next(filter(filled, body), [])) == 1
    size = notes = 0
    for row in reversed(last if width > 1 else []):
        if not (cells := filled(row)):
            size += notes
            notes = 0
        elif size + notes >= _MOST_FOOTER_ROWS:
            break
        elif _is_total(cells, [*body, *last], row):
            size, notes = size + notes + 1, 0
        elif (
            extent(row) == 1
            and not is_sparse
            and _PROSE.search(cells[0])
            and not _is_value(cells[0])
        ):
            notes += 1
        else:
            break
    # A lone cell is a row with missing values, unless it stands apart or is out of place.
    return size + (notes if starts_with_values else 0)


def _is_total(cells: Row, rows: list[Row], row: Row) -> bool:
    if not _TOTAL.fullmatch(cells[0]):
        return False
    is_category = any(other != row and cells[0] in other for other in rows)
    return not is_category and all(kind_of(c) in (Kind.NUMBER, Kind.MISSING) for c in cells[1:])
