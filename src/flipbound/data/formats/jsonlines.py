"""JSON lines, with a record for each row: reading them, and relabelling or removing their lines."""

import io
import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from flipbound.data.cells import text
from flipbound.data.formats.plaintext import BOM, decode, unzip, without_lines
from flipbound.data.options import TableOptions
from flipbound.data.table import Table, frame_columns
from flipbound.errors import InputError, counted


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    content, reading, how = decode(name, raw, options.encoding)
    # pandas.read_json names no line in its errors, and rounds long integers in a column that has a gap.
    records = {i: _record(name, i, line) for i, line in enumerate(io.StringIO(content, newline=""), 1) if line.strip()}
    columns = frame_columns(name, pd.DataFrame(list(records.values()), dtype=object))
    note = f"{name}: JSON lines, {how}; {counted(len(records), 'row')}."
    return Table(name, columns, np.array(list(records)), "line", (note,), reading)


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    codec = table.reading["encoding"]
    lines = list(io.StringIO(unzip(table.name, raw).decode(codec), newline=""))
    for row, donor in donors.items():
        line = lines[table.places[row] - 1]
        old = line.removeprefix(BOM).strip()
        record = {k: table.columns[label][donor] if text(k) == label else v for k, v in json.loads(old).items()}
        lines[table.places[row] - 1] = line.replace(old, json.dumps(record))
    return "".join(lines).encode(codec)


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    return without_lines(unzip(table.name, raw), table.reading["encoding"], set(table.places[rows].tolist()))


def _record(name: str, number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except ValueError:
        record = None
    # A whole table on one line is a list, or has a list or an object for each of its parts.
    if not isinstance(record, dict) or all(isinstance(value, dict | list) for value in record.values()):
        raise InputError(
            f'{name}, line {number} is not one JSON record, such as {{"age": 30, "outcome": "repaid"}}. Write a '
            "record on each line, as pandas does with to_json(orient='records', lines=True)."
        )
    return record
