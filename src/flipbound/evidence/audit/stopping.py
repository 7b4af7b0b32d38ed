"""From a solver's stopping rule to the gradients that it may stop at.

Each rule is read from the source of scikit-learn, SciPy or liblinear. To it is added the most that rounding can
do in the solver's floating-point type, by the textbook bound for sums (Higham, "Accuracy and Stability of
Numerical Algorithms", chapters 3 and 10). See "Real solvers" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import Squared
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Objective
from flipbound.evidence.audit.rescaling import GREATEST_SCALE, LEAST_SCALE, Rescaling
from flipbound.evidence.audit.threats import Removal, Threat
from flipbound.evidence.audit.tolerance import Tolerance
from flipbound.utils.matrices import largest_cells, row_squares


@dataclass(frozen=True)
class StoppingRule:
    """When the user's solver stops, as the run folder records it."""

    solver: str  # its name, for people
    test: str  # a key of TESTS
    tol: float
    stall: float  # it also stops once a step lowers the mean loss by less than this
    roundoff: float  # the unit roundoff of its floating-point type
    threshold_error: float
    longest: float | None = None  # the coefficients' length that is covered, where no L2 penalty limits it
    shortfall: float = 1.0  # a step that stalls may gain this many times less than one down the gradient
    least_singular: float = 0.0  # its svd drops singular values up to this; if not 0, cholesky may fall back to that

    def __post_init__(self) -> None:
        if self.test not in TESTS:
            raise VerificationError(f"the stopping rule {self.test!r} is unknown")
        optional = self.longest or 0, self.shortfall - 1, self.least_singular
        limits = np.array([self.tol, self.stall, self.roundoff, self.threshold_error, *optional], float)
        if not (np.isfinite(limits).all() and limits.min() >= 0):
            raise VerificationError("a stopping rule's limits must be finite and not negative")

    def tolerance(self, objective: Objective, threat: Threat, metric: Metric | None, rescaling: Rescaling) -> Tolerance:
        """Bound the gradient at which the solver may stop. ``metric`` is a squared loss's Hessian's, or else None."""
        if isinstance(objective.loss, Squared) == (self.test in DESCENT_TESTS):
            raise VerificationError(f"the stopping rule {self.test!r} is not one of this loss")
        heavy, steady = at_heaviest(objective, threat), int((threat.weight_drifts(objective) <= 0.5).sum()) - 1
        sizes = Sizes(rescaling.enlarged(heavy), objective, threat, self, metric)
        drift = np.zeros_like(objective.penalty)
        if objective.has_intercept:
            drift[-1] = 4 * self.roundoff * sizes.intercept  # it is added to a score last
        rounded_prediction = replace(
            Tolerance.exact(objective),
            drift=drift,
            score_rounding=sizes.dot_rounding * sizes.coefficients,
            threshold_error=self.threshold_error,
        )
        tolerance = rescaling.in_clean_units(TESTS[self.test](sizes, rounded_prediction))
        heavier = np.divide(heavy.weights, objective.weights, out=np.ones_like(heavy.y), where=heavy.weights > 0).max()
        label_noise = tolerance.label_noise * np.sqrt(heavier)
        return replace(tolerance, label_noise=label_noise, most_changes=min(tolerance.most_changes, steady))


def at_heaviest(objective: Objective, threat: Threat) -> Objective:
    """Give each row the most weight that changes can. Balanced weights are followed until they drift by a half."""
    heaviest = np.maximum(objective.weights, threat.changed_weights(objective))
    heaviest *= 1 if objective.masses is None else 1.5
    return replace(objective, sample_weights=heaviest, class_weights=np.ones(2), masses=None)


@dataclass(frozen=True, eq=False)
class Sizes:
    """Bounds on the numbers that a solver works with, whatever the labels are."""

    objective: Objective  # with each row as heavy as it can get
    clean: Objective
    threat: Threat
    rule: StoppingRule
    metric: Metric | None

    @property
    def n_features(self) -> int:
        return self.objective.X.shape[1] - self.objective.has_intercept

    @property
    def total_weight(self) -> float:
        return float(self.objective.weights.sum())

    @property
    def dot_rounding(self) -> float:
        """The relative error of a sum over the columns."""
        return _accumulated((self.n_features + 4) * self.rule.roundoff)

    @property
    def sum_rounding(self) -> float:
        """The relative error of a sum over the rows, followed by a factorisation."""
        return _accumulated((len(self.objective.y) + 3 * self.n_features + 20) * self.rule.roundoff)

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows' lengths."""
        return np.sqrt(row_squares(self.objective.X))

    @cached_property
    def columns(self) -> np.ndarray:
        return self.objective.column_lengths

    @cached_property
    def coefficients(self) -> float:
        """A bound on the coefficients' length. The penalty on a fit is less than the loss at 0."""
        objective = self.objective
        if self.rule.longest is not None:
            return self.rule.longest
        by_penalty = np.sqrt(2 * objective.loss.at_zero * self.total_weight / objective.penalty[0])
        if self.metric is None:
            return float(by_penalty)
        by_hessian = 2 * np.sqrt(self.total_weight) * np.linalg.norm(self.metric.lengths)  # as θᵀHθ <= Σ weights
        return float(np.minimum(by_penalty, by_hessian))

    @cached_property
    def intercept(self) -> float:
        """The intercept's size. For a squared loss it is the mean residual; otherwise one row's loss limits it."""
        weights = self.objective.weights
        start = self.objective.loss.at_zero * self.total_weight
        beyond = (
            1.0 if isinstance(self.objective.loss, Squared) else 1 + start / weights[weights > 0].min(initial=np.inf)
        )
        return float(self.coefficients * self.rows.max() + beyond)

    @cached_property
    def spread(self) -> float:
        """The greatest Σ column length·|coefficient| of a hyperplane with θᵀHθ = 1."""
        return np.inf if self.metric is None else self.metric.box_norm(self.columns)

    @property
    def stays_definite(self) -> bool:
        """Whether rounding takes under a tenth from XᵀX + Λ in any direction, so that its factorisation succeeds."""
        return self.sum_rounding * self.spread**2 < 0.1


def _accumulated(first_order: float) -> float:
    return first_order / (1 - first_order) if first_order < 0.5 else np.inf


def _descent(sizes: Sizes, tolerance: Tolerance, axes: np.ndarray, side: float = 0.0) -> Tolerance:
    """Allow for a descent that ends with no entry of the gradient over ``side``, or on a stall; and for rounding."""
    objective, rule, loss = sizes.objective, sizes.rule, sizes.objective.loss
    score_errors = tolerance.score_rounding * sizes.rows + tolerance.drift[-1]
    box = (objective.weights * loss.greatest_curvature * score_errors) @ objective.magnitudes
    if np.isfinite(loss.greatest_slope):
        box += sizes.sum_rounding * loss.greatest_slope * (objective.weights @ objective.magnitudes)
    else:  # a slope's square is at most twice the loss times the greatest curvature, and the total loss only falls
        lengths = np.sqrt(2 * loss.greatest_curvature * loss.at_zero * sizes.total_weight) * sizes.columns
        box += sizes.sum_rounding * lengths
    box += 4 * rule.roundoff * objective.penalty * sizes.coefficients
    # A step down a gradient g gains at least |g|²/2L, where L bounds the curvature. It stalls at twice the limit.
    curvature = loss.greatest_curvature * np.sum((sizes.columns / axes) ** 2) + objective.penalty[0]
    stall = np.sqrt(4 * curvature * rule.stall * sizes.total_weight)
    stall = np.maximum(stall, np.sqrt(rule.shortfall) * stall - side)  # the box holds a ball of radius `side`
    return replace(tolerance, box=box + side, axes=axes, radii=tolerance.radii + stall)


def _largest_entry(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for lbfgs and the Newton solvers, which leave no entry of the mean objective's gradient over tol."""
    return _descent(sizes, tolerance, np.ones_like(sizes.columns), sizes.rule.tol * sizes.total_weight)


def _relative_gradient(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for liblinear, whose gradient is at most tol times the smaller class's share of its length at 0."""
    objective, threat = sizes.clean, sizes.threat
    axes = np.sqrt(objective.penalty / objective.penalty[0])  # its intercept is a coefficient on a scaled column
    tolerance, kept = _descent(sizes, tolerance, axes), objective.weights > 0
    counts = [int((kept & (objective.y == label)).sum()) for label in (-1, 1)]
    touched = _worst_sums(sizes, np.ones(len(kept)))
    # This covers removals too: c/(n - t) is at most (c + t)/n, unless that is over 1.
    shares = np.minimum((max(min(counts), 1) + touched) / max(sum(counts), 1), 0.5)
    slopes = objective.weights * objective.loss.slope(objective.y, np.zeros(len(kept)))
    scaled_rows = np.sqrt((objective.X * objective.X) @ axes**-2)
    start = _after_changes(sizes, slopes @ objective.X / axes, np.abs(threat.slope_drops(objective)) * scaled_rows)
    if objective.masses is not None:  # every row's weight drifts as well
        drifts = np.pad(threat.weight_drifts(objective).clip(max=0.5), (0, len(kept) - threat.size), "edge")
        start += drifts * (
            sizes.objective.weights * np.abs(objective.loss.slope(objective.y, 0 * slopes)) @ scaled_rows
        )
    # It drops the rows without weight first. If that leaves one class, it does not train this objective.
    emptied = [
        threat.count(np.flatnonzero(kept & (objective.y == label)))
        for label in (-1, 1)
        if not kept.all() and threat.editable[kept & (objective.y == label)].all()
    ]
    most_changes = min(emptied, default=len(kept) + 1) - 1
    if objective.loss.name == "squared_hinge":  # LinearSVC may turn to its dual solver
        most_changes = min(most_changes, _most_while_tall(sizes))
    return replace(tolerance, radii=tolerance.radii + sizes.rule.tol * shares * start, most_changes=most_changes)


def _after_changes(sizes: Sizes, vector: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Bound the vector's length after k changes, for each k. Each change moves it by its row's ``moves``."""
    return np.linalg.norm(vector) + _worst_sums(sizes, moves) + sizes.objective.rounding * moves.sum()


def _worst_sums(sizes: Sizes, values: np.ndarray) -> np.ndarray:
    """Return the greatest sum of the values over k changes, for each k up to the number of rows."""
    sums = sizes.threat.worst_sums(values)
    return np.pad(sums, (0, len(values) + 1 - len(sums)), "edge")


def _normal_equations(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for rounding in XᵀX w = Xᵀy: entry (i, j) is off by a small share of two columns' lengths' product."""
    columns, root_weight = sizes.columns, np.sqrt(sizes.total_weight)
    by_penalty = 2 * np.linalg.norm(columns[: sizes.n_features]) * sizes.coefficients + root_weight
    weighted_size = by_penalty  # Σ column length·|coefficient|, the intercept included
    if sizes.stays_definite:
        weighted_size = np.minimum(by_penalty, 1.5 * root_weight * sizes.spread)
    return replace(tolerance, box=sizes.sum_rounding * columns * (weighted_size + root_weight))


def _kernel_equations(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for rounding in (X Xᵀ + alpha) c = y, which acts like noise on the labels, and then in w = Xᵀc."""
    alpha = sizes.objective.penalty[0]
    dual_error = sizes.sum_rounding * np.sqrt(sizes.total_weight) / alpha
    trace = np.sum(sizes.columns**2) + len(sizes.rows) * alpha
    return _drifting(sizes, replace(tolerance, label_noise=2 * dual_error * trace), 2 * dual_error * sizes.columns)


def _drifting(sizes: Sizes, tolerance: Tolerance, drift: np.ndarray) -> Tolerance:
    """Add these errors in the coefficients, and that of the intercept which is computed from them."""
    objective = sizes.objective
    if objective.has_intercept:
        means = objective.weights @ objective.magnitudes / sizes.total_weight
        if sizes.metric is None:  # changes alter the weights, and so the means
            means = largest_cells(objective.X)
        drift = np.append(drift[:-1], means[:-1] @ drift[:-1] + sizes.sum_rounding * sizes.intercept)
    return replace(tolerance, drift=tolerance.drift + drift)


def _most_while_tall(sizes: Sizes) -> int:
    """Count the changes that leave as many rows as columns, if there are so many now. Solvers choose by that."""
    spare_rows = len(sizes.rows) - sizes.n_features
    if spare_rows < 0 or not isinstance(sizes.threat, Removal):
        return len(sizes.rows)
    return int((sizes.threat.most_rows[1:] <= spare_rows).sum())


def _smaller_system(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for rounding in the smaller of the two systems, which is the one that scikit-learn solves."""
    if sizes.n_features <= len(sizes.rows):
        return _normal_equations(sizes, replace(tolerance, most_changes=_most_while_tall(sizes)))
    if isinstance(sizes.threat, Removal):  # columns may vanish with the rows, until either system is the smaller
        tolerance = _normal_equations(sizes, tolerance)
    return _kernel_equations(sizes, tolerance)


def _while_definite(sizes: Sizes, tolerance: Tolerance, by_rows: bool) -> Tolerance:
    """Cover only changes after which rounding takes under a quarter from the system's matrix, in any direction.

    Beyond them it may be nearly singular, and the fit of any length. The penalty may show this alone, or ``by_rows``.
    """
    clean, threat, rule = sizes.clean, sizes.threat, sizes.rule
    if rule.longest is not None or not rule.least_singular:  # a length is assumed, as it is in formats 1 and 2
        return tolerance
    if sizes.sum_rounding * np.sum(sizes.columns[: sizes.n_features] ** 2) < clean.penalty[0] / 4:
        return tolerance
    weights, removes = clean.weights, isinstance(threat, Removal)
    weights = weights if removes else np.minimum(weights, threat.changed_weights(clean))
    weights = weights * (1 if clean.masses is None else 0.5)
    least, greatest = (LEAST_SCALE, GREATEST_SCALE) if clean.standardised else (1, 1)
    if not by_rows or (metric := Metric.best(clean.with_penalty(least**2 * clean.penalty), weights)) is None:
        return replace(tolerance, most_changes=-1)
    leverages = removes * weights * metric.norms(clean.X) ** 2  # the share of the matrix that a removal can take
    lost = sizes.sum_rounding * (greatest * metric.box_norm(sizes.columns)) ** 2
    most = int((lost < (1 - _worst_sums(sizes, leverages)) / 4).sum()) - 1
    return replace(tolerance, most_changes=min(tolerance.most_changes, most))


def _cholesky(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for the cholesky solver, and for svd, which takes over if XᵀX + Λ cannot be factored.

    For X Xᵀ + alpha it is lstsq. That needs no allowance: by then the label noise is longer than the labels.
    """
    tolerance = _smaller_system(sizes, tolerance)
    tolerance = _while_definite(sizes, tolerance, by_rows=sizes.n_features <= len(sizes.rows))
    return _svd(sizes, tolerance) if sizes.rule.least_singular and not sizes.stays_definite else tolerance


def _svd(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for svd, whose fit is exact for rows that are off by a small share of their total length."""
    error, root_weight = sizes.sum_rounding * np.linalg.norm(sizes.columns), np.sqrt(sizes.total_weight)
    tolerance = replace(
        tolerance,
        axes=np.ones_like(sizes.columns),
        radii=tolerance.radii + (error + sizes.rule.least_singular) * root_weight,
        label_noise=tolerance.label_noise + error * (sizes.coefficients + 1),
    )
    return _drifting(sizes, tolerance, np.full_like(sizes.columns, sizes.sum_rounding * sizes.coefficients))


def _eigen(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for RidgeClassifierCV's decomposition of X, XXᵀ or XᵀX. The last is off by a share of its trace."""
    if sizes.n_features >= len(sizes.rows):
        tolerance = _kernel_equations(sizes, tolerance)
    else:  # it turns to XXᵀ once that is no larger
        tolerance = replace(tolerance, most_changes=_most_while_tall(sizes) - 1)
    tolerance = _while_definite(sizes, tolerance, by_rows=False)
    tolerance, length = _svd(sizes, tolerance), np.linalg.norm(sizes.columns)
    tolerance = replace(tolerance, radii=tolerance.radii + sizes.sum_rounding * length**2 * sizes.coefficients)
    by_inverse = sizes.sum_rounding * length * np.sqrt(sizes.total_weight) / sizes.objective.penalty[0]
    return _drifting(sizes, tolerance, np.full_like(sizes.columns, by_inverse))


def _relative_residual(sizes: Sizes, tolerance: Tolerance) -> Tolerance:
    """Allow for conjugate gradients on either system, whose residual is at most tol times the right-hand side."""
    objective, tol, tolerance = sizes.objective, sizes.rule.tol, _smaller_system(sizes, tolerance)
    if sizes.n_features > len(sizes.rows):
        tolerance = replace(tolerance, label_noise=tolerance.label_noise + tol * np.sqrt(sizes.total_weight))
        if not isinstance(sizes.threat, Removal):
            return tolerance
    axes, mean = np.ones_like(sizes.columns), np.zeros_like(sizes.columns)
    if objective.has_intercept:  # the rows are centred, and the intercept is then solved for exactly
        axes[-1], mean = 0, objective.weights @ objective.X / sizes.total_weight
    if sizes.metric is None:  # the changes move the mean too, so only Cauchy and Schwarz bound the right-hand side
        right_side = np.sqrt(sizes.total_weight) * np.linalg.norm(sizes.columns)
        return replace(tolerance, axes=axes, radii=tolerance.radii + tol * right_side)
    targets = objective.weights * objective.y
    moves = np.abs(sizes.threat.slope_drops(objective)) * (sizes.rows + np.linalg.norm(mean))
    right_side = _after_changes(sizes, targets @ objective.X - targets.sum() * mean, moves)
    return replace(tolerance, axes=axes, radii=tol * right_side)


TESTS: dict[str, Callable[[Sizes, Tolerance], Tolerance]] = {
    "largest entry": _largest_entry,
    "relative gradient": _relative_gradient,
    "cholesky": _cholesky,
    "svd": _svd,
    "eigen": _eigen,
    "relative residual": _relative_residual,
}
DESCENT_TESTS = ("largest entry", "relative gradient")
