"""Dense or sparse, as the cells decide: so how rows were handed over can change no answer."""

import numpy as np
from scipy import sparse

from flipbound.utils.matrices import Matrix, compact, dense

SMALL_CELLS = 10_000_000  # 80 MB: up to here dense products win, however many zeros there are
DENSE_SHARE = 0.25  # with more nonzeros than this, sparse storage saves too little to pay for slower products
DENSE_COLUMNS = 1500  # whitening sparse rows fills them in, and takes cubic time in the columns
DENSE_CELLS = 1 << 27  # half a gigabyte of float32
THIN_SHARE = 0.05  # of nonzero cells: under this a large table is quicker sparse, even if it is narrow
DENSE_BYTES, SPARSE_BYTES = 8, 40  # a cell; a stored value, with its index and the copies made in joining
SMALLER = "Use fewer rows or columns, or a machine with more memory."


def is_worth_dense(cells: int, share: float, least_share: float = DENSE_SHARE) -> bool:
    """Whether a table is small, or has a large enough share of its cells filled."""
    return bool(cells <= SMALL_CELLS or share >= least_share)


def may_be_dense(m: int, d: int) -> bool:
    return d <= DENSE_COLUMNS and m * d <= DENSE_CELLS


def is_dense(X: Matrix) -> bool:
    """Whether `by_content` makes these rows dense."""
    m, d = X.shape
    share = np.count_nonzero(X if isinstance(X, np.ndarray) else X.data) / (m * d) if m * d else 1.0
    return is_worth_dense(m * d, share, THIN_SHARE) if may_be_dense(m, d) else bool(share >= DENSE_SHARE)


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
