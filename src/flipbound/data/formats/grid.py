"""Rows of cells as people lay them out, with titles and empty rows, to a Table."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from flipbound.data.cells import Column, text
from flipbound.data.formats.header import Row, find_header, is_blank, refuse_header
from flipbound.data.table import ROW_NAMES, Table, named
from flipbound.errors import InputError, counted, quoted
from flipbound.utils.memory import ENCODED_BYTES, require_memory

TOTALS = ("total", "totals", "grand total", "sum")


def to_table(
    name: str,
    rows: list[Row],
    expected: Collection[str],
    has_header: bool | None,
    unit: str,
    how: str,
    reading: dict[str, Any],
) -> Table:
    """Make a table of rows of cells. A sheet's may end at their last value; a text file's must be of one length."""
    filled = [row for row in rows if not all(map(is_blank, row[1]))]
    if not filled:
        raise InputError(f"{name} is empty. Save the table again, with a header and its rows.")
    if has_header is False:
        refuse_header(name, filled, unit)
        top, header_place, body = 0, 0, filled
        names = [f"x{j}" for j in range(_data_width(body, "sheet" in reading))]
    else:
        top = find_header(name, filled, expected, unit, stated=bool(has_header))
        header_place, names, body = filled[top][0], list(map(text, filled[top][1])), filled[top + 1 :]
    if not body:
        raise InputError(f"{name} has a header but no rows below it. Save the table again with both.")
    if "sheet" not in reading and _has_row_names(body, len(names)):
        names.insert(0, "")
    width = max((j + 1 for j, title in enumerate(names) if title), default=1)
    if "sheet" in reading:
        body = _padded(name, body, width)
    _refuse_ragged(name, body, len(names), width, "the header has" if header_place else "most lines have")
    grid = np.empty((len(body), width), object)
    grid[:] = [cells[:width] for _, cells in body]
    places = np.array([place for place, _ in body])

    kept: list[tuple[str, int]] = []
    for j, title in enumerate(names[:width]):
        used = next((i for i, cell in enumerate(grid[:, j]) if not is_blank(cell)), None)
        if not title and used is not None and (kept or len(set(grid[:, j])) < len(grid)):
            raise InputError(
                f"{name}, {unit} {places[used]}: column {j + 1} holds {quoted(grid[used, j])} but has "
                f"no name in {unit} {header_place}. Name the column or remove it."
            )
        if title or used is not None:
            kept.append((title or ROW_NAMES, j))
    columns = named(name, [title for title, _ in kept], (grid[:, j] for _, j in kept))
    _refuse_totals(name, columns, f"{unit} {places[-1]}")

    notes = [f"{name}: {how}; {counted(len(body), 'row')}."]
    if top:
        notes.append(f"{name}: the header is {unit} {header_place}; skipped {counted(top, 'title row')} above it.")
    if len(rows) > len(filled):
        notes.append(f"{name}: skipped {counted(len(rows) - len(filled), 'empty row')}.")
    return Table(
        name, columns, places, unit, tuple(notes), {**reading, "fields": dict(kept), "headerless": not header_place}
    )


def _data_width(body: list[Row], is_sheet: bool) -> int:
    """Return the width without a header: a line's usual length, or to a sheet's last column with several values."""
    lengths = [len(cells) for _, cells in body]
    width = sorted(lengths)[-2:][0] if is_sheet else Counter(lengths).most_common(1)[0][0]
    return width - all(all(map(is_blank, cells[width - 1 :])) for _, cells in body)  # a separator may end each line


def _has_row_names(body: list[Row], header_length: int) -> bool:
    """Say whether each row starts with a name for which the header has no cell, as in R's write.table."""
    longer = [cells for _, cells in body if len(cells) == header_length + 1 and not is_blank(cells[-1])]
    if 2 * len(longer) <= len(body):
        return False
    firsts = {cells[0] for _, cells in body}
    measured = 2 * sum(re.fullmatch(r"-?\d*[.,]\d+", first) is not None for first in firsts) > len(firsts)
    return len(firsts) == len(body) and not measured


def _padded(name: str, body: list[Row], width: int) -> list[Row]:
    from openpyxl.utils import get_column_letter  # slow to import, and text files need none of it

    for place, cells in body:
        for j in range(width, len(cells)):
            if not is_blank(cells[j]):
                raise InputError(
                    f"{name}, cell {get_column_letter(j + 1)}{place} holds {quoted(text(cells[j]))}, but the "
                    f"table's columns end at {get_column_letter(width)}. Clear the cell, or name its column."
                )
    require_memory((32 + ENCODED_BYTES) * len(body) * width, f"Reading {name}", "Use fewer rows or columns.")
    return [(place, [*cells, *[""] * (width - len(cells))]) for place, cells in body]


def _refuse_ragged(name: str, body: list[Row], header_length: int, width: int, standard: str) -> None:
    # Every row may end in a separator that the header lacks; one row that does so has probably slipped.
    lengths = Counter(len(cells) for _, cells in body)
    if list(lengths) == [width]:
        return
    usual = lengths.most_common(1)[0][0]
    for place, cells in body:
        if len(cells) < width or len(cells) not in (header_length, usual, width):
            found = len(cells)
        elif not all(map(is_blank, cells[width:])):
            found = max(j + 1 for j, cell in enumerate(cells) if not is_blank(cell))
        else:
            continue
        raise InputError(
            f"{name}, line {place} has {counted(found, 'cell')}, but {standard} {width}. Give each "
            "row one cell for each column, and put text that holds the separator in double quotes."
        )


def _refuse_totals(name: str, columns: dict[str, Column], place: str) -> None:
    first = next(iter(columns.values()), [""])
    if text(first[-1]).lower().rstrip(":") in TOTALS and first[-1] not in list(first[:-1]):
        raise InputError(f"{name}, {place} is a row of totals ({quoted(first[-1])}), not data. Remove it.")
