"""The points of least energy, from which the checker draws its lines.

Each is the minimum of a convex function on a plane z·Δ = constant. Thousands are needed, so they are found side by
side in single precision, by L-BFGS (Nocedal and Wright, "Numerical Optimization", chapter 7) from one shared
preconditioner. SciPy's takes one problem at a time, and would spend its time outside BLAS.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flipbound.evidence.audit.classes.softmax import SoftmaxTerms, Tangents, class_moves, divergences, row_sums
from flipbound.evidence.audit.energy.minorants import Lines, Minorants
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.metric import Metric
from flipbound.utils.matrices import Matrix

MEMORY = 8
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

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high, labels, scores, clean_slopes, shifts, weights, extra_slopes, extra_offsets = self.rows
        gradients, offsets = self.minorants.penalty_lines(points)
        totals = np.vecdot(gradients, points) - offsets.sum(axis=1) - float(extra_offsets @ weights)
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


@dataclass(frozen=True, eq=False)
class SoftmaxEnergy:
    """The checker's energy for a softmax, in single precision."""

    terms: SoftmaxTerms
    X: Matrix

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs, weights = (part.astype(np.float32) for part in (self.terms.log_probabilities, self.terms.rows.weights))
        penalty, moves = self.terms.merged.penalty, class_moves(self.X, points.astype(np.float32))
        totals = points**2 @ penalty
        for i, move in enumerate(moves):
            values, slopes = divergences(logs, move)
            totals[i] += values @ weights
            np.multiply(slopes, weights, out=move)
        return totals, 2 * penalty * points + row_sums(self.X, moves)


def single_precision(terms: Terms) -> Matrix:
    return (terms.rows if isinstance(terms, SoftmaxTerms) else terms.merged).X.astype(np.float32)


def energy_under(lines: Lines, single_X: Matrix) -> Function:
    """The convex function that these lines are the tangents of."""
    if isinstance(lines, Tangents):
        return SoftmaxEnergy(lines.terms, single_X)
    assert isinstance(lines, Minorants)
    return Envelope.of(lines, single_X)


def least_on_planes(
    function: Function,
    normals: np.ndarray,
    starts: np.ndarray,
    metric: Metric,
    accuracy: float | np.ndarray,
    steps: int,
) -> np.ndarray:
    """For each start, a point near the function's minimum among those with the same product with its normal.

    A search ends when the gradient along the plane is ``accuracy`` times that across it, in the metric.
    """
    T = metric.T

    def along_plane(gradients: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        whitened = gradients @ T
        across = np.vecdot(whitened, units)
        return whitened - across[:, None] * units, across

    units = normals @ T
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    points, waiting = starts.copy(), np.arange(len(starts))
    values, gradients = function(points)
    gradients, across = along_plane(gradients, units)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    lengths = np.ones(len(points))
    for _ in range(steps):
        going = np.linalg.norm(gradients, axis=1) > np.broadcast_to(accuracy, len(points))[waiting] * np.abs(across)
        if not going.any():
            break
        waiting, units, values, gradients, across, lengths = (
            part[going] for part in (waiting, units, values, gradients, across, lengths)
        )
        history = [(step[going], change[going]) for step, change in history[-MEMORY:]]
        step = -lengths[:, None] * _quasi_newton(gradients, history)
        trials = points[waiting] + step @ T.T
        trial_values, trial_gradients = function(trials)
        trial_gradients, trial_across = along_plane(trial_gradients, units)
        history.append((step, trial_gradients - gradients))  # a step that fails still shows the curvature
        # Single precision hides small gains, but a convex function has fallen if it still falls at the step's end.
        better = (trial_values < values) | (np.vecdot(trial_gradients, step) < 0)
        points[waiting[better]], values[better] = trials[better], trial_values[better]
        gradients[better], across[better] = trial_gradients[better], trial_across[better]
        lengths = np.where(better, np.minimum(2 * lengths, 1), lengths / 2)
    return points


def _quasi_newton(gradients: np.ndarray, history: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The two-loop recursion."""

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
