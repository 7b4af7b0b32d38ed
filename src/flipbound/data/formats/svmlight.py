"""svmlight and LIBSVM files: reading them, lining two of them up, and replacing labels in their lines."""

import codecs
import io
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from flipbound.data.formats.plaintext import SMALLER, memory_for, unzip
from flipbound.data.options import TableOptions
from flipbound.data.table import LABEL, Table
from flipbound.errors import InputError, counted
from flipbound.utils.memory import NAME_BYTES, require_memory

FEATURES = "(features)"  # one entry of a Table holds them all, as a sparse matrix with the file's own indices
FIRST_FIELD = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*([^\s#\xef]+)", re.M)


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    from sklearn.datasets import load_svmlight_file  # takes a second, so only when needed

    data = unzip(name, raw).removeprefix(codecs.BOM_UTF8)
    require_memory(memory_for(data), f"Reading {name}", SMALLER)
    try:
        X, y = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{name} cannot be read as svmlight ({error}). Give each line one label, and then index:value "
            "pairs with rising indices."
        ) from None
    places = np.array([i for i, line in enumerate(data.split(b"\n"), 1) if line.partition(b"#")[0].strip()])
    note = f"{name}: svmlight; {counted(len(y), 'row')}."
    return Table(name, {FEATURES: sparse.csr_array(X), LABEL: y}, places, "line", (note,))


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    data = unzip(table.name, raw)
    fields, changed = list(FIRST_FIELD.finditer(data)), bytearray(data)
    for row in sorted(donors, reverse=True):
        changed[fields[row].start(1) : fields[row].end(1)] = fields[donors[row]][1]
    return bytes(changed)


def is_svmlight(table: Table) -> bool:
    return table.reading.get("format") == "svmlight"


def indices_of(table: Table) -> range:
    """Of the whole file: from 0 if it has that index, and otherwise from 1."""
    X: Any = (table.origin or table).columns[FEATURES]
    return range(int(X.indices.min(initial=1)), X.shape[1])


def features_of(table: Table, indices: range) -> sparse.csr_array:
    """A file need not mention an index whose values are all zero."""
    X: Any = table.columns[FEATURES]
    wide = sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], max(X.shape[1], indices.stop)))
    return wide[:, indices.start : indices.stop]


def common_indices(trained: range, targets: Table) -> range:
    own = indices_of(targets)
    if own.start != trained.start and len(own) == len(trained):
        raise InputError(
            f"{targets.name} has the indices {own.start} to {own[-1]}, and the training file {trained.start} to "
            f"{trained[-1]}. Save both with the same first index or, if they do have the same, write out a zero "
            "at index 0 in one row of each."
        )
    return range(min(own.start, trained.start), max(own.stop, trained.stop))


def lined_up(train: Table, targets: Table) -> tuple[sparse.csr_array, sparse.csr_array, range]:
    indices = common_indices(indices_of(train), targets)
    require_memory(NAME_BYTES * len(indices), f"Naming the {len(indices):,} features of {train.name}", "Use fewer.")
    return features_of(train, indices), features_of(targets, indices), indices
