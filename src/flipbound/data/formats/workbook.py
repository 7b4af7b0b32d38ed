"""XLSX files: reading the sheet that holds the table, and replacing single cells or removing rows in its XML."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from itertools import islice, product
from typing import Any, cast

import numpy as np
import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from flipbound.data.formats.grid import to_table
from flipbound.data.formats.header import TITLE_ROWS, Row, best_row, is_blank
from flipbound.data.options import TableOptions
from flipbound.data.table import Table
from flipbound.errors import InputError, listing, quoted
from flipbound.utils.memory import require_memory

XML_BYTES = 5  # memory for each byte of a sheet's XML, which is held as bytes, as cells, as columns and as doubles
CELL = re.compile(
    rb'<(?P<tag>(?:\w+:)?c)(?P<attributes> [^>]*?\br="(?P<ref>\w+)"[^>]*?)(?:/>|>(?P<body>.*?)</(?P=tag)>)',
    re.S,
)
ROW = re.compile(rb'<(?P<tag>(?:\w+:)?row) [^>]*?\br="(?P<number>\d+)"[^>]*?(?:/>|>.*?</(?P=tag)>)', re.S)
PLACE = re.compile(rb'(<(?:\w+:)?(?:row|c) [^>]*?\br="[A-Z]*)\d+')
DIMENSION = re.compile(rb"<(?:\w+:)?dimension [^>]*/>")
FORMULA = re.compile(rb"<(?:\w+:)?f\b(?:[^>]*/>|.*?</(?:\w+:)?f>)", re.S)
RESULT = re.compile(rb"<(?:\w+:)?v\b[^>/]*>[^<]")
MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")  # which a read-only sheet does not list
TYPE = re.compile(rb' t="\w+"')


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no values
        size = sum(member.file_size for member in archive.infolist())
        require_memory(XML_BYTES * size, f"Reading {name}", "Save the table as CSV or Parquet, or use fewer rows.")
        book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
        sheet = _choose(name, book.worksheets, options.sheet, expected)
        rows, part = _rows(sheet), sheet._worksheet_path
        xml = archive.read(part)
    _refuse_uncomputed(name, xml)
    _fill_merged(rows, _merged(xml), expected, options.header is not False)
    reading = {"sheet": sheet.title, "part": part}
    return to_table(name, rows, expected, options.header, "row", f"workbook, sheet {quoted(sheet.title)}", reading)


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    """Edit the XML itself: a workbook saved by openpyxl would lose its charts and its formulas' results."""
    letter = get_column_letter(table.reading["fields"][label] + 1)
    refs = {row: f"{letter}{table.places[row]}".encode() for row in {*donors, *donors.values()}}
    sources = {refs[row]: refs[donor] for row, donor in donors.items()}
    xml, needed = _sheet(raw, table), set(refs.values())
    j, changed = table.reading["fields"][label] + 1, table.places[list(donors)]
    for area in _merged(xml):
        if area.min_col <= j <= area.max_col and ((area.min_row <= changed) & (changed <= area.max_row)).any():
            raise _merged_refusal(table, area, "one of their labels cannot change alone")
    cells = {cell["ref"]: cell for cell in CELL.finditer(xml) if cell["ref"] in needed}
    for ref in sorted(needed):
        if ref not in cells or not cells[ref]["body"] or (ref in sources and FORMULA.search(cells[ref]["body"])):
            raise InputError(
                f"{table.name}, cell {ref.decode()}: the label is not a plain value. Paste the label "
                "column as values, save the workbook, and run the analysis on that."
            )

    def edited(cell: re.Match[bytes]) -> bytes:
        if cell["ref"] not in sources:
            return cell[0]
        donor = cells[sources[cell["ref"]]]
        attributes = TYPE.sub(b"", cell["attributes"]) + b"".join(TYPE.findall(donor["attributes"]))
        return b"<%s%s>%s</%s>" % (cell["tag"], attributes, FORMULA.sub(b"", donor["body"]), cell["tag"])

    return _with_sheet(raw, table, CELL.sub(edited, xml))


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    """Remove rows and move the later ones up, as other programs would read an empty row as one with gaps."""
    xml, dropped = _sheet(raw, table), np.sort(table.places[rows])
    if FORMULA.search(xml):
        raise InputError(
            f"{table.name}, sheet {quoted(table.reading['sheet'])} has formulas, which would point at other cells once "
            "rows move up. Paste the sheet as values, save the workbook, and run the analysis on that."
        )
    for area in _merged(xml):
        if (dropped <= area.max_row).any():
            raise _merged_refusal(table, area, "they would cover other cells once rows move up")

    def moved(row: re.Match[bytes]) -> bytes:
        number = int(row["number"])
        return (
            b"" if number in dropped else PLACE.sub(b"\\g<1>%d" % (number - np.searchsorted(dropped, number)), row[0])
        )

    return _with_sheet(raw, table, ROW.sub(moved, DIMENSION.sub(b"", xml)))


def _sheet(raw: bytes, table: Table) -> bytes:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        return archive.read(table.reading["part"])


def _with_sheet(raw: bytes, table: Table, xml: bytes) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as archive, zipfile.ZipFile(out, "w") as copy:
        for member in archive.infolist():
            copy.writestr(member, xml if member.filename == table.reading["part"] else archive.read(member))
    return out.getvalue()


def _choose(name: str, sheets: list[Any], title: str | None, expected: Collection[str]) -> Any:
    titles = [sheet.title for sheet in sheets]
    if title in titles:
        return sheets[titles.index(title)]
    if len(sheets) == 1:  # --sheet may be meant for the other file
        return sheets[0]
    scores = [best_row(_rows(sheet, TITLE_ROWS), expected)[1] for sheet in sheets]
    if title is not None or scores.count(max(scores)) > 1:
        fault = "several sheets that could hold the table" if title is None else f"no sheet {quoted(title)}"
        check = f" Or check the names {listing(expected)}, by which a sheet is found." if expected and not title else ""
        raise InputError(f"{name} has {fault}. Pass --sheet with one of {listing(titles)}.{check}")
    return sheets[scores.index(max(scores))]


def _rows(sheet: Any, limit: int | None = None) -> list[Row]:
    sheet.reset_dimensions()  # some programs state the sheet's size wrongly
    rows: list[Row] = []
    for i, row in enumerate(islice(sheet.iter_rows(), limit), 1):
        # Only the cells with values count: formatting may reach the sheet's last row or column.
        values = {cell.column: _value(cell) for cell in row if cell.value is not None}
        if values:
            rows.append((i, [values.get(j, "") for j in range(1, max(values) + 1)]))
    return rows


def _merged(xml: bytes) -> list[CellRange]:
    return [CellRange(area.decode()) for area in MERGED.findall(xml)]


def _fill_merged(rows: list[Row], areas: list[CellRange], expected: Collection[str], has_header: bool) -> None:
    """Give each cell of a merged range the value of its first, in those rows that have a value of their own.

    A value spreads sideways only into the named columns below the header, so that a title stays a single cell.
    """
    numbers = [number for number, _ in rows]

    def fill(area: CellRange, columns: Iterable[int]) -> None:
        first, end = bisect_left(numbers, area.min_row), bisect_left(numbers, area.max_row + 1)
        if first == end or numbers[first] != area.min_row or len(rows[first][1]) < area.min_col:
            return
        for j, i in product(columns, range(first, end)):
            cells = cast(list[Any], rows[i][1])
            cells += [""] * (j - len(cells))
            cells[j - 1] = rows[first][1][area.min_col - 1]

    for area in areas:
        fill(area, [area.min_col])
    if not areas or not rows:
        return
    header, names = rows[best_row(rows, expected)[0]]
    named = [j for j, title in enumerate(names, 1) if not is_blank(title)]
    for area in areas:
        if area.min_row > header or not has_header:
            fill(area, (j for j in named if area.min_col < j <= area.max_col))
        elif area.min_row < header <= area.max_row:  # a name that spans a header of several rows counts in the last
            for _, cells in rows[bisect_left(numbers, area.min_row) : numbers.index(header)]:
                cast(list[Any], cells)[area.min_col - 1 : area.min_col] = [""]


def _merged_refusal(table: Table, area: CellRange, fault: str) -> InputError:
    return InputError(
        f"{table.name}, cells {area.coord} are merged, so {fault}. Unmerge the sheet's cells, fill in each, save "
        "the workbook, and run the analysis on that."
    )


def _value(cell: Any) -> Any:
    if isinstance(cell.value, bool):
        return str(cell.value)
    if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format):  # 1, shown as 001
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _refuse_uncomputed(name: str, xml: bytes) -> None:
    """Refuse a formula that no spreadsheet has computed, which would read as a missing cell."""
    for cell in CELL.finditer(xml) if FORMULA.search(xml) else ():
        body = cell["body"] or b""
        if FORMULA.search(body) and not RESULT.search(body) and b't="str"' not in cell["attributes"]:
            raise InputError(
                f"{name}, cell {cell['ref'].decode()}: the formula has no stored result. "
                "Open the workbook in a spreadsheet program and save it."
            )
