"""Principal components of the rows, and rounding to whole numbers. Neither sees a label."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from flipbound.utils.matrices import Matrix, compact, dense, used_columns
from flipbound.utils.memory import require_memory
from flipbound.utils.storage import DENSE_COLUMNS, SMALL_CELLS, mostly_filled, rescaled

SHARED_UNIT = 5  # columns are taken to share a unit if no range is over this many times the median one
WIDE_COMPONENTS = 200  # of a table that is too large to have all of them found
NEGLIGIBLE = 1e-10  # of the greatest variance: less is rounding
GRAM_ROWS = 3000  # up to here the products of all pairs of rows are decomposed as a dense matrix
SEEDED = {"rng": 0} if "rng" in inspect.signature(eigsh).parameters else {}  # since SciPy 1.17, for its restarts


@dataclass(frozen=True, eq=False)
class Projection:
    """An affine map of the rows."""

    matrix: np.ndarray
    offset: np.ndarray
    columns: np.ndarray | None = None  # those that the matrix has a row for, if not all

    def __call__(self, X: Matrix) -> np.ndarray:
        """A sparse product takes each row alone. BLAS would round a row differently beside other rows."""
        with np.errstate(all="ignore"):
            coordinates = _narrowed(sparse.csr_array(X), self.columns) @ self.matrix - self.offset
        if not np.isfinite(coordinates).all():
            raise ValueError("X has values too large to be compared with the training rows. Correct them.")
        return coordinates

    def scaled(self, factors: np.ndarray) -> Projection:
        return replace(self, matrix=self.matrix * factors, offset=self.offset * factors)


def principal_components(X: Matrix, scale: bool, most: int | None = None) -> tuple[Projection, np.ndarray]:
    """The projection on the components that vary, and the rows' coordinates. There is always at least one."""
    columns = None
    # Hashed features leave most columns empty. The first is always kept, so that there is one.
    if sparse.issparse(X) and len(used := np.union1d(used_columns(X), [0])) < X.shape[1]:
        X, columns = _narrowed(X, used), used
    (m, d), units = X.shape, _units(X, scale)
    mean = np.asarray(X.mean(axis=0)).ravel()
    rows, count = rescaled(X, mean * mostly_filled(X), units), min(most or d, m, d)
    if d <= min(m, DENSE_COLUMNS):
        axes, variances, coordinates = _analysed(rows, PCA(count, svd_solver="covariance_eigh"))
    elif m * d <= SMALL_CELLS:
        axes, variances, coordinates = _analysed(dense(rows), PCA(count, svd_solver="full"))
    else:
        count = min(count, WIDE_COMPONENTS, min(m, d) - 1)
        cure = "Use fewer columns, for example by dropping rare words or hashing them into fewer."
        require_memory(3 * 8 * count * (m + d), f"Projecting {m:,} rows of {d:,} filled columns", cure)
        if m < d and sparse.issparse(rows):
            axes, variances, coordinates = _from_gram(rows, count)
        else:
            axes, variances, coordinates = _analysed(rows, PCA(count, svd_solver="arpack", random_state=0))
    rank = max(1, np.sum(variances > NEGLIGIBLE * variances[0]))
    matrix = np.ascontiguousarray(axes[:, :rank] / units[:, None])
    return Projection(matrix, mean @ matrix, columns), coordinates[:, :rank]


def _analysed(rows: Matrix, analysis: PCA) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A column for each axis, the variances along them, and the rows' coordinates."""
    with np.errstate(invalid="ignore"):  # rows that are all alike have no shares of variance
        coordinates = analysis.fit_transform(rows)
    return analysis.components_.T, analysis.explained_variance_, coordinates


def _from_gram(rows: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `_analysed`, from the centred rows' products with each other. PCA's time would grow with the columns."""
    m, by_column = rows.shape[0], rows.T.tocsr()

    def centred(vectors: np.ndarray) -> np.ndarray:
        return vectors - vectors.mean(axis=0)

    if m <= GRAM_ROWS:
        squares, vectors = linalg.eigh(centred(centred(dense(rows @ by_column)).T), driver="evd")
    else:
        gram = LinearOperator((m, m), lambda vector: centred(rows @ (by_column @ centred(vector))), dtype=float)
        squares, vectors = eigsh(gram, count, v0=np.random.default_rng(0).standard_normal(m), tol=1e-6, **SEEDED)
    squares, vectors = squares[: -count - 1 : -1].clip(0), centred(vectors[:, : -count - 1 : -1])
    lengths = np.sqrt(squares)
    return by_column @ (vectors / np.where(lengths > 0, lengths, np.inf)), squares / (m - 1), vectors * lengths


def _narrowed(X: sparse.csr_array, columns: np.ndarray | None) -> sparse.csr_array:
    """``X[:, columns]`` for sorted columns, at a cost that does not grow with the width of X."""
    if columns is None:
        return X
    places = np.searchsorted(columns, X.indices).clip(max=len(columns) - 1)
    kept = columns[places] == X.indices
    starts = np.append(0, kept.cumsum())[X.indptr]
    return compact(sparse.csr_array((X.data[kept], places[kept], starts), (X.shape[0], len(columns))))


def _units(X: Matrix, scale: bool) -> np.ndarray:
    """Standard deviations, but 1 for indicators, whose rare levels would otherwise weigh as much as any column.

    Pixels, word counts and embeddings keep their common unit, for the same reason. A constant column is left out.
    """
    lowest, highest = (dense(end).ravel() for end in (X.min(axis=0), X.max(axis=0)))
    ranges = np.where(highest > lowest, highest - lowest, np.inf)
    varying = ranges[ranges < np.inf]
    if not len(varying) or not scale or varying.max() <= SHARED_UNIT * np.median(varying):
        return np.where(ranges < np.inf, varying.max(initial=0), np.inf)
    shares = rescaled(X, lowest * mostly_filled(X), ranges)
    is_indicator = (abs(shares) == 1).sum(axis=0) == (shares != 0).sum(axis=0)
    return ranges * np.where(is_indicator, 1, StandardScaler(with_mean=False).fit(shares).scale_)


def whole(rows: np.ndarray, bits: int, axis: int | None = 1) -> np.ndarray:
    """Times a power of two, one for each row or else one for all, and rounded: no entry is then over 2 ** bits."""
    largest = np.maximum(rows.max(axis=axis, keepdims=True), -rows.min(axis=axis, keepdims=True))
    scaled = np.ldexp(rows, bits - np.frexp(largest)[1])
    return np.rint(scaled, out=scaled)


def sample(n_rows: int, most: int) -> np.ndarray:
    """Draw rows in a random order. A saved model draws again, and NumPy promises never to change this generator."""
    return np.random.RandomState(0).permutation(n_rows)[:most]
