"""The points of least energy, from which the checker draws its lines.

Each is the minimum of a convex function. Thousands are needed, so they are found side by
side in single precision, by L-BFGS (Nocedal and Wright, "Numerical Optimization", chapter 7) from one shared
preconditioner. SciPy's takes one problem at a time, and would spend its time outside BLAS.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from flipbound._audit.newton import inverse_hessian
from flipbound.evidence.audit.energy.minorants import Lines, Minorants
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.losses import Logistic
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.softmax import SoftmaxTerms, Tangents, row_sums
from flipbound.utils.matrices import Matrix

MEMORY = 8
TEMPERATURE = 2.0
FEWEST_POINTS, FEWEST_CELLS, FULLEST = 12, 400_000, 0.4  # for which the compiled sum is the quicker one
HOMOGENEITY = 1.7  # an energy grows about as this power of the step
CELLS_AT_ONCE = 1 << 16  # points x rows: stays in the cache

# From points to their values and gradients.
Function = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Envelope:
    """The sum of the checker's lines at a point, in single precision: a convex function under the untilted energy."""

    minorants: Minorants
    X: Matrix
    rows: np.ndarray  # the constants of each row, stacked

    @classmethod
    def of(cls, minorants: Minorants, single_X: Matrix) -> Envelope:
        terms, merged = minorants.terms, minorants.terms.merged
        rows = [*minorants.knees, merged.y, terms.scores, terms.slopes, merged.weights]
        return cls(minorants, single_X, np.array(rows, np.float32))

    @cached_property
    def _compiled_rows(self) -> sparse.csr_array | None:
        """The rows for the compiled sum, if they are many and mostly zeros."""
        cells, is_logistic = math.prod(self.X.shape), isinstance(self.minorants.terms.merged.loss, Logistic)
        if is_logistic and cells >= FEWEST_CELLS and (self.X != 0).sum() <= FULLEST * cells:
            return sparse.csr_array(self.X)
        return None

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high, labels, scores, clean_slopes, weights = self.rows
        gradients, offsets = self.minorants.penalty_lines(points)
        totals = np.vecdot(gradients, points) - offsets.sum(axis=1)
        if len(points) >= FEWEST_POINTS and self._compiled_rows is not None:
            from flipbound._audit.provers.sparse_descent import row_totals  # only now, as it loads the compiler

            values, slopes = row_totals(self._compiled_rows, self.rows, points)
            return totals + values, gradients + slopes
        moves, step = points.astype(np.float32) @ self.X.T, max(1, CELLS_AT_ONCE // len(labels))
        for start in range(0, len(points), step):
            u = moves[start : start + step]
            touching = np.minimum(np.maximum(u, low), high)
            rises, slopes = self.minorants.terms.merged.loss.derivatives(labels, scores + touching)
            rises -= clean_slopes
            slopes *= touching
            slopes += rises
            totals[start : start + step] += (touching * rises + slopes * (u - touching)) @ weights
            np.multiply(slopes, weights, out=u)
        return totals, gradients + moves @ self.X


@dataclass(frozen=True, eq=False)
class SoftmaxEnergy:
    """The sum of a softmax's planes at a point, in single precision."""

    tangents: Tangents
    X: Matrix

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms = self.tangents.terms
        totals, gradients = points**2 @ terms.penalty, 2 * terms.penalty * points
        weights = terms.merged.weights.astype(np.float32)
        for some, moves, planes in self.tangents.planes(self.X, points):
            totals[some] += (np.einsum("pcr,pcr->pr", planes.slopes, moves) - planes.offsets) @ weights
            gradients[some] += row_sums(self.X, weights * planes.slopes)
        return totals, gradients


def single_precision(terms: Terms) -> Matrix:
    X = terms.merged.X.astype(np.float32)
    return np.asfortranarray(X) if isinstance(terms, SoftmaxTerms) and isinstance(X, np.ndarray) else X


def preconditioner(terms: Terms, moves: np.ndarray) -> Matrix:
    """Return a T for which T Tᵀ is about the inverse curvature of the energy, where the terms move about this far.

    Rows that the clean fit is sure of stir once it moves, so the curvature is that of a less confident fit.
    """
    merged = terms.merged
    if isinstance(terms, SoftmaxTerms):
        probabilities = softmax(terms.log_probabilities / TEMPERATURE, axis=0)
        T = np.linalg.cholesky(inverse_hessian(merged.with_penalty(2 * merged.penalty), probabilities))
        if merged.has_intercept:  # nothing resists a common shift of the intercepts, so rounding would steer it
            intercepts = T[merged.X.shape[1] - 1 :: merged.X.shape[1]]
            intercepts -= intercepts.mean(axis=0)
        return T
    curvature = merged.curvature(terms.scores / TEMPERATURE) / TEMPERATURE
    metric = None if merged.l1_penalty.any() else Metric.best(merged, curvature)  # only the terms' own counts an L1
    return (metric or terms.metric(moves)).T


def energy_under(lines: Lines, single_X: Matrix) -> Function:
    """Return the convex function that these lines are the tangents of."""
    if isinstance(lines, Tangents):
        return SoftmaxEnergy(lines, single_X)
    assert isinstance(lines, Minorants)
    return Envelope.of(lines, single_X)


def furthest_points(
    energy: Function,
    normals: np.ndarray,
    starts: np.ndarray,
    T: Matrix,
    aim: float,
    is_done: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    steps: int,
) -> np.ndarray:
    """Find, for each normal, a point with an energy of about ``aim`` that takes its score furthest.

    That is the minimum of the energy less a multiple of the score's logarithm. ``is_done`` is given the positions of
    some normals, their scores, and the gradients there, in units of the score.
    """
    weight = HOMOGENEITY * aim

    def rewarded(points: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (values, gradients), scores = energy(points), np.vecdot(normals[which], points)
        positive = np.maximum(scores, 1e-12)[:, None]
        gradients -= weight * normals[which] / positive
        values = np.where(scores > 0, values - weight * np.log(positive[:, 0]), np.inf)
        return values, gradients @ T, is_done(which, scores, gradients * positive / weight)

    return _lbfgs(rewarded, starts, T, steps)


def _lbfgs(
    function: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]],
    starts: np.ndarray,
    T: Matrix,
    steps: int,
) -> np.ndarray:
    """Minimise by L-BFGS. ``function`` maps points and positions to values, gradients times T, and which may stop."""
    points, waiting, lengths = starts.copy(), np.arange(len(starts)), np.ones(len(starts))
    values, gradients, done = function(points, waiting)
    secants = Secants()
    for _ in range(steps):
        if not (going := ~done).any():
            break
        waiting, values, gradients, lengths = (part[going] for part in (waiting, values, gradients, lengths))
        secants.keep(going)
        step = -lengths[:, None] * secants.solve(gradients)
        trials = points[waiting] + step @ T.T
        trial_values, trial_gradients, done = function(trials, waiting)
        finite = np.isfinite(trial_values)
        secants.add(step, (trial_gradients - gradients) * finite[:, None])  # a failed step shows curvature too
        # Single precision hides small gains, but a convex function has fallen if it still falls at the step's end.
        better = finite & ((trial_values < values) | (np.vecdot(trial_gradients, step) < 0))
        points[waiting[better]], values[better], gradients[better] = (
            trials[better],
            trial_values[better],
            trial_gradients[better],
        )
        lengths, done = np.where(better, np.minimum(2 * lengths, 1), lengths / 2), done & better
    return points


@dataclass(eq=False)
class Secants:
    """The last steps of L-BFGS and their changes in the gradient, for one function or for many side by side."""

    scale: float | np.ndarray = 0.3  # the inverse curvature in directions that no step has tried
    pairs: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        product = np.vecdot(step, change)[..., None]
        inverse = np.divide(1, product, out=np.zeros_like(product), where=product > 0)
        self.scale = np.where(product > 0, product / (np.vecdot(change, change)[..., None] + 1e-300), self.scale)
        self.pairs = [*self.pairs[1 - MEMORY :], (step, change, inverse)]

    def keep(self, functions: np.ndarray) -> None:
        if self.pairs and not functions.all():
            self.scale = np.asarray(self.scale)[functions]
            self.pairs = [
                (step[functions], change[functions], inverse[functions]) for step, change, inverse in self.pairs
            ]

    def solve(self, gradients: np.ndarray) -> np.ndarray:
        """Multiply the gradients by the estimated inverse Hessian, with the two-loop recursion."""
        direction, shares = gradients.copy(), []
        for step, change, inverse in reversed(self.pairs):
            shares.append(np.vecdot(step, direction)[..., None] * inverse)
            direction -= shares[-1] * change
        direction *= self.scale
        for (step, change, inverse), share in zip(self.pairs, reversed(shares), strict=True):
            direction += (share - np.vecdot(change, direction)[..., None] * inverse) * step
        return direction
