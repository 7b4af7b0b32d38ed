"""For each row, the hyperplane under which it carries the greatest share of the deficit.

Row i's direction φ minimises  H(φ) - c·log(-a_i·φ),  where H is the deficit with its corners rounded off (a Huber
loss). At the minimum the rows, each times its slope, add up to a_i times c / (-a_i·φ). The slopes are at most 1, so
the row's share is -a_i·φ / c. A larger c makes φ longer, so that the rounded corners matter less and the descent
is slower. See docs/reference/methods.md, "`bounds`: shares".
"""

import numpy as np

from flipbound.evidence.bounds.shares import ROWS_AT_ONCE, slopes
from flipbound.utils.deadline import Deadline

FIRST_STEP, LONGEST_STEP = 0.3, 3.0  # times the sharpness, whose inverse is about the curvature in whitened rows
TRUST = 0.3  # the most that one step may change a direction, and its own row's score, as a fraction
OVERSHOT = 1.8  # times the length at which the slope would vanish; at 2 a step gains nothing
STEPS = 80
TINY = 1e-20


def descend(
    rows: np.ndarray, directions: np.ndarray, c: float, sharpness: float, tolerance: float, deadline: Deadline
) -> np.ndarray:
    """Improve the directions in place, and return the shares that they suggest.

    This is BFGS with a memory of one step, for all rows at once, so that the work is two matrix products a step. A row
    stops once its equation holds to the relative ``tolerance``. Most soon do, so the later steps cost little.
    """
    rows = rows.astype(np.float32)
    active, own, best = np.arange(len(rows)), rows, directions.copy()
    gradient = _gradient(rows, own, best, c, deadline)
    step = -FIRST_STEP * sharpness * gradient
    for _ in range(STEPS):
        scores = _dot(own, best)
        moving = (_dot(gradient, gradient) > (tolerance * c / scores) ** 2 * _dot(own, own))[:, 0]
        if not moving.any() or deadline.passed:
            break
        active, own, best, gradient, step, scores = (a[moving] for a in (active, own, best, gradient, step, scores))
        stride = np.maximum(np.sqrt(_dot(step, step) / _dot(best, best)), abs(_dot(own, step) / scores))
        step *= TRUST / np.maximum(stride, TRUST)

        change = _gradient(rows, own, best + step, c, deadline) - gradient
        # The loss itself is too coarse in single precision, so an overshoot is told from the slopes along the step.
        taken = _dot(change, step) < -OVERSHOT * _dot(gradient, step)
        best += taken * step
        gradient += taken * change
        directions[active] = best
        step = _bfgs_step(gradient, step, change, LONGEST_STEP * sharpness)
    return -_dot(rows, directions)[:, 0] / c


def _gradient(rows: np.ndarray, own: np.ndarray, directions: np.ndarray, c: float, deadline: Deadline) -> np.ndarray:
    gradient = -c / _dot(own, directions) * own
    for start in range(0, len(own), ROWS_AT_ONCE):
        if not deadline.passed:
            gradient[start : start + ROWS_AT_ONCE] -= slopes(rows, directions[start : start + ROWS_AT_ONCE]) @ rows
    return gradient


def _bfgs_step(gradient: np.ndarray, last: np.ndarray, change: np.ndarray, longest: float) -> np.ndarray:
    """The two-loop recursion, from the last step and the change in the gradient over it."""
    squared = np.maximum(_dot(change, change), TINY)
    curvature = np.maximum(_dot(last, change), _dot(last, last) / (10 * longest) + TINY)
    along = _dot(last, gradient) / curvature
    step = (gradient - along * change) * np.minimum(curvature / squared, longest)
    return -step - (along - _dot(change, step) / curvature) * last


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row, as a column."""
    return np.einsum("ij,ij->i", first, second)[:, None]
