"""svmlight and LIBSVM files: reading them, and relabelling or removing their lines."""

import codecs
import io
import re
from collections.abc import Collection, Mapping

import numpy as np
from scipy import sparse

from flipbound.data.formats.plaintext import USE_A_SAMPLE, memory_for, unzip
from flipbound.data.options import TableOptions
from flipbound.data.table import FEATURES, LABEL, Table
from flipbound.errors import InputError, counted
from flipbound.utils.memory import require_memory

FIRST_FIELD = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*([^\s#\xef]+)", re.M)


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    from sklearn.datasets import load_svmlight_file  # takes a second, so only when needed

    data = unzip(name, raw).removeprefix(codecs.BOM_UTF8)
    require_memory(memory_for(data), f"Reading {name}", USE_A_SAMPLE)
    try:
        X, y = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{name} cannot be read as svmlight ({error}). Give each line one label, and then index:value "
            "pairs with rising indices."
        ) from None
    places = np.array([i for i, line in enumerate(data.split(b"\n"), 1) if line.partition(b"#")[0].strip()])
    note = f"{name}: svmlight; {counted(len(y), 'row')}."
    indices = range(int(X.indices.min(initial=1)), X.shape[1])  # from 0 if the file has that index, or else from 1
    return Table(name, {FEATURES: sparse.csr_array(X), LABEL: y}, places, "line", (note,), {"indices": indices})


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    data = unzip(table.name, raw)
    fields, changed = list(FIRST_FIELD.finditer(data)), bytearray(data)
    for row in sorted(donors, reverse=True):
        changed[fields[row].start(1) : fields[row].end(1)] = fields[donors[row]][1]
    return bytes(changed)


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    dropped, lines = set(table.places[rows].tolist()), io.BytesIO(unzip(table.name, raw))
    return b"".join(line for number, line in enumerate(lines, 1) if number not in dropped)
