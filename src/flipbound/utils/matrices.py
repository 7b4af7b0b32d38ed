"""Small operations that treat dense and sparse rows alike."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

Matrix: TypeAlias = np.ndarray | sparse.csr_array

BLOCK_CELLS = 1 << 19  # 4 MB of doubles: enough for BLAS to run at speed, and the allocator reuses it
LARGE_CELLS = 1 << 24  # beyond this, a second copy of the rows is not kept to save time
CG_STEPS = 300


def dense(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def compact(matrix: sparse.csr_array) -> sparse.csr_array:
    """With 32-bit indices where they suffice, as several of scikit-learn's solvers take no others."""
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def unit(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1, without overflow; a row of zeros stays as it is."""
    rows = rows / np.maximum(np.abs(rows).max(axis=-1, keepdims=True), 1e-300)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300)


def signed_rows(X: Matrix, signs: np.ndarray) -> sparse.csr_array:
    """The rows z_i = y_i (x_i, 1)."""
    rows = sparse.hstack([sparse.csr_array(X), sparse.csr_array(np.ones((X.shape[0], 1)))], format="csr")
    rows.data *= np.repeat(signs, np.diff(rows.indptr))
    return rows


def used_columns(X: Matrix) -> np.ndarray:
    """The columns that are not all zero."""
    return np.flatnonzero(X.any(axis=0)) if isinstance(X, np.ndarray) else np.unique(X.indices)


def canonical(X: np.ndarray | sparse.sparray | sparse.spmatrix) -> Matrix:
    """Sparse rows as a copy that stores each nonzero cell once, in order."""
    if isinstance(X, np.ndarray):
        return X
    rows = compact(sparse.csr_array(X, copy=True))
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def blocks(X: Matrix) -> Iterator[slice]:
    """Of the rows, for work whose temporary arrays would otherwise be as large as X."""
    step = max(BLOCK_CELLS // X.shape[1], min(X.shape[1], 4096))  # a Gram matrix is written once for each block
    return (slice(start, start + step) for start in range(0, X.shape[0], step))


def row_squares(X: Matrix) -> np.ndarray:
    """The squares of the rows' lengths."""
    return np.vecdot(X, X) if isinstance(X, np.ndarray) else (X * X).sum(axis=-1)


def column_squares(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Σ weight·cell² down each column."""
    return np.sum([weights[rows] @ (X[rows] * X[rows]) for rows in blocks(X)], axis=0)


def largest_cells(X: Matrix) -> np.ndarray:
    """Of each column, in absolute value."""
    return np.maximum(dense(X.max(axis=0)), -dense(X.min(axis=0))).ravel()


def magnitudes(X: Matrix) -> Matrix | LinearOperator:
    """|X|, cell by cell, to multiply with. That of a large array is made anew for each product."""
    if not isinstance(X, np.ndarray) or X.size <= LARGE_CELLS:
        return abs(X)

    def times(columns: np.ndarray) -> np.ndarray:
        return np.concatenate([abs(X[rows]) @ columns for rows in blocks(X)])

    def transposed_times(columns: np.ndarray) -> np.ndarray:
        return np.sum([abs(X[rows]).T @ columns[rows] for rows in blocks(X)], axis=0)

    return LinearOperator(X.shape, times, transposed_times, times, X.dtype, transposed_times)


def with_ones(X: Matrix) -> Matrix:
    """With a last column of ones. Dense rows that were cut from such an array are not copied again."""
    m, d = X.shape
    if not isinstance(X, np.ndarray):
        return sparse.hstack([X, np.ones((m, 1))], format="csr")
    if isinstance(whole := X.base, np.ndarray) and whole.shape == (m, d + 1) and whole.flags.c_contiguous:
        is_cut = whole[:, :-1].__array_interface__ == X.__array_interface__
        if is_cut and whole.dtype == float and (whole[:, -1] == 1).all():
            return whole
    whole = np.empty((m, d + 1))
    whole[:, :-1], whole[:, -1] = X, 1
    return whole


def conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray],
    precondition: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    accuracy: float | np.ndarray,
) -> np.ndarray:
    """Multiply each row by the inverse of a definite matrix. SciPy's `cg` takes only one row at a time."""
    solution, residual, step = np.zeros_like(rows), rows.copy(), precondition(rows)
    size = np.vecdot(residual, step)
    enough = size * np.square(accuracy)
    for _ in range(CG_STEPS):
        if not (active := size > enough).any():
            break
        image = times(step)
        step_curvature = np.vecdot(step, image)
        active &= step_curvature > 0
        length = np.divide(size, step_curvature, out=np.zeros_like(size), where=active)[:, None]
        solution += length * step
        residual -= length * image
        guess = precondition(residual)
        size, last = np.vecdot(residual, guess) * active, size
        step = guess + (size / np.maximum(last, 1e-300))[:, None] * step
    return solution
