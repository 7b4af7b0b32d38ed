"""Rows of cells as people lay them out, with titles and empty rows, to a Table."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from flipbound.data.cells import PADDING, Column, text
from flipbound.data.errors import InputError, counted, quoted
from flipbound.data.table import Table, named

Row = tuple[int, Sequence[Any]]  # the line or row number, and the cells; an empty cell is ""

TITLE_ROWS = 50  # how far down the header is looked for
ROW_NAMES = "(unnamed)"  # a first column without a name, in which pandas and R write their index
TOTALS = ("total", "totals", "grand total", "sum")


def is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip(PADDING)


def find_header(rows: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """The first row with the most expected names and then the most cells, and how many names it has."""
    wanted = {text(name).casefold() for name in expected}
    scores = [
        # The first cell does not count, as a header leaves it empty above row names.
        (
            len(wanted & {text(cell).casefold() for cell in cells}),
            sum(not is_blank(cell) for cell in cells[1:]),
        )
        for _, cells in rows[:TITLE_ROWS]
    ]
    best = max(scores, default=(0, 0))
    return scores.index(best) if scores else 0, best[0]


def to_table(
    name: str, rows: list[Row], expected: Collection[str], unit: str, how: str, reading: dict[str, Any]
) -> Table:
    filled = [row for row in rows if not all(map(is_blank, row[1]))]
    if not filled:
        raise InputError(f"{name} is empty. Save the table again, with a header and its rows.")
    top, _ = find_header(filled, expected)
    (header_place, header), body = filled[top], filled[top + 1 :]
    if not body:
        raise InputError(f"{name} has a header but no rows below it. Save the table again with its rows.")
    names = [text(cell) for cell in header]
    width = max((j + 1 for j, title in enumerate(names) if title), default=1)
    _refuse_ragged(name, body, len(names), width, unit)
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
    return Table(name, columns, places, unit, tuple(notes), {**reading, "fields": dict(kept)})


def _refuse_ragged(name: str, body: list[Row], header_length: int, width: int, unit: str) -> None:
    # Every row may end in a separator that the header lacks; one row that does so has probably slipped.
    usual = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    for place, cells in body:
        if len(cells) < width or len(cells) not in (header_length, usual, width):
            found = len(cells)
        elif not all(map(is_blank, cells[width:])):
            found = max(j + 1 for j, cell in enumerate(cells) if not is_blank(cell))
        else:
            continue
        raise InputError(
            f"{name}, {unit} {place} has {counted(found, 'cell')}, but the header has {width}. Give each "
            "row one cell for each named column, and put text that holds the separator in double quotes."
        )


def _refuse_totals(name: str, columns: dict[str, Column], place: str) -> None:
    first = next(iter(columns.values()), [""])
    if text(first[-1]).lower().rstrip(":") in TOTALS and first[-1] not in list(first[:-1]):
        raise InputError(f"{name}, {place} is a row of totals ({quoted(first[-1])}), not data. Remove it.")
