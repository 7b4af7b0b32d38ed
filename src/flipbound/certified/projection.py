"""Principal components of the rows, and rounding to whole numbers. Neither sees a label."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from flipbound.utils.matrices import Matrix, dense
from flipbound.utils.storage import DENSE_COLUMNS, SMALL_CELLS, mostly_filled, rescaled

SHARED_UNIT = 5  # columns are taken to share a unit if no range is over this many times the median one
WIDE_COMPONENTS = 200  # of a table that is too large to have all of them found
NEGLIGIBLE = 1e-10  # of the greatest variance: less is rounding


@dataclass(frozen=True, eq=False)
class Projection:
    """An affine map of the rows."""

    matrix: np.ndarray
    offset: np.ndarray

    def __call__(self, X: Matrix) -> np.ndarray:
        """A sparse product takes each row alone. BLAS would round a row differently beside other rows."""
        with np.errstate(all="ignore"):
            coordinates = sparse.csr_array(X) @ self.matrix - self.offset
        if not np.isfinite(coordinates).all():
            raise ValueError("X has values too large to be compared with the training rows. Correct them.")
        return coordinates

    def scaled(self, factors: np.ndarray) -> Projection:
        return Projection(self.matrix * factors, self.offset * factors)


def principal_components(X: Matrix, scale: bool, most: int | None = None) -> tuple[Projection, np.ndarray]:
    """The projection on the components that vary, and the rows' coordinates. There is always at least one."""
    (m, d), units = X.shape, _units(X, scale)
    mean = np.asarray(X.mean(axis=0)).ravel()
    rows, count = rescaled(X, mean * mostly_filled(X), units), min(most or d, m, d)
    if d <= min(m, DENSE_COLUMNS):
        analysis = PCA(count, svd_solver="covariance_eigh")
    elif m * d <= SMALL_CELLS:
        analysis, rows = PCA(count, svd_solver="full"), dense(rows)
    else:
        analysis = PCA(min(count, WIDE_COMPONENTS, min(m, d) - 1), svd_solver="arpack", random_state=0)
    with np.errstate(invalid="ignore"):  # rows that are all alike have no shares of variance
        coordinates = analysis.fit_transform(rows)
    rank = max(1, np.sum(analysis.explained_variance_ > NEGLIGIBLE * analysis.explained_variance_[0]))
    matrix = np.ascontiguousarray(analysis.components_[:rank].T / units[:, None])
    return Projection(matrix, mean @ matrix), coordinates[:, :rank]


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
    exponents = np.frexp(np.abs(rows).max(axis=axis, keepdims=True))[1]
    return np.rint(np.ldexp(rows, bits - exponents))
