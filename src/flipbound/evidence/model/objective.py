"""What a ridge or logistic fit minimises, and what it means for a target to be tipped."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..problem import Matrix, dense
from ..witness import EPSILON

# A relative margin on every result. It covers the rounding of short formulas without cancellation.
SLACK = 1e-6


@dataclass(frozen=True)
class Form:
    loss: str  # "ridge" or "logistic"
    penalty: float  # on each coefficient
    intercept: float | None  # the penalty on the intercept, if there is one
    cut: float  # the score at which the decision changes


@dataclass(frozen=True, eq=False)
class Goal:
    """A plane θ tips the target if t·θ > bar, and does not if t·θ < bar."""

    t: np.ndarray
    bar: float

    @classmethod
    def of(cls, form: Form, row: Matrix, sign: int) -> Goal:
        return cls(sign * np.append(dense(row), [] if form.intercept is None else 1.0), sign * form.cut)


@dataclass(frozen=True, eq=False)
class Objective:
    """Σ weights·loss(y, X θ) + ½ Σ penalty·θ². An intercept is the last column of X, all ones."""

    X: Matrix
    y: np.ndarray  # ±1.0
    weights: np.ndarray
    flippable: np.ndarray
    penalty: np.ndarray
    has_intercept: bool

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return self.weights * expit(scores) * expit(-scores)

    @classmethod
    def of(cls, form: Form, X: Matrix, later: np.ndarray, weights: np.ndarray, flippable: np.ndarray) -> Objective:
        penalty = np.full(X.shape[1], form.penalty)
        if form.intercept is not None:
            ones, penalty = np.ones((len(later), 1)), np.append(penalty, form.intercept)
            X = np.hstack([X, ones]) if isinstance(X, np.ndarray) else sparse.hstack([X, ones], format="csr")
        return cls(X, np.where(later, 1.0, -1.0), weights, flippable, penalty, form.intercept is not None)

    @cached_property
    def sizes(self) -> Matrix:
        return abs(self.X)

    @property
    def rounding(self) -> float:
        """Twice what a sum over the rows and the columns can lose, relative to its terms' absolute values."""
        return (sum(self.X.shape) + 100) * EPSILON

    def scores(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For planes of shape (n, d), the rows' scores and a bound on their errors, both (n, m)."""
        return planes @ self.X.T, (self.X.shape[1] + 3) * EPSILON * (np.abs(planes) @ self.sizes.T)

    def hessian(self, curvature: np.ndarray) -> np.ndarray:
        """Σ curvature·x xᵀ plus the penalty."""
        scaled = self.X * np.sqrt(curvature)[:, None]
        return dense(scaled.T @ scaled) + np.diag(self.penalty)

    def flipped(self, sets: list[np.ndarray]) -> np.ndarray:
        """The labels after each set of flips: (n, m)."""
        labels = np.tile(self.y, (len(sets), 1))
        for row, rows in zip(labels, sets, strict=True):
            row[rows] *= -1
        return labels
