"""Upper bounds on a vector's norm in the inverse of a Hessian H = Σ curvature·x xᵀ + Λ.

A small residual in this norm moves a fit only a little, so every certificate ends in such a bound. Rounding errors
are included. See "Norms" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from flipbound.evidence.audit.objective import SLACK, Objective
from flipbound.evidence.rounding import UNDERFLOW
from flipbound.utils.matrices import Matrix, blocks, row_squares

FULL_COLUMNS = 2500  # beyond this, factoring H takes too long
INTERCEPT_SHARE = 0.1  # of the penalty, which a diagonal metric gives up to bound the intercept


@dataclass(frozen=True, eq=False)
class Metric:
    """T with H⁻¹ ⪯ T Tᵀ, so that ‖v T‖ bounds the norm of v. The constructors give None if they cannot."""

    T: Matrix
    rounding: float

    @classmethod
    def best(cls, objective: Objective, curvature: np.ndarray) -> Metric | None:
        full = cls.full(objective, curvature) if objective.X.shape[1] <= FULL_COLUMNS else None
        return full or cls.diagonal(objective, curvature)

    @classmethod
    def full(cls, objective: Objective, curvature: np.ndarray) -> Metric | None:
        return cls.inverting(objective.hessian(curvature), objective.rounding)

    @classmethod
    def inverting(cls, H: np.ndarray, rounding: float) -> Metric | None:
        """Return an inverse Cholesky factor, enlarged by its defect."""
        try:
            T = linalg.solve_triangular(linalg.cholesky(H), np.eye(len(H)))
        except ValueError:  # not finite, or not positive definite
            return None
        # Entry (i, j) of H is a sum of terms that add up to at most √(H_ii H_jj) in absolute value.
        spread = np.sum((np.sqrt(np.diag(H)) @ np.abs(T)) ** 2)
        defect = np.linalg.norm(T.T @ H @ T - np.eye(len(H))) + 3 * rounding * spread
        return cls(T * (1 + SLACK) / np.sqrt(1 - defect), rounding) if defect < 0.5 else None

    @classmethod
    def diagonal(cls, objective: Objective, curvature: np.ndarray) -> Metric | None:
        """Build a metric from the penalty alone, and for the intercept from the rows' weighted mean."""
        diagonal, total = objective.penalty.copy(), curvature.sum()
        if objective.has_intercept and total > 0:
            sums = np.abs(curvature @ objective.X) + objective.rounding * (curvature @ objective.magnitudes)
            mean = sums[:-1] / total
            # Σ curvature·(x·w + b)² >= total·(mean·w + b)² >= total·(b² r/(1 + r) - r‖mean‖²‖w‖²) for any r > 0.
            # np.minimum, unlike min, keeps the NaN of an overflow.
            of_mean = total * (mean @ mean) + (1 + total) * UNDERFLOW
            r = np.minimum(1.0, INTERCEPT_SHARE * diagonal[:-1].min() / of_mean)
            diagonal[:-1] *= 1 - INTERCEPT_SHARE
            diagonal[-1] += total * r / (1 + r)
        if not (np.isfinite(diagonal) & (diagonal > 0)).all():
            return None
        return cls(sparse.diags_array((1 + SLACK) / np.sqrt(diagonal), format="csr"), objective.rounding)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The norms of the unit vectors. ``sizes @ lengths`` bounds that of any vector within ``sizes``."""
        return np.sqrt((self.T * self.T).sum(axis=1)) * (1 + SLACK)

    @cached_property
    def _products(self) -> Matrix:
        return abs(self.T @ self.T.T)

    def _times_products(self, sizes: np.ndarray) -> np.ndarray:
        """Return an upper bound on |T Tᵀ| times these sizes."""
        return (self._products @ sizes + self.rounding * self.lengths * (self.lengths @ sizes)) * (1 + SLACK)

    def box_norm(self, sides: np.ndarray) -> float:
        """Return a bound on the norm of any v with |v| <= sides, cell by cell."""
        return float(np.sqrt(sides @ self._times_products(sides)))

    def ball_norm(self, axes: np.ndarray) -> float:
        """Return a bound on the norm of ``axes * z`` for any z of length 1, by Gershgorin's theorem or by the trace."""
        gershgorin = (axes * self._times_products(axes)).max()
        return float(np.minimum(np.sqrt(gershgorin), np.linalg.norm(axes * self.lengths)))

    def whitened(self, rows: Matrix, errors: np.ndarray | None = None) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """Return the rows times T, a bound on each product's error, and a bound on each row's norm.

        ``errors`` bounds the rows' own errors, cell by cell.
        """
        images = rows @ self.T
        image_errors = self.rounding * (abs(rows) @ self.lengths) + (0 if errors is None else errors @ self.lengths)
        image_errors += np.sqrt(UNDERFLOW)
        return images, image_errors, np.sqrt(row_squares(images)) * (1 + SLACK) + image_errors

    def directions(self, rows: Matrix) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """Return what `whitened` does, but with each product divided by its norm, and in single precision."""
        units, (errors, norms) = [], np.empty((2, rows.shape[0]))
        for part in blocks(rows):
            images, errors[part], norms[part] = self.whitened(rows[part])
            units.append((images * (1 / norms[part, None])).astype(np.float32))
        return sparse.vstack(units, format="csr") if sparse.issparse(units[0]) else np.vstack(units), errors, norms

    def norms(self, rows: Matrix, errors: np.ndarray | None = None) -> np.ndarray:
        if errors is None and rows.ndim == 2 and len(parts := list(blocks(rows))) > 1:
            return np.concatenate([self.whitened(rows[part])[2] for part in parts])
        return self.whitened(rows, errors)[2]
