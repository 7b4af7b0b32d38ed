"""What a fit minimises, and what it means for a fit to change a target's decision.

See "What is proven" in docs/reference/audit-evidence.md. A *hyperplane* is the vector θ of a model's coefficients,
with the intercept last.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import LOSSES, Loss
from flipbound.evidence.rounding import EPSILON
from flipbound.utils.matrices import Matrix, blocks, column_squares, dense, magnitudes, with_ones

# A relative margin on every result. It covers the rounding of short formulas without cancellation.
SLACK = 1e-6


@dataclass(frozen=True)
class Formulation:
    """The objective of the user's model, as the run folder records it."""

    loss: str  # a key of LOSSES
    penalty: float  # on each coefficient
    intercept_penalty: float | None  # None if the model has no intercept
    threshold: float  # the score at which the decision changes
    l1_penalty: float = 0.0
    intercept_l1_penalty: float = 0.0
    class_weights: Sequence[float] | None = None  # by which a row's weight is multiplied, for each label
    balance: str | None = None  # instead, each class's weight is inverse to its number of "rows" or their "weights"
    softmax: bool = False  # whether many classes are fitted together, and not each against the rest
    standardised: Sequence[int] = ()  # the columns that a scaler standardises anew when rows are removed
    most_changes: int | None = None  # beyond these, a step before the model may give it other features
    covers_emptying: bool = False  # whether claims also hold for changes that leave a class no row, as from format 3

    def __post_init__(self) -> None:
        if self.loss not in LOSSES or self.balance not in (None, "rows", "weights"):
            raise VerificationError(f"the loss {self.loss!r} is unknown, or the balance {self.balance!r}")
        penalties = np.array([self.penalty, self.intercept_penalty or 0, self.l1_penalty, self.intercept_l1_penalty])
        if not (np.isfinite(penalties).all() and penalties.min() >= 0 and np.isfinite(self.threshold)):
            raise VerificationError("the penalties and the threshold must be finite, and no penalty negative")
        if len(self.standardised) and (self.intercept_penalty != 0 or self.intercept_l1_penalty):
            raise VerificationError("columns that are standardised anew need an intercept without a penalty")
        weights = self.class_weights
        if self.softmax and (self.loss != "logistic" or weights or self.balance or penalties[1:].any()):
            raise VerificationError("a softmax needs the logistic loss, a free intercept, and no class weights or L1")
        if weights is not None and not (len(weights) == 2 and all(0 < weight < np.inf for weight in weights)):
            raise VerificationError("there must be two class weights, both positive and finite")


class Labelling(NamedTuple):
    """The rows' labels and weights in each of n training sets, and the L2 penalty there."""

    labels: np.ndarray  # (n, m)
    weights: np.ndarray  # (n, m)
    penalty: np.ndarray  # (n, d)


def is_standard(columns: np.ndarray) -> np.ndarray:
    return np.abs(columns.std(axis=0) - 1) < SLACK / 2


def class_sizes(labels: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Add up the masses of the labels -1 and +1, along a new first axis."""
    return np.array([(masses * (labels == label)).sum(axis=-1) for label in (-1, 1)])


def balanced_weights(sizes: np.ndarray) -> np.ndarray:
    return sizes.sum(axis=0) / (2 * sizes)


@dataclass(frozen=True, eq=False)
class Objective:
    """Σ weights·loss(y, X θ) + ½ Σ penalty·θ² + Σ l1_penalty·|θ|. An intercept is the last column of X, all ones."""

    loss: Loss
    X: Matrix
    y: np.ndarray  # ±1.0
    sample_weights: np.ndarray
    class_weights: np.ndarray  # of the labels -1 and +1, for the rows as they are
    masses: np.ndarray | None  # under balanced class weights: what each row counts for in its class's size
    penalty: np.ndarray
    l1_penalty: np.ndarray
    has_intercept: bool
    standardised: tuple[int, ...] = ()

    @classmethod
    def of(cls, form: Formulation, X: Matrix, positive: np.ndarray, sample_weights: np.ndarray) -> Objective:
        """Build the objective in which the ``positive`` rows have the label +1."""
        if not set(form.standardised) <= set(range(X.shape[1])):
            raise VerificationError("a standardised column does not exist")
        penalty, l1_penalty = (np.full(X.shape[1], float(value)) for value in (form.penalty, form.l1_penalty))
        if has_intercept := form.intercept_penalty is not None:
            X, penalty = with_ones(X), np.append(penalty, form.intercept_penalty or 0.0)
            l1_penalty = np.append(l1_penalty, form.intercept_l1_penalty)
        y, class_weights, masses = np.where(positive, 1.0, -1.0), np.array(form.class_weights or (1.0, 1.0)), None
        if form.balance is not None:
            masses = sample_weights if form.balance == "weights" else np.ones(len(y))
            class_weights = balanced_weights(class_sizes(y, masses))
        weighting, penalties = (sample_weights, class_weights, masses), (penalty, l1_penalty)
        return cls(LOSSES[form.loss], X, y, *weighting, *penalties, has_intercept, tuple(form.standardised))

    def relabelled(self, positive: np.ndarray) -> Objective:
        y = np.where(positive, 1.0, -1.0)
        weights = self.class_weights if self.masses is None else balanced_weights(class_sizes(y, self.masses))
        other = replace(self, y=y, class_weights=weights)
        vars(other)["magnitudes"] = self.magnitudes
        return other

    def weights_under(self, labels: np.ndarray) -> np.ndarray:
        """Return the weights that the rows would have with these labels, if the class weights stayed as they are."""
        return self.sample_weights * np.where(labels > 0, self.class_weights[1], self.class_weights[0])

    @cached_property
    def weights(self) -> np.ndarray:
        return self.weights_under(self.y)

    @property
    def is_plain(self) -> bool:
        """Whether a row's weight is independent of all labels, and the penalty is smooth."""
        return self.masses is None and self.class_weights[0] == self.class_weights[1] and not self.l1_penalty.any()

    @property
    def clean(self) -> Labelling:
        return Labelling(self.y[None], self.weights[None], self.penalty[None])

    @cached_property
    def standard_scores(self) -> np.ndarray:
        """The standardised columns, with a mean of 0 and a variance of 1."""
        columns = dense(self.X[:, list(self.standardised)])
        if not is_standard(columns).all():
            raise VerificationError("a standardised column does not have a variance of 1")
        return (columns - columns.mean(axis=0)) / columns.std(axis=0)

    def penalties(self, kept: np.ndarray) -> np.ndarray:
        """Return the L2 penalty once only these rows are kept, for each of n choices. See `Rescaling`."""
        penalties = np.tile(self.penalty, (len(kept), 1))
        if self.standardised:
            shares, z = kept / kept.sum(axis=1, keepdims=True), self.standard_scores
            penalties[:, self.standardised] *= np.maximum(shares @ z**2 - (shares @ z) ** 2, 0)
        return penalties

    @cached_property
    def magnitudes(self) -> Matrix:
        """|X|, cell by cell."""
        return magnitudes(self.X)

    @cached_property
    def column_lengths(self) -> np.ndarray:
        """The columns' weighted lengths, with the penalty included."""
        return np.sqrt(column_squares(self.X, self.weights) + self.penalty)

    @property
    def rounding(self) -> float:
        """Twice what a sum over the rows and the columns can lose, relative to its terms' absolute values."""
        return (sum(self.X.shape) + 100) * EPSILON

    def scores(self, hyperplanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' scores under n hyperplanes, and a bound on their errors, both of shape (n, m)."""
        errors = (self.X.shape[1] + 3) * EPSILON * (np.abs(hyperplanes) @ self.magnitudes.T)
        return hyperplanes @ self.X.T, errors

    def gradients(
        self, labelling: Labelling, hyperplanes: np.ndarray, scores: np.ndarray, score_errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the least subgradient at each hyperplane, and a bound on its error, both (n, d)."""
        slopes, shrinkage = self.loss.slope(labelling.labels, scores), labelling.penalty * hyperplanes
        slope_errors = self.rounding * np.abs(slopes) + self.loss.slope_error(slopes, score_errors)
        errors = (labelling.weights * slope_errors) @ self.magnitudes
        errors += self.rounding * (np.abs(shrinkage) + self.l1_penalty)
        smooth = (labelling.weights * slopes) @ self.X + shrinkage
        return smooth + self.l1_slopes(hyperplanes, smooth), errors

    def l1_slopes(self, hyperplanes: np.ndarray, smooth_gradients: np.ndarray) -> np.ndarray:
        """Return the L1 penalty's slopes. At a coefficient of 0, take the one that best cancels the other gradient."""
        cancelling = np.clip(-smooth_gradients, -self.l1_penalty, self.l1_penalty)
        return np.where(hyperplanes == 0, cancelling, self.l1_penalty * np.sign(hyperplanes))

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's weight in the Hessian, for the clean labels."""
        return self.weights * self.loss.curvature(self.y, scores)

    def hessian(self, curvature: np.ndarray) -> np.ndarray:
        """Return Σ curvature·x xᵀ plus the penalty."""
        H, roots = np.diag(self.penalty), np.sqrt(curvature)
        for rows in blocks(self.X):
            scaled = self.X[rows] * roots[rows, None]
            H += dense(scaled.T @ scaled)
        return H

    def with_penalty(self, penalty: np.ndarray) -> Objective:
        return self if np.array_equal(penalty, self.penalty) else replace(self, penalty=penalty)

    def require_hyperplane(self, hyperplane: np.ndarray | None) -> np.ndarray:
        if hyperplane is None or hyperplane.shape != self.penalty.shape or not np.isfinite(hyperplane).all():
            raise VerificationError("a hyperplane or direction needs one finite number for each column and intercept")
        return hyperplane
