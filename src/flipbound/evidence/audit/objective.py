"""What a fit minimises, and what it means for a fit to change a target's decision.

See "What is proven" in docs/audit-evidence.md. A *hyperplane* is the vector θ of a model's coefficients, with the
intercept last.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import LOSSES, Loss
from flipbound.evidence.rounding import EPSILON
from flipbound.utils.matrices import Matrix, dense

# A relative margin on every result. It covers the rounding of short formulas without cancellation.
SLACK = 1e-6


@dataclass(frozen=True)
class Form:
    """The objective of the user's model, as the run folder records it."""

    loss: str  # a key of LOSSES
    penalty: float  # on each coefficient
    intercept_penalty: float | None  # None if the model has no intercept
    threshold: float  # the score at which the decision changes

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise VerificationError(f"the loss {self.loss!r} is unknown")
        penalties = np.array([self.penalty, self.intercept_penalty or 0], float)
        if not (np.isfinite(penalties).all() and penalties.min() >= 0 and np.isfinite(self.threshold)):
            raise VerificationError("the penalties and the threshold must be finite, and no penalty negative")


@dataclass(frozen=True, eq=False)
class Halfspace:
    """The fits that give a target its desired class: θ *tips* the target if normal·θ > threshold."""

    normal: np.ndarray
    threshold: float

    @classmethod
    def of(cls, form: Form, row: Matrix, desired_sign: int) -> Halfspace:
        normal = np.append(dense(row), [] if form.intercept_penalty is None else 1.0)
        return cls(desired_sign * normal, desired_sign * form.threshold)


class Labelling(NamedTuple):
    """The rows' labels and weights in each of n training sets. Both have shape (n, m)."""

    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Objective:
    """Σ weights·loss(y, X θ) + ½ Σ penalty·θ². An intercept is the last column of X, all ones."""

    loss: Loss
    X: Matrix
    y: np.ndarray  # ±1.0
    weights: np.ndarray
    penalty: np.ndarray
    has_intercept: bool

    @classmethod
    def of(cls, form: Form, X: Matrix, positive: np.ndarray, weights: np.ndarray) -> Objective:
        """``positive`` marks the rows whose label is +1."""
        penalty, has_intercept = np.full(X.shape[1], form.penalty), form.intercept_penalty is not None
        if has_intercept:
            ones, penalty = np.ones((len(positive), 1)), np.append(penalty, form.intercept_penalty or 0.0)
            X = np.hstack([X, ones]) if isinstance(X, np.ndarray) else sparse.hstack([X, ones], format="csr")
        return cls(LOSSES[form.loss], X, np.where(positive, 1.0, -1.0), weights, penalty, has_intercept)

    @property
    def clean(self) -> Labelling:
        return Labelling(self.y[None], self.weights[None])

    @cached_property
    def magnitudes(self) -> Matrix:
        """|X|, cell by cell."""
        return abs(self.X)

    @property
    def rounding(self) -> float:
        """Twice what a sum over the rows and the columns can lose, relative to its terms' absolute values."""
        return (sum(self.X.shape) + 100) * EPSILON

    def scores(self, hyperplanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For hyperplanes of shape (n, d), the rows' scores and a bound on their errors, both (n, m)."""
        errors = (self.X.shape[1] + 3) * EPSILON * (np.abs(hyperplanes) @ self.magnitudes.T)
        return hyperplanes @ self.X.T, errors

    def gradients(
        self, labelling: Labelling, hyperplanes: np.ndarray, scores: np.ndarray, score_errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient at each hyperplane, and a bound on its error, both (n, d)."""
        slopes, shrinkage = self.loss.slope(labelling.labels, scores), self.penalty * hyperplanes
        slope_errors = self.rounding * np.abs(slopes) + self.loss.slope_error(slopes, score_errors)
        errors = (labelling.weights * slope_errors) @ self.magnitudes + self.rounding * np.abs(shrinkage)
        return (labelling.weights * slopes) @ self.X + shrinkage, errors

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        """Each row's weight in the Hessian, for the clean labels."""
        return self.weights * self.loss.curvature(self.y, scores)

    def hessian(self, curvature: np.ndarray) -> np.ndarray:
        """Σ curvature·x xᵀ plus the penalty."""
        scaled = self.X * np.sqrt(curvature)[:, None]
        return dense(scaled.T @ scaled) + np.diag(self.penalty)

    def require_hyperplane(self, hyperplane: np.ndarray | None) -> np.ndarray:
        if hyperplane is None or hyperplane.shape != self.penalty.shape or not np.isfinite(hyperplane).all():
            raise VerificationError("a hyperplane or direction needs one finite number for each column and intercept")
        return hyperplane
