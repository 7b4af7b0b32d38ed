"""Among the hyperplanes that get certain rows right, the one with the widest margin.

The fewest errors leave the hyperplane free within a cell, and a search tends to end at its edge. The middle does
better on new rows. See docs/reference/methods.md, "Resilient classifiers".
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix, dense
from flipbound.utils.scaling import centres_and_spreads, unscaled
from flipbound.utils.storage import may_be_dense, rescaled

FREE_INTERCEPT = 30.0  # times a typical row's length: the intercept is then all but unpenalised
ROUNDS = 30
NEAR_ROWS = 3  # times the columns: the rows that one round works on
SOFT = 100.0  # the cost of a margin error, for rows too wide to solve exactly


@dataclass(frozen=True, eq=False)
class MarginGauge:
    """Measures margins with each column in units of its robust spread, which no far row can change."""

    X: Matrix
    y: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, X: Matrix, y: np.ndarray) -> MarginGauge:
        centre, spread = centres_and_spreads(X)
        if not isinstance(X, np.ndarray) and not may_be_dense(*X.shape):
            spread = np.maximum(spread, np.median(spread))  # a rare word's one or two cells tell little of its scale
        return cls(X, y, centre, spread)

    def scores(self, hyperplane: np.ndarray) -> np.ndarray:
        return self.y * (self.X @ hyperplane[:-1] + hyperplane[-1])

    def margin(self, hyperplane: np.ndarray, right: np.ndarray) -> float:
        length = np.linalg.norm(hyperplane[:-1] * self.spread)
        least = self.scores(hyperplane)[right].min(initial=np.inf)
        if length > 0:
            return float(least / length)
        return np.inf if least > 0 else 0.0

    def widest(self, hyperplane: np.ndarray, right: np.ndarray, deadline: Deadline) -> np.ndarray:
        """A hyperplane with at least this one's margin on the ``right`` rows, scaled so that they score 1 or more."""
        if len(np.unique(self.y[right])) < 2:
            return np.append(np.zeros(len(hyperplane) - 1), self.y[right[0]]) if len(right) else hyperplane
        hyperplane = hyperplane / self.scores(hyperplane)[right].min()
        exact = (
            may_be_dense(min(self.X.shape[0], (NEAR_ROWS + 1) * len(hyperplane)), len(hyperplane)) or len(right) <= 100
        )
        found = self._exact(hyperplane, right, deadline) if exact else self._soft(right)
        # Both ends are scaled to a margin of 1, so some blend keeps every row right even if `found` does not.
        blends = [hyperplane + share * (found - hyperplane) for share in (1, 0.999, 0.99, 0.9, 0.5, 0.1, 0)]
        best = max((p for p in [*blends, hyperplane] if np.isfinite(p).all()), key=lambda p: self.margin(p, right))
        return best / self.scores(best)[right].min()

    def _exact(self, hyperplane: np.ndarray, right: np.ndarray, deadline: Deadline) -> np.ndarray:
        """The hard-margin problem is a least-distance problem, so NNLS solves it. Rows join as they are violated."""
        k, intercept_scale = len(hyperplane), FREE_INTERCEPT * np.sqrt(len(hyperplane))
        working = right[np.argsort(self.scores(hyperplane)[right], kind="stable")[: NEAR_ROWS * k]]
        for _ in range(ROUNDS):
            scaled = (dense(self.X[working]) - self.centre) / self.spread
            rows = np.column_stack([scaled, np.full(len(working), intercept_scale)]) * self.y[working, None]
            sizes = np.linalg.norm(rows, axis=1)
            try:
                shares, _ = nnls(
                    np.vstack([rows.T, np.ones(len(rows))]) / sizes, np.eye(1, k + 1, k)[0], maxiter=30 * k
                )
            except (RuntimeError, ValueError):  # it cycled, or a row overflowed
                break
            tight = shares > 0
            theta = np.linalg.lstsq(rows[tight] / sizes[tight, None], 1 / sizes[tight])[0]
            hyperplane = unscaled(np.append(theta[:-1], intercept_scale * theta[-1]), self.centre, self.spread)
            scores = self.scores(hyperplane)[right]
            if scores.min() > 1 - 1e-4 or deadline.passed:
                break
            working = np.union1d(working[tight], right[np.argsort(scores, kind="stable")[: NEAR_ROWS * k]])
        return hyperplane

    def _soft(self, right: np.ndarray) -> np.ndarray:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            rows = rescaled(self.X[right], self.centre, self.spread)
            model = LinearSVC(C=SOFT, dual=False, intercept_scaling=10).fit(rows, self.y[right])
        return unscaled(np.append(model.coef_[0], model.intercept_), self.centre, self.spread)
