"""Tables whose features are one sparse matrix, from svmlight or from memory, encoded without a dense copy."""

import numpy as np
from scipy import sparse

from flipbound.data.dataset import Encoding
from flipbound.data.encoding.floats import checked, lower_median, widen
from flipbound.data.table import FEATURES, Table
from flipbound.errors import InputError
from flipbound.utils.matrices import Matrix, compact
from flipbound.utils.memory import NAME_BYTES, require_memory
from flipbound.utils.storage import SMALLER, SPARSE_BYTES


def fit_sparse(train: Table, targets: Table) -> tuple[sparse.csr_array, sparse.csr_array, Encoding]:
    """Return both as floats, with their gaps, and an encoding with a fill value for each column that has one."""
    X, T, indices = lined_up(train, targets)
    m, d = X.shape
    require_memory(SPARSE_BYTES * (X.size + T.size) + NAME_BYTES * d, f"A sparse matrix of {m:,} x {d:,}", SMALLER)
    X, T = _canonical(X, "X", indices), _canonical(T, "targets", indices)
    X.data, T.data = widen([X.data, T.data], [X.indices, T.indices])
    encoding: Encoding = {f"x{j}": {"kind": "numeric"} for j in indices}
    gappy = np.union1d(X.indices[np.isnan(X.data)], T.indices[np.isnan(T.data)])
    by_column = X[:, gappy].tocsc()
    for k, j in enumerate(gappy.tolist()):
        stored = by_column.data[by_column.indptr[k] : by_column.indptr[k + 1]]
        encoding[f"x{indices[j]}"]["fill"] = fill = lower_median(np.concatenate([stored, np.zeros(m - len(stored))]))
        if np.isnan(fill):
            raise InputError(f"X, column 'x{indices[j]}': every cell is NaN. Fill it in, or drop the column.")
    return X, T, encoding


def new_sparse_rows(table: Table, encoding: Encoding) -> sparse.csr_array:
    first = int(next(iter(encoding)).removeprefix("x"))
    trained = range(first, first + len(encoding))
    _common_indices(trained, table)
    X = _features(table, trained)
    fill_gaps(X, encoding)
    return X


def fill_gaps(X: sparse.csr_array, encoding: Encoding) -> int:
    """Fill the gaps in place, and return how many there were."""
    gaps, columns = np.isnan(X.data), list(encoding.values())
    X.data[gaps] = [columns[j].get("fill", 0) for j in X.indices[gaps].tolist()]
    X.eliminate_zeros()
    return int(gaps.sum())


def lined_up(train: Table, targets: Table) -> tuple[Matrix, Matrix, range]:
    """Return the two matrices with the same columns, and the indices that name these."""
    if not train.reading:
        return train.columns[FEATURES], targets.columns[FEATURES], range(train.columns[FEATURES].shape[1])
    indices = _common_indices(train.reading["indices"], targets)
    require_memory(NAME_BYTES * len(indices), f"Naming the {len(indices):,} features of {train.name}", "Use fewer.")
    return _features(train, indices), _features(targets, indices), indices


def _common_indices(trained: range, targets: Table) -> range:
    own = targets.reading["indices"]
    if own.start != trained.start and len(own) == len(trained):
        raise InputError(
            f"{targets.name} has the indices {own.start} to {own[-1]}, and the training file {trained.start} to "
            f"{trained[-1]}. Save both with the same first index or, if they do have the same, write out a zero "
            "at index 0 in one row of each."
        )
    return range(min(own.start, trained.start), max(own.stop, trained.stop))


def _features(table: Table, indices: range) -> sparse.csr_array:
    """Return a table's matrix with these indices. A file need not mention one whose values are all zero."""
    X: sparse.csr_array = table.columns[FEATURES]
    wide = sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], max(X.shape[1], indices.stop)))
    return wide[:, indices.start : indices.stop]


def _canonical(given: Matrix, name: str, indices: range) -> sparse.csr_array:
    """Copy a matrix as floats, with sorted indices and no repeats."""
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} has dtype {given.dtype}. With a sparse X, every cell must be a real number.")
    if given.dtype == np.float16:  # scipy.sparse cannot compute in it
        given = given.astype(np.float32)
    matrix = compact(sparse.csr_array(given, copy=True))
    matrix.sum_duplicates()

    def place(k: int) -> str:
        row = np.searchsorted(matrix.indptr, k, side="right") - 1
        return f"{name}, row {row}, column 'x{indices[matrix.indices[k]]}'"

    matrix.data = checked(matrix.data, place)
    return matrix
