"""The points of least energy, from which the checker draws its lines.

Each is the minimum of a convex function. Thousands are needed, so they are found side by
side in single precision, by L-BFGS (Nocedal and Wright, "Numerical Optimization", chapter 7) from one shared
preconditioner. SciPy's takes one problem at a time, and would spend its time outside BLAS.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from flipbound.evidence.audit.energy.minorants import Lines, Minorants
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.losses import Logistic
from flipbound.evidence.audit.softmax import SoftmaxTerms, Tangents, class_moves, divergences, row_sums
from flipbound.utils.matrices import Matrix

MEMORY = 8
FEWEST_POINTS, FEWEST_CELLS, FULLEST = 12, 400_000, 0.4  # for which the compiled sum is the quicker one
HOMOGENEITY = 1.7  # an energy grows about as this power of the step
CELLS_AT_ONCE = 1 << 16  # points x rows: stays in the cache

# From points to their values and gradients.
Function = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Envelope:
    """The sum of the checker's lines at a point, in single precision: a convex function under the tilted energy."""

    minorants: Minorants
    X: Matrix
    rows: np.ndarray  # the constants of each row, stacked

    @classmethod
    def of(cls, minorants: Minorants, single_X: Matrix) -> Envelope:
        terms, merged = minorants.terms, minorants.terms.merged
        # Where a tangent has to be lowered, the knees have met, so the line is the same at every point.
        knees = np.array([minorants.knees.min(axis=0), minorants.knees[1]])
        slopes, offsets = minorants.row_lines(knees[1])
        values, tangents = minorants.row_energy(knees[1])
        lowered = slopes - tangents, offsets - (tangents * knees[1] - values)
        rows = [*knees, merged.y, terms.scores, terms.slopes, minorants.shifts, merged.weights, *lowered]
        return cls(minorants, single_X, np.array(rows, np.float32))

    @cached_property
    def _compiled_rows(self) -> sparse.csr_array | None:
        """The rows for the compiled sum, if they are many and mostly zeros."""
        cells, is_logistic = math.prod(self.X.shape), isinstance(self.minorants.terms.merged.loss, Logistic)
        if is_logistic and cells >= FEWEST_CELLS and (self.X != 0).sum() <= FULLEST * cells:
            return sparse.csr_array(self.X)
        return None

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high, labels, scores, clean_slopes, shifts, weights, extra_slopes, extra_offsets = self.rows
        gradients, offsets = self.minorants.penalty_lines(points)
        totals = np.vecdot(gradients, points) - offsets.sum(axis=1) - float(extra_offsets @ weights)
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
            levers = touching + shifts
            slopes *= levers
            slopes += rises
            totals[start : start + step] += (levers * rises + slopes * (u - touching) + extra_slopes * u) @ weights
            np.multiply(slopes + extra_slopes, weights, out=u)
        return totals, gradients + moves @ self.X


def resistance(minorants: Minorants, point: np.ndarray) -> np.ndarray:
    """Return how the least tilted energy grows with the tilt at its point: Σ q·x, plus the penalty's like term.

    Beyond a knee, a line stands for a mixture of the knee and the box's end.
    """
    terms, merged = minorants.terms, minorants.terms.merged
    u, (low, high) = merged.X @ point, minorants.ends[:, : terms.n_rows]
    knees = np.minimum(np.maximum(u, minorants.knees[0]), minorants.knees[1])
    ends = np.where(u > knees, high, low)
    shares = np.divide(u - knees, ends - knees, out=np.zeros_like(u), where=ends != knees).clip(0, 1)
    at_knees, at_ends = merged.loss.derivatives(merged.y, terms.scores + np.array([knees, ends]))[0] - terms.slopes
    return (merged.weights * (at_knees + shares * (at_ends - at_knees))) @ merged.X + merged.penalty * point


@dataclass(frozen=True, eq=False)
class SoftmaxEnergy:
    """The checker's energy for a softmax, in single precision."""

    terms: SoftmaxTerms
    X: Matrix

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs, weights = (part.astype(np.float32) for part in (self.terms.log_probabilities, self.terms.rows.weights))
        penalty, moves = self.terms.merged.penalty, class_moves(self.X, points.astype(np.float32))
        totals, probabilities = points**2 @ penalty, np.exp(logs)
        for i, move in enumerate(moves):
            values, slopes = divergences(logs, probabilities, move)
            totals[i] += values @ weights
            np.multiply(slopes, weights, out=move)
        return totals, 2 * penalty * points + row_sums(self.X, moves)


def single_precision(terms: Terms) -> Matrix:
    return (terms.rows if isinstance(terms, SoftmaxTerms) else terms.merged).X.astype(np.float32)


def energy_under(lines: Lines, single_X: Matrix) -> Function:
    """Return the convex function that these lines are the tangents of."""
    if isinstance(lines, Tangents):
        return SoftmaxEnergy(lines.terms, single_X)
    assert isinstance(lines, Minorants)
    return Envelope.of(lines, single_X)


def nearest_point(
    energy: Function, normal: np.ndarray, start: np.ndarray, T: Matrix, accuracy: float, steps: int
) -> np.ndarray:
    """Find a point near the energy's minimum, among those whose product with the normal is the start's."""
    unit = normal @ T / np.linalg.norm(normal @ T)

    def on_plane(points: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, gradients = energy(points)
        across = (whitened := gradients @ T) @ unit
        along = whitened - across[:, None] * unit
        return values, along, np.linalg.norm(along, axis=1) <= accuracy * np.abs(across)

    return _lbfgs(on_plane, start[None], T, steps)[0]


def furthest_points(
    energy: Function,
    normals: np.ndarray,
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

    whitened = normals @ T
    return _lbfgs(rewarded, whitened @ T.T * (np.sqrt(aim) / np.linalg.norm(whitened, axis=1, keepdims=True)), T, steps)


def _lbfgs(
    function: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]],
    starts: np.ndarray,
    T: Matrix,
    steps: int,
) -> np.ndarray:
    """Minimise by L-BFGS. ``function`` maps points and positions to values, gradients times T, and which may stop."""
    points, waiting, lengths = starts.copy(), np.arange(len(starts)), np.ones(len(starts))
    values, gradients, done = function(points, waiting)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(steps):
        if not (going := ~done).any():
            break
        waiting, values, gradients, lengths = (part[going] for part in (waiting, values, gradients, lengths))
        history = [(step[going], change[going]) for step, change in history[-MEMORY:]]
        step = -lengths[:, None] * _quasi_newton(gradients, history)
        trials = points[waiting] + step @ T.T
        trial_values, trial_gradients, done = function(trials, waiting)
        finite = np.isfinite(trial_values)
        history.append((step, (trial_gradients - gradients) * finite[:, None]))  # a failed step shows curvature too
        # Single precision hides small gains, but a convex function has fallen if it still falls at the step's end.
        better = finite & ((trial_values < values) | (np.vecdot(trial_gradients, step) < 0))
        points[waiting[better]], values[better], gradients[better] = (
            trials[better],
            trial_values[better],
            trial_gradients[better],
        )
        lengths, done = np.where(better, np.minimum(2 * lengths, 1), lengths / 2), done & better
    return points


def _quasi_newton(gradients: np.ndarray, history: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Multiply the gradients by the estimated inverse Hessian, with the two-loop recursion."""

    def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return np.divide(above, below, out=np.zeros_like(above), where=below > 0)[:, None]

    direction, shares = gradients.copy(), []
    for step, change in reversed(history):
        shares.append(ratio(np.vecdot(step, direction), np.vecdot(step, change)))
        direction -= shares[-1] * change
    scale = ratio(np.vecdot(*history[-1]), np.vecdot(history[-1][1], history[-1][1])) if history else 0
    direction *= np.where(scale > 0, scale, 0.3)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction += (share - ratio(np.vecdot(change, direction), np.vecdot(step, change))) * step
    return direction
