"""Which row of a text file or a sheet is its header, and which rows above it are titles."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from flipbound.data.cells import PADDING, is_gap, text
from flipbound.data.encoding.numerals import DRESSED, TRUTHS, is_number
from flipbound.data.encoding.timetext import read_time
from flipbound.errors import InputError

Row = tuple[int, Sequence[Any]]  # the line or row number, and the cells; an empty cell is ""

TITLE_ROWS = 50  # how far down the header is looked for
SAMPLE_ROWS = 20  # the rows that show what a column holds
REPEAT_ROWS = 10_000  # in which a word is looked for, to tell a value from a name


def is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip(PADDING)


def best_row(rows: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """Return the first row with the most expected names and then the most cells, and how many names it has."""
    wanted = {text(name).casefold() for name in expected}
    scores = [
        # The first cell does not count, as a header leaves it empty above row names.
        (len(wanted & {text(cell).casefold() for cell in cells}), _filled(cells[1:]))
        for _, cells in rows[:TITLE_ROWS]
    ]
    best = max(scores, default=(0, 0))
    return scores.index(best) if scores else 0, best[0]


def find_header(name: str, rows: Sequence[Row], expected: Collection[str], unit: str, stated: bool) -> int:
    """Find the header's row. It may look like the data below it only if the user has ``stated`` that there is one."""
    wanted = {text(name).casefold() for name in expected}
    top, matches = best_row(rows, expected)
    first = next((i for i in range(top + 1) if _is_data(rows, i, wanted)), None)
    if first is None:
        return top
    where = f"{name}, {unit} {rows[first][0]} looks like the data below it"
    if matches and not _is_data(rows, top, wanted) and top + 1 < len(rows):
        raise InputError(f"{where}, but the header is {unit} {rows[top][0]}. Move it below the header, or remove it.")
    above = best_row(rows[:first], expected)[0]
    if first and 2 * _filled(rows[above][1]) > _filled(rows[first][1]):
        return above
    if stated:
        return first
    raise NoHeader(
        f"{where}, so the file seems to have no header. Pass --no-header, which names the columns x0, x1 and so "
        "on, or --header if that row does hold the columns' names.",
        where,
    )


def refuse_header(name: str, rows: Sequence[Row], unit: str) -> None:
    below = [set(map(_sort, cells)) - {None} for _, cells in rows[1:SAMPLE_ROWS]]
    if all(_sort(cell) == "word" for cell in rows[0][1]) and below and {"word"} not in below:
        raise InputError(
            f"{name}, {unit} {rows[0][0]} looks like a header or a title, but --no-header applies to every file. "
            "Remove that row, or give every file a header."
        )


class NoHeader(InputError):
    """No row is a header. ``where`` is the message's first part, for a caller who knows a better cure."""

    def __init__(self, message: str, where: str = "") -> None:
        super().__init__(message)
        self.where = where


def _filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _end(cells: Sequence[Any]) -> int:
    return max((j + 1 for j, cell in enumerate(cells) if not is_blank(cell)), default=0)


def _sort(cell: object) -> str | None:
    """Classify a cell as "number", "date", "duration" or "word", or None for a gap."""
    if is_gap(cell):
        return None
    spelled = text(cell).lower()
    if is_number(spelled) or spelled in TRUTHS:
        return "number"
    time = read_time(spelled)
    return time.kind if time else "number" if DRESSED.fullmatch(spelled) else "word"


def _is_data(rows: Sequence[Row], i: int, wanted: set[str]) -> bool:
    """Say whether more of a row's cells are like those below them than are words above numbers or times."""
    cells, below = rows[i][1], [cells for _, cells in rows[i + 1 : i + 1 + SAMPLE_ROWS]]
    width = max(map(_end, below), default=0)
    if not below or (_end(cells) < width and _filled(cells) <= max(2, width / 2)):
        return False  # a title, such as "Year,2024"
    if len(cells) + 1 == min(map(len, below)) and all(_sort(cell) == "word" for cell in cells):
        return False  # R leaves out the name of its row names, so these cells stand above the wrong columns
    alike = unlike = 0
    named_by_value = False
    for j, cell in enumerate(cells):
        column = [row[j] for row in below if j < len(row)]
        sort, usual = _sort(cell), Counter(filter(None, map(_sort, column))).most_common(1)
        if sort is None or not usual:
            continue
        asked_for = text(cell).casefold() in wanted
        if sort != "word" or usual[0][0] != "word":
            if asked_for and sort == "word":
                return False
            alike += sort == usual[0][0] or (usual[0][0] == "word" and cell in column)
            unlike += sort == "word"
            named_by_value |= asked_for and sort == usual[0][0]
        elif any(j < len(row) and row[j] == cell for _, row in rows[i + 1 : i + REPEAT_ROWS]):
            alike += 1
        elif asked_for and 2 * len(set(column)) <= len(column):  # a name above a few classes
            return False
    return alike > unlike or named_by_value
