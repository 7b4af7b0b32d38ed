"""Upper bounds on ‖v‖ in the norm of H⁻¹, for H = Σ curvature·x xᵀ + Λ, with rounding errors bounded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ..problem import Matrix
from ..witness import UNDERFLOW
from .objective import SLACK, Objective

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
        H = objective.hessian(curvature)
        try:
            T = linalg.solve_triangular(linalg.cholesky(H), np.eye(len(H)))
        except ValueError:  # not finite, or not positive definite
            return None
        # Entry (i, j) of H is a sum of terms that add up to at most √(H_ii H_jj) in absolute value.
        spread = np.sum((np.sqrt(np.diag(H)) @ np.abs(T)) ** 2)
        defect = np.linalg.norm(T.T @ H @ T - np.eye(len(H))) + 3 * objective.rounding * spread
        return cls(T * (1 + SLACK) / np.sqrt(1 - defect), objective.rounding) if defect < 0.5 else None

    @classmethod
    def diagonal(cls, objective: Objective, curvature: np.ndarray) -> Metric | None:
        """From the penalty alone, and for the intercept from the rows' weighted mean."""
        below, total = objective.penalty.copy(), curvature.sum()
        if objective.has_intercept and total > 0:
            mean = (np.abs(curvature @ objective.X) + objective.rounding * (curvature @ objective.sizes))[:-1] / total
            # Σ curvature·(x·w + b)² >= total·(mean·w + b)² >= total·(b² r/(1 + r) - r‖mean‖²‖w‖²) for any r > 0.
            r = min(1.0, INTERCEPT_SHARE * below[0] / (total * (mean @ mean) + UNDERFLOW))
            below[:-1] *= 1 - INTERCEPT_SHARE
            below[-1] += total * r / (1 + r)
        if not (np.isfinite(below) & (below > 0)).all():
            return None
        return cls(sparse.diags_array((1 + SLACK) / np.sqrt(below), format="csr"), objective.rounding)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Of T's rows: ``sizes @ lengths`` bounds the norm of any vector within ``sizes``, cell by cell."""
        return np.sqrt((self.T * self.T).sum(axis=1)) * (1 + SLACK)

    def whitened(self, rows: Matrix, doubt: np.ndarray | None = None) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """The rows times T, a bound on each product's error, and on each row's norm.

        ``doubt`` bounds the rows' own errors, cell by cell.
        """
        images = rows @ self.T
        errors = self.rounding * (abs(rows) @ self.lengths) + (0 if doubt is None else doubt @ self.lengths)
        errors += np.sqrt(UNDERFLOW)
        return images, errors, np.sqrt((images * images).sum(axis=-1)) * (1 + SLACK) + errors

    def norms(self, rows: Matrix, doubt: np.ndarray | None = None) -> np.ndarray:
        return self.whitened(rows, doubt)[2]
