"""CSV, TSV and the like: reading them, and replacing single cells or removing rows in their bytes."""

import csv
import io
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from clevercsv import Detector

from flipbound.data.formats.grid import to_table
from flipbound.data.formats.header import Row
from flipbound.data.formats.plaintext import BOM, LINE_BYTES, TEXT_BYTES, USE_A_SAMPLE, decode, unzip, without_lines
from flipbound.data.options import TableOptions
from flipbound.data.table import Table
from flipbound.errors import InputError
from flipbound.utils.memory import ENCODED_BYTES, require_memory

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
SAMPLE = 30_000  # characters that show the dialect; detection is slow on a whole file
CELL_BYTES = 40 + ENCODED_BYTES  # the references to a cell and its share of a string


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    content, reading, how = decode(name, raw, options.encoding)
    sample = content[:SAMPLE].replace("\0", "")  # the detector refuses the padding of fixed-width exports
    dialect = Detector().detect(sample, delimiters=options.separator or list(SEPARATORS))
    separator = options.separator or (dialect and dialect.delimiter) or ","
    if not options.separator and _is_spaced(sample, separator, expected):
        separator = " "
    # Many tab-separated files know no quoting, and their texts may start with a quotation mark.
    quoting = not (separator == "\t" and '"' in sample and dialect and dialect.quotechar != '"')
    lines = content.count("\n") or content.count("\r")
    cells = lines + content.count(separator) - content.count(2 * separator) * 2 * (separator == " ")
    require_memory(TEXT_BYTES * len(content) + LINE_BYTES * lines + CELL_BYTES * cells, f"Reading {name}", USE_A_SAMPLE)
    reading |= {"separator": separator, "quoting": quoting}
    how += f", separated by {(SEPARATORS | {' ': 'spaces'}).get(separator, repr(separator))}"
    rows = list(_records(name, io.StringIO(content, newline=""), reading))
    return to_table(name, rows, expected, options.header, "line", how, reading)


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    """Return the unzipped bytes, with the label of each row in ``donors`` replaced by that of its donor row."""
    codec, separator, quoting = (table.reading[key] for key in ("encoding", "separator", "quoting"))
    data = unzip(table.name, raw)
    content = data.decode(codec)
    start = int(content.startswith(BOM))
    line_starts = list(accumulate(map(len, io.StringIO(content[start:], newline="")), initial=start))
    quoted_field = r'"[^"]*(?:""[^"]*)*"|' if quoting else ""
    field = f"(?:{quoted_field}[^{re.escape(separator)}\\r\\n]*)"
    cell = re.compile(f"(?: *{field}{re.escape(separator)}){{{table.reading['fields'][label]}}} *({field})")

    def locate(row: int) -> re.Match[str]:
        match = cell.match(content, line_starts[table.places[row] - 1])
        assert match is not None
        return match

    # Splicing bytes, not encoding the text again, keeps characters that have two spellings in a code page.
    parts, done, offset = [], 0, 0
    for row in sorted(donors):
        old, new = locate(row), locate(donors[row])[1].rstrip(" ")
        if quoting and old[1].startswith('"') and not new.startswith('"'):
            new = '"' + new.replace('"', '""') + '"'
        begin = offset + len(content[done : old.start(1)].encode(codec))
        parts += [data[offset:begin], new.encode(codec)]
        replaced = old[1] if quoting and new.startswith('"') else old[1].rstrip(" ")
        done, offset = old.start(1) + len(replaced), begin + len(replaced.encode(codec))
    return b"".join([*parts, data[offset:]])


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    """Return the unzipped bytes without these rows, of which one with a quoted line break takes several lines."""
    data, codec = unzip(table.name, raw), table.reading["encoding"]
    lines = list(io.StringIO(data.decode(codec).removeprefix(BOM), newline=""))
    ends = dict(pairwise([*(line for line, _ in _records(table.name, lines, table.reading)), len(lines) + 1]))
    dropped = {line for start in table.places[rows].tolist() for line in range(start, ends[start])}
    return without_lines(data, codec, dropped)


def _is_spaced(sample: str, separator: str, expected: Collection[str]) -> bool:
    """Say whether spaces separate cells: only if they split the header, or if nothing else splits rows."""
    lines = [line.strip() for line in sample.splitlines() if line.strip()]
    wanted = {name.casefold() for name in expected}
    if not lines or wanted & {line.strip('"').casefold() for line in lines}:
        return False
    words = [re.split(" +", re.sub('"[^"]*"', '""', line)) for line in lines]
    if separator not in lines[0] and wanted & set(lines[0].casefold().replace('"', "").split(" ")):
        return 2 * sum(len(row) - len(words[0]) in (0, 1) for row in words) > len(lines)  # whatever commas they hold
    return 2 * sum(len(row) > 1 and separator not in "".join(row) for row in words) > len(lines)


def _records(name: str, lines: Iterable[str], reading: Mapping[str, Any]) -> Iterator[Row]:
    quoting: Any = csv.QUOTE_MINIMAL if reading["quoting"] else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=reading["separator"], quoting=quoting, skipinitialspace=True, strict=True)
    line, limit = 1, csv.field_size_limit(2**31 - 1)
    try:
        for cells in reader:
            if reading["separator"] == " " and cells[-1:] == [""]:  # spaces that end a line start no cell
                cells.pop()
            yield line, tuple(map(sys.intern, cells))  # most cells repeat, and then share one string
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a quoted cell is not closed properly ({error}). Close it just before the "
            "separator, and double any quotation mark inside it."
        ) from None
    finally:
        csv.field_size_limit(limit)
