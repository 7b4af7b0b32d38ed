"""Anneal a smooth 0-1 loss for many hyperplanes at once, in float32, with two matrix products a step.

The number of errors has no gradient, so each row's step from right to wrong is smoothed over a width that shrinks
as the temperature falls. A far row then has no pull, as under the 0-1 loss and unlike any convex one. See
docs/reference/methods.md, "`bounds`: upper bounds".
"""

from dataclasses import dataclass

import numpy as np

from flipbound.utils.deadline import Deadline
from flipbound.utils.jit import compiled, subroutine
from flipbound.utils.matrices import Matrix

MOMENTUM = 0.9
ROWS_AT_ONCE = 1024  # scores of this many rows stay in the cache between the two products
REFRESH = 20  # steps between passes over all rows
REACH = 6.0  # a right row this many widths from every hyperplane has no pull (under 1e-3)
TARGET_MARGIN = 1e-5  # well above float32 rounding, well below the gap between neighbouring rows
STEPS_PER_ROW = 5  # a handful of rows needs no long schedule
SCALE_SAMPLE = 512  # rows whose median score sets a hyperplane's scale


@dataclass(frozen=True)
class CoolingSchedule:
    """The temperature falls geometrically; each step moves ``pace`` temperatures along the sphere."""

    hot: float
    cold: float
    steps: int
    pace: float


@compiled
def _weigh(
    scores: np.ndarray, copies: np.ndarray, right_steepness: np.ndarray, wrong_steepness: np.ndarray, errors: np.ndarray
) -> None:
    """Turn scores into each row's pull on each hyperplane, in place, and count the errors."""
    zero, one = np.float32(0), np.float32(1)
    for i in range(scores.shape[0]):
        count = copies[i]
        for j in range(scores.shape[1]):
            score, on_right, on_wrong = scores[i, j], right_steepness[j], wrong_steepness[j]
            wrong = score <= 0
            u = score * (on_wrong if wrong else on_right)
            pull = one / (one + u * u)
            errors[j] += count if wrong else zero
            scores[i, j] = count * pull * (one if wrong else pull)


def anneal(
    rows: Matrix,
    copies: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray | None,
    skews: np.ndarray,
    schedule: CoolingSchedule,
    deadline: Deadline,
) -> tuple[np.ndarray, np.ndarray]:
    """The best direction seen from each start, and its number of wrong rows.

    Parameters
    ----------
    rows, copies : float32 arrays of shape (m, k) and (m,)
        Preconditioned rows, and how many training rows each stands for.
    starts, targets : arrays of shape (n, k)
        Hyperplane j starts at ``starts[j]`` and keeps the unit vector ``targets[j]`` on its right side.
    skews : array of shape (n,)
        How many times further the loss reaches on the wrong side than on the right. No one value
        suits all data: wide tables with few errors want 4, noisy narrow ones 1/2.
    """
    steps = min(schedule.steps, STEPS_PER_ROW * len(copies))
    theta = np.array(starts, np.float32, order="C")
    targets = np.zeros_like(theta) if targets is None else np.ascontiguousarray(targets, np.float32)
    velocity = np.zeros_like(theta)
    sample = rows[:: -(-len(copies) // SCALE_SAMPLE)]
    skew = np.sqrt(skews, dtype=np.float32)
    temperatures = np.geomspace(schedule.hot, schedule.cold, steps, dtype=np.float32)
    stride = schedule.pace * rows.shape[1] ** 0.5  # a unit step changes a typical score by 1/√k
    everything = _pieces(rows, copies)
    _project(theta, targets)
    best, fewest = theta.copy(), np.full(len(theta), np.inf)

    for first in range(0, steps, REFRESH):
        # Temperatures are relative to a typical score. A hyperplane that leans on a few odd rows scores
        # all others near zero, and would never cool on an absolute scale.
        scale = np.median(np.abs(sample @ theta.T), axis=0) + np.float32(1e-6)
        scaled = theta / (REACH * temperatures[first] * scale / np.minimum(skew, 1.0))[:, None]
        near = np.flatnonzero(np.concatenate([(scaled @ piece.T).min(axis=0) < 1 for piece, _ in everything]))
        pieces = _pieces(rows[near], copies[near])
        best_seen, fewest_seen = theta.copy(), np.full(len(theta), np.inf)
        for temperature in temperatures[first : first + REFRESH]:
            width = temperature * scale
            steepness = skew / width, 1 / (skew * width)
            columns = np.ascontiguousarray(theta.T)
            errors, gradient = np.zeros(len(theta), np.float32), np.zeros_like(theta)
            for piece, piece_copies in pieces:
                pull = piece @ columns
                _weigh(pull, piece_copies, *steepness, errors)
                gradient += pull.T @ piece
            _step(theta, velocity, gradient, targets, stride * width, errors, best_seen, fewest_seen)
        # Rows that were left out may have crossed, so the count that decides is taken on all rows.
        fewest_seen = sum((counts @ (piece @ best_seen.T <= 0) for piece, counts in everything), np.zeros(len(theta)))
        better = fewest_seen < fewest
        best[better], fewest[better] = best_seen[better], fewest_seen[better]
        if deadline.passed:
            break
    return best, fewest


@subroutine
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subroutine
def _add(a: np.ndarray, keep: float, b: np.ndarray, amount: float) -> None:
    """a = keep * a + amount * b."""
    for i in range(len(a)):
        a[i] = keep * a[i] + amount * b[i]


@compiled
def _project(theta: np.ndarray, targets: np.ndarray) -> None:
    """Put each direction on its target's right side, and on the unit sphere."""
    for j in range(len(theta)):
        hyperplane = theta[j]
        _add(hyperplane, 1.0, targets[j], max(TARGET_MARGIN - _dot(hyperplane, targets[j]), 0.0))
        _add(hyperplane, 1 / (np.sqrt(_dot(hyperplane, hyperplane)) + 1e-30), hyperplane, 0.0)


@compiled
def _step(
    theta: np.ndarray,
    velocity: np.ndarray,
    gradient: np.ndarray,
    targets: np.ndarray,
    lengths: np.ndarray,
    errors: np.ndarray,
    best_seen: np.ndarray,
    fewest_seen: np.ndarray,
) -> None:
    """Note each direction that leads, then move it along the sphere without pushing through its target."""
    for j in range(len(theta)):
        hyperplane, pull = theta[j], gradient[j]
        if errors[j] < fewest_seen[j]:
            fewest_seen[j] = errors[j]
            _add(best_seen[j], 0.0, hyperplane, 1.0)
        _add(pull, 1.0, hyperplane, -_dot(pull, hyperplane))
        if _dot(hyperplane, targets[j]) < 3 * TARGET_MARGIN:
            _add(pull, 1.0, targets[j], -min(_dot(pull, targets[j]), 0.0))
        _add(velocity[j], MOMENTUM, pull, 1 / (np.sqrt(_dot(pull, pull)) + 1e-30))
        _add(hyperplane, 1.0, velocity[j], np.float64(lengths[j]))
    _project(theta, targets)


def _pieces(rows: Matrix, copies: np.ndarray) -> list[tuple[Matrix, np.ndarray]]:
    if not isinstance(rows, np.ndarray):
        return [(rows, copies)]
    return [(rows[i : i + ROWS_AT_ONCE], copies[i : i + ROWS_AT_ONCE]) for i in range(0, len(rows), ROWS_AT_ONCE)]
