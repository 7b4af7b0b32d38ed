"""Sparse matrices to features, never through a dense copy."""

from typing import Any

import numpy as np
from scipy import sparse

from flipbound.data.encoding.features import SMALLER, SPARSE_BYTES, Features, compact, fill_note
from flipbound.data.encoding.floats import checked, lower_median, widen
from flipbound.errors import InputError, counted
from flipbound.utils.memory import NAME_BYTES, require_memory


def encode_sparse(X: Any, targets: Any, first: int = 0) -> Features:
    """Both are two-dimensional and equally wide; ``targets`` may be a dense numeric array. Names start at x<first>."""
    m, d = X.shape
    require_memory(
        SPARSE_BYTES * (X.size + targets.size) + NAME_BYTES * d, f"A sparse matrix of {m:,} x {d:,}", SMALLER
    )
    (X, values), (targets, target_values) = _canonical(X, "X", first), _canonical(targets, "targets", first)
    X.data, targets.data = widen(values, target_values, (X.indices, targets.indices))
    gaps = np.isnan(X.data), np.isnan(targets.data)
    gappy = np.union1d(X.indices[gaps[0]], targets.indices[gaps[1]])
    fills = np.zeros(d)
    by_column = X[:, gappy].tocsc()
    for k, j in enumerate(gappy.tolist()):
        stored = by_column.data[by_column.indptr[k] : by_column.indptr[k + 1]]
        fills[j] = lower_median(np.concatenate([stored, np.zeros(m - len(stored))]))
        if np.isnan(fills[j]):
            raise InputError(f"X, column 'x{first + j}': every cell is NaN. Fill it in, or drop the column.")
    for matrix, gap in zip((X, targets), gaps, strict=True):
        matrix.data[gap] = fills[matrix.indices[gap]]
        matrix.eliminate_zeros()
    encoding: dict[str, Any] = {f"x{first + j}": {"kind": "numeric"} for j in range(d)}
    for j in gappy.tolist():
        encoding[f"x{first + j}"]["fill"] = float(fills[j])
    filled = fill_note((int(gaps[0].sum()), int(gaps[1].sum())), "the training column's lower median")
    return Features(X, targets, tuple(encoding), encoding, (f"{counted(d, 'numeric column')}, sparse.", *filled))


def _canonical(given: Any, name: str, first: int) -> tuple[sparse.csr_array, np.ndarray]:
    """A copy with sorted indices and no repeats, and its values as floats."""
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} has dtype {given.dtype}. With a sparse X, every cell must be a real number.")
    if given.dtype == np.float16:  # scipy.sparse cannot compute in it
        given = given.astype(np.float32)
    matrix = compact(sparse.csr_array(given, copy=True))
    matrix.sum_duplicates()

    def place(k: int) -> str:
        row = np.searchsorted(matrix.indptr, k, side="right") - 1
        return f"{name}, row {row}, column 'x{first + matrix.indices[k]}'"

    return matrix, checked(matrix.data, place)
