"""Coordinates in which the rows z_i = y_i (x_i, 1) are unit vectors spread evenly over all directions.

Robustness is the same in any such coordinates. Evidence is always mapped back before it is checked.

See docs/reference/methods.md, "`bounds`: upper bounds".
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from flipbound.utils.matrices import Matrix, dense, signed_rows, unit
from flipbound.utils.scaling import centres_and_spreads, unscaled
from flipbound.utils.storage import rescaled

ROWS_AT_ONCE = 4096
RANK_TOLERANCE = 1e-12  # singular values below this share of the largest are rounding noise
ROUNDS = 3  # of whitening and rescaling; Tyler's iteration need not converge, and gains little after this
SAMPLE = 2048  # rows that set each column's centre and spread


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """A linear map from rows with d features to ``rank`` whitened coordinates."""

    centre: np.ndarray  # (d,)
    spread: np.ndarray  # (d,)
    span: np.ndarray  # (d + 1, rank): orthonormal basis of the standardised rows
    whitener: np.ndarray  # (d + 1, rank)

    def embed(self, X: Matrix, signs: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Unit rows of shape (n, rank)."""
        rows: np.ndarray = np.empty((X.shape[0], self.span.shape[1]), dtype)
        for piece in _pieces(X):
            rows[piece] = unit(_standardise(X[piece], signs[piece], self.centre, self.spread) @ self.whitener)
        return rows

    def hyperplane(self, direction: np.ndarray) -> np.ndarray:
        """Coefficients and intercept in the units of X."""
        return unscaled(self.whitener @ direction, self.centre, self.spread)

    def direction(self, hyperplane: np.ndarray) -> np.ndarray:
        """The unit direction that puts the rows on the same sides as the hyperplane does."""
        standard = np.append(hyperplane[:-1] * self.spread, hyperplane[-1] + hyperplane[:-1] @ self.centre)
        return unit(np.linalg.solve(self.span.T @ self.whitener, self.span.T @ standard))

    def escape(self, hyperplane: np.ndarray, x: np.ndarray, sign: int) -> np.ndarray | None:
        """For a point outside the rows' span: the hyperplane, tilted to give it ``sign`` with no row moved."""
        z = _standardise(x[None], np.array([sign]), self.centre, self.spread)[0]
        outside = z - self.span @ (self.span.T @ z)
        outside -= self.span @ (self.span.T @ outside)  # a second pass removes the first one's rounding
        if np.linalg.norm(outside) < 100 * RANK_TOLERANCE:
            return None
        tilt, point = unscaled(outside, self.centre, self.spread), np.append(x, 1.0)
        return hyperplane + tilt * (np.abs(point) @ np.abs(hyperplane) + abs(point @ hyperplane)) / abs(point @ tilt)


@dataclass(frozen=True, eq=False)
class SparsePreconditioner:
    """For rows too wide to whiten: columns are rescaled and centred on their medians, most of which are 0."""

    centre: np.ndarray  # (d,)
    scale: np.ndarray  # (d + 1,)

    @classmethod
    def of(cls, X: sparse.csr_array) -> "SparsePreconditioner":
        centre = centres_and_spreads(X)[0]
        lengths = sparse.linalg.norm(signed_rows(rescaled(X, centre), np.ones(X.shape[0])), axis=0)
        return cls(centre, 1 / np.where(lengths > 0, lengths, 1.0))

    def embed(self, X: Matrix, signs: np.ndarray, dtype: type = np.float64) -> sparse.csr_array:
        rows = signed_rows(rescaled(X, self.centre), signs) @ sparse.diags_array(self.scale)
        return sparse.csr_array(sparse.diags_array(1 / sparse.linalg.norm(rows, axis=1)) @ rows, dtype=dtype)

    def hyperplane(self, direction: np.ndarray) -> np.ndarray:
        hyperplane = direction * self.scale
        return np.append(hyperplane[:-1], hyperplane[-1] - hyperplane[:-1] @ self.centre)

    def direction(self, hyperplane: np.ndarray) -> np.ndarray:
        return unit(np.append(hyperplane[:-1], hyperplane[-1] + hyperplane[:-1] @ self.centre) / self.scale)


def _pieces(X: Matrix) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, X.shape[0], ROWS_AT_ONCE)]


def _standardise(X: Matrix, signs: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    rows = np.ones((X.shape[0], X.shape[1] + 1))
    rows[:, :-1] = (dense(X) - centre) / spread
    return unit(np.nan_to_num(rows, copy=False)) * signs[:, None]


def _centre_and_spread(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The median, and the median distance from it among the cells that differ: no outlier sets either."""
    sample = np.sort(dense(X[:: -(-X.shape[0] // SAMPLE)]), axis=0)
    centre = sample[(len(sample) - 1) // 2]
    distance = np.sort(np.abs(sample - centre), axis=0)
    spread = distance[((distance == 0).sum(axis=0) + len(sample) - 1) // 2, np.arange(X.shape[1])]
    spread = np.where(spread > 0, spread, (dense(X.max(axis=0)) - dense(X.min(axis=0))).ravel())
    return centre, np.where(spread > 0, spread, 1.0).clip(1e-290, 1e300)


def precondition(X: Matrix, signs: np.ndarray) -> Preconditioner:
    """Whiten the rows and rescale them to unit length, a few times over."""
    centre, spread = _centre_and_spread(X)
    # The triangular factor keeps thin directions that a Gram matrix would round away.
    factor = np.zeros((0, X.shape[1] + 1))
    for piece in _pieces(X):
        factor = np.vstack([factor, _standardise(X[piece], signs[piece], centre, spread)])
        if len(factor) > factor.shape[1]:
            factor = np.asarray(np.linalg.qr(factor, mode="r"))
    try:
        _, values, vectors = np.linalg.svd(factor, full_matrices=False)
    except np.linalg.LinAlgError:  # the fast driver sometimes fails to converge on one-hot data
        _, values, vectors = linalg.svd(factor, full_matrices=False, lapack_driver="gesvd")
    kept = values > RANK_TOLERANCE * values[0]
    span = vectors[kept].T
    preconditioner = Preconditioner(centre, spread, span, span / values[kept])

    for _ in range(ROUNDS - 1):
        scatter = 1e-9 * np.eye(span.shape[1])
        for piece in _pieces(X):
            rows = preconditioner.embed(X[piece], signs[piece])
            scatter += rows.T @ rows
        whitener = linalg.solve_triangular(np.linalg.cholesky(scatter), preconditioner.whitener.T, lower=True).T
        preconditioner = Preconditioner(centre, spread, span, whitener)
    return preconditioner
