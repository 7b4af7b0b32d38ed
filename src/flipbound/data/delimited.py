"""CSV, TSV and the like: reading them, and replacing single cells in their bytes."""

import codecs
import csv
import gzip
import io
import math
import re
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from charset_normalizer import from_bytes
from clevercsv import Detector

from flipbound.data.errors import InputError
from flipbound.data.grid import Row, to_table
from flipbound.data.memory import require_memory
from flipbound.data.options import TableOptions
from flipbound.data.table import Table

GZIP, BOM = b"\x1f\x8b", "\ufeff"
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# A few accented letters cannot tell code pages apart (España comes out as Espańa), so only one is offered.
CODE_PAGE = "cp1252"
SAMPLE = 30_000  # characters that show the dialect; detection is slow on a whole file
TEXT_BYTES, CELL_BYTES = (
    7,
    40,
)  # the copies of a character; the references to a cell and its share of a string
CHUNK = 1 << 24
SMALLER = "Use a sample of its rows, or a machine with more memory."


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    data = _unzip(name, raw)
    if not data.strip():
        raise InputError(f"{name} is empty. Save the table again, with a header and its rows.")
    codec = _codec(name, data, options.encoding)
    content = data.decode(codec).removeprefix(BOM)
    sample = content[:SAMPLE].replace("\0", "")  # the detector refuses the padding of fixed-width exports
    dialect = Detector().detect(sample, delimiters=options.separator or list(SEPARATORS))
    separator = options.separator or (dialect and dialect.delimiter) or ","
    # Many tab-separated files know no quoting, and their texts may start with a quotation mark.
    quoting = not (separator == "\t" and '"' in sample and dialect and dialect.quotechar != '"')
    require_memory(TEXT_BYTES * len(data) + CELL_BYTES * content.count(separator), f"Reading {name}", SMALLER)
    reading = {"encoding": codec, "separator": separator, "quoting": quoting}
    reading["assumed"] = codec == CODE_PAGE and not options.encoding
    how = (
        f"{'gzipped ' if raw.startswith(GZIP) else ''}text in {codec.replace('_', '-').upper()}"
        f"{' (assumed; --encoding names another)' if reading['assumed'] else ''}, "
        f"separated by {SEPARATORS.get(separator, repr(separator))}"
    )
    rows = list(_records(name, io.StringIO(content, newline=""), reading))
    return to_table(name, rows, expected, "line", how, reading)


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    """The unzipped bytes, with the label of each row in ``donors`` replaced by that of its donor row."""
    codec, separator, quoting = (table.reading[key] for key in ("encoding", "separator", "quoting"))
    data = _unzip(table.name, raw)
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
        replaced = old[1].rstrip(" ")
        done, offset = old.start(1) + len(replaced), begin + len(replaced.encode(codec))
    return b"".join([*parts, data[offset:]])


def _unzip(name: str, raw: bytes) -> bytes:
    if not raw.startswith(GZIP):
        return raw
    chunks = []
    try:
        with gzip.open(io.BytesIO(raw)) as stream:
            while chunk := stream.read(CHUNK):
                chunks.append(chunk)
                require_memory(TEXT_BYTES * stream.tell(), f"Reading even the start of {name}", SMALLER)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}). Copy or compress it again.") from None
    return b"".join(chunks)


def _codec(name: str, data: bytes, code_page: str | None) -> str:
    """A codec that keeps any byte-order mark in the text, so that characters map back to bytes."""
    offered = [code_page] if code_page and code_page.startswith("utf") else ["utf_8", "utf_16", code_page or CODE_PAGE]
    # Unicode wins if it decodes, as the library's own ranking takes some valid UTF-8 for Windows text.
    matches = from_bytes(data, cp_isolation=offered, threshold=math.inf, preemptive_behaviour=False)
    best = min(matches, key=lambda match: not match.encoding.startswith("utf"), default=None)
    if best is None:
        raise InputError(
            f"{name} is not text in {' or '.join(offered)}. Name its encoding with --encoding, "
            "or save it as CSV in UTF-8, XLSX or Parquet."
        )
    if best.encoding == "utf_16":
        return "utf_16_be" if data.startswith(codecs.BOM_UTF16_BE) else "utf_16_le"
    return best.encoding


def _records(name: str, lines: Iterable[str], reading: Mapping[str, Any]) -> Iterator[Row]:
    quoting: Any = csv.QUOTE_MINIMAL if reading["quoting"] else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=reading["separator"], quoting=quoting, skipinitialspace=True, strict=True)
    line, limit = 1, csv.field_size_limit(2**31 - 1)
    try:
        for cells in reader:
            yield line, tuple(map(sys.intern, cells))  # most cells repeat, and then share one string
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a quoted cell is not closed properly ({error}). Close it just before the "
            "separator, and double any quotation mark inside it."
        ) from None
    finally:
        csv.field_size_limit(limit)
