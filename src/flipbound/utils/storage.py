"""Dense or sparse, as the cells decide: so how rows were handed over can change no answer."""

import numpy as np
from scipy import sparse

from flipbound.data.encoding.features import DENSE_CELLS as SMALL_CELLS
from flipbound.data.encoding.features import DENSE_SHARE, compact
from flipbound.utils.matrices import Matrix, dense

DENSE_COLUMNS = 1500  # whitening sparse rows fills them in, and takes cubic time in the columns
DENSE_CELLS = 1 << 27  # half a gigabyte of float32
THIN_SHARE = 0.05  # of nonzero cells: under this a large table is quicker sparse, even if it is narrow


def may_be_dense(m: int, d: int) -> bool:
    return d <= DENSE_COLUMNS and m * d <= DENSE_CELLS


def is_dense(X: Matrix) -> bool:
    """Whether `by_content` makes these rows dense."""
    m, d = X.shape
    filled = np.count_nonzero(X if isinstance(X, np.ndarray) else X.data)
    if may_be_dense(m, d):
        return bool(m * d <= SMALL_CELLS or filled >= THIN_SHARE * m * d)
    return bool(filled >= DENSE_SHARE * m * d)


def by_content(X: Matrix) -> Matrix:
    if is_dense(X):
        return dense(X)
    return compact(sparse.csr_array(X)) if isinstance(X, np.ndarray) else X


def mostly_filled(X: Matrix) -> np.ndarray:
    """For each column, whether it can be centred: of sparse rows, those where that at most doubles the cells."""
    if isinstance(X, np.ndarray):
        return np.ones(X.shape[1], bool)
    return 2 * np.bincount(X.indices[X.data != 0], minlength=X.shape[1]) >= X.shape[0]


def rescaled(X: Matrix, centre: np.ndarray, unit: np.ndarray | float = 1.0) -> Matrix:
    """``(X - centre) / unit``, stored as X is. Sparse rows fill in only where the centre is not 0."""
    if isinstance(X, np.ndarray):
        return (X - centre) / unit
    rows = sparse.csr_array(X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None]))
    rows.sort_indices()
    rows.data /= np.broadcast_to(unit, centre.shape)[rows.indices]
    return compact(rows)
