"""Small operations that treat dense and sparse rows alike."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array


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
