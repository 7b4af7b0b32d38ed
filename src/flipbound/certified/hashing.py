"""A digest of each row's own features, which no other row can change.

One inserted row can turn a column of integers into floats or objects, so a digest must not depend on types. A row of
numbers is hashed as its nonzero doubles, however it is stored.
"""

import hashlib
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.errors import InputError
from flipbound.utils.matrices import canonical


def digests(X: Any) -> np.ndarray:
    """An unsigned 128-bit number for each row, as a Python integer."""
    hashed = (hashlib.blake2b(content, digest_size=16).digest() for content in _contents(X))
    return np.array([int.from_bytes(digest) for digest in hashed], object)


def _contents(X: Any) -> Iterator[bytes]:
    if sparse.issparse(X):
        rows = sparse.csr_array(canonical(X.astype(np.float64)))
        for start, end in zip(rows.indptr[:-1], rows.indptr[1:], strict=True):
            yield _numbers(rows.indices[start:end], rows.data[start:end])
        return
    cells = np.asarray(X, object if isinstance(X, list) else None)
    for row in cells.reshape(len(cells), -1):
        texts = {} if row.dtype.kind in "biuf" else {j: _text(cell) for j, cell in enumerate(row) if _is_text(cell)}
        if row.dtype.kind not in "biuf":
            row = [0 if j in texts else np.nan if pd.isna(cell) else cell for j, cell in enumerate(row)]
        values = np.asarray(row, np.float64)
        yield _numbers(np.flatnonzero(values), values[values != 0]) + (ascii(texts).encode() if texts else b"")


def _numbers(columns: np.ndarray, values: np.ndarray) -> bytes:
    values = np.where(np.isnan(values), np.nan, values)  # a NaN has many bit patterns
    return np.append(len(columns), columns).astype("<i8").tobytes() + values.astype("<f8").tobytes()


def _is_text(cell: Any) -> bool:
    return not (isinstance(cell, Number | np.bool_) or pd.isna(cell) is True)


def _text(cell: Any) -> str:
    if isinstance(cell, Mapping):
        return str(sorted((str(key), _text(value)) for key, value in cell.items()))
    if isinstance(cell, np.ndarray):
        return str(cell.tolist())
    if type(cell).__repr__ is object.__repr__ and type(cell).__str__ is object.__str__:
        raise InputError(f"X holds a {type(cell).__name__}, which has no text to hash. Give numbers, texts or dates.")
    return str(cell)
