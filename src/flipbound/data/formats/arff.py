"""Weka's ARFF files: reading them, and relabelling or removing their lines."""

import io
import re
from collections.abc import Collection, Mapping

import arff
import numpy as np
import pandas as pd

from flipbound.data.cells import Column, text
from flipbound.data.formats.plaintext import USE_A_SAMPLE, decode, unzip, without_lines
from flipbound.data.options import TableOptions
from flipbound.data.table import Table, named
from flipbound.errors import InputError, counted
from flipbound.utils.memory import ENCODED_BYTES, require_memory

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
ATTRIBUTE = re.compile(rf"\s*@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*?)\s*", re.I)
FIELD = re.compile(rf"(?:^|,)\s*((?:{QUOTED}|[^,\s]|\s+(?=[^,\s]))*)")
CELL_BYTES = 70 + ENCODED_BYTES  # a cell's own string, and the references to it


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    content, reading, how = decode(name, raw, options.encoding)
    lines = [line.strip() for line in io.StringIO(content, newline="")]
    start = next((i for i, line in enumerate(lines) if line.lower().startswith("@data")), len(lines))
    places = [i for i, line in enumerate(lines, 1) if i > start + 1 and line and not line.startswith("%")]
    if not places:
        raise InputError(f"{name} has no rows below a line @data. Save the table again with its rows.")
    require_memory(CELL_BYTES * len(places) * start, f"Reading {name}", USE_A_SAMPLE)
    orders = set()
    for i, line in enumerate(lines[:start]):
        if attribute := ATTRIBUTE.fullmatch(line):
            title, kind = attribute.groups()
            if kind.lower().startswith("date"):
                orders.add("".join(dict.fromkeys(re.findall("[dMy]", kind[4:]))).lower() or "ymd")
            # The loader knows no dates and cuts the fraction off an INTEGER, so it hands these over as text.
            known = re.match("numeric|real|integer|date", kind, re.I)
            lines[i] = f"@attribute {title} {'string' if known else kind}"
        elif line.lower().startswith("@relation"):
            lines[i] = "@relation table"
    try:
        loaded = arff.load(iter(lines))
    except arff.ArffException as error:
        raise InputError(f"{name} cannot be read as ARFF: {error} Correct that line.") from None
    titles, kinds = zip(*loaded["attributes"], strict=True)
    cells = np.array(loaded["data"], object).T
    columns: list[Column] = [
        pd.Categorical(column, kind) if isinstance(kind, list) else column
        for column, kind in zip(cells, kinds, strict=True)
    ]
    reading |= {"date_order": orders.pop()} if len(orders) == 1 else {}
    note = f"{name}: ARFF, {how}; {counted(len(places), 'row')}."
    return Table(name, named(name, list(map(text, titles)), columns), np.array(places), "line", (note,), reading)


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    codec, j = table.reading["encoding"], list(table.columns).index(label)
    lines = list(io.StringIO(unzip(table.name, raw).decode(codec), newline=""))
    for row, donor in donors.items():
        i, new = table.places[row] - 1, arff.encode_string(table.columns[label][donor])
        if lines[i].lstrip().startswith("{"):  # a sparse row lists "index value", and may leave the label out
            before, entries, after = re.split(r"(?<=\{)(.*)(?=\})", lines[i], maxsplit=1)
            fields = {int(field.split()[0]): field for field in FIELD.findall(entries) if field} | {j: f"{j} {new}"}
            lines[i] = before + ",".join(fields[k] for k in sorted(fields)) + after
        else:
            old = list(FIELD.finditer(lines[i]))[j]
            lines[i] = lines[i][: old.start(1)] + new + lines[i][old.end(1) :]
    return "".join(lines).encode(codec)


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    return without_lines(unzip(table.name, raw), table.reading["encoding"], set(table.places[rows].tolist()))
