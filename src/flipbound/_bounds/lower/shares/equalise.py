"""Change the weights until all rows have about the same share, as the bound counts the largest ones.

A row's share falls with its own weight and with a rise in any other, so each round divides the weights by the shares,
like a power iteration. That cannot help a few rows that have a direction to themselves. Their weights would fall for
ever, so there is a floor. See docs/reference/methods.md, "`bounds`: shares".
"""

import math

import numpy as np

from flipbound._bounds.lower.shares.balance import WeightedRows
from flipbound._bounds.lower.shares.directions import descend
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import unit

PROBIT = 1.6  # the logistic function of PROBIT·x has the slope of the normal distribution function at 0
FIRST_SHARPNESS, GROWTH, LAST_SHARPNESS = 0.7, 1.4, 1.5  # about the spread of a direction's scores
ROUGH, FINE = 0.02, 0.002  # tolerances; the checker's correction adds some five times the last one to a share
ROUNDS = 8
EVEN = 0.98  # the rounds end once one gains under 2%, or the largest shares are within 2% of the median
LONE = 0.5  # a row with so large a share is left out. Leaving out others only leaves their neighbours alone
OVERSHOOT = 1.2  # a row's share falls more slowly than its weight does
LIGHTEST, HEAVIEST = 0.1, 2.0  # times a row's first weight


def equalised(fit: WeightedRows, needed: float, deadline: Deadline) -> tuple[WeightedRows, np.ndarray] | None:
    """The rows under their best weights, and each one's direction in their coordinates.

    None if the time runs out, or the bound will not pass ``needed``.
    """
    directions, sharpness = _first_directions(fit), FIRST_SHARPNESS
    deficit = PROBIT * float(fit.curvature.sum())  # of a direction whose scores have a spread of 1
    factors = np.ones(len(directions))  # of the first weights
    best, bound, previous = None, needed, 0.0
    for _ in range(ROUNDS):
        shares = descend(fit.rows, directions, sharpness * deficit, sharpness, ROUGH, deadline)
        shares = np.where(shares > 0, np.minimum(shares, 1), 1)  # the descent may lose its way on a lone row
        typical, kept = float(np.median(shares)), shares < LONE
        reached = 1 / np.sort(shares)[-math.ceil(1 / typical) :].mean()
        if reached > bound:
            best, bound = (fit, directions, sharpness), reached
        stalled, previous = reached * EVEN < previous and kept.all(), reached
        if stalled or bound * typical > EVEN or deadline.passed:
            break

        change = np.clip((typical / shares) ** OVERSHOOT, LIGHTEST / factors, HEAVIEST / factors)
        moved, factors = fit.only(kept).scaled(change[kept]), (factors * change)[kept]
        if moved.is_separable:
            break
        fit, growth = moved.fitted(), min(GROWTH, LAST_SHARPNESS / sharpness)
        directions = carried_over(growth * directions[kept], moved.rows, fit.rows, fit.curvature)
        sharpness *= growth
    if best is None:
        return None
    fit, directions, sharpness = best
    descend(fit.rows, directions, sharpness * deficit, sharpness, FINE, deadline)
    return None if deadline.passed else (fit, directions)


def _first_directions(fit: WeightedRows) -> np.ndarray:
    """The best ones if the rows were Gaussian: the logistic fit, tilted until it gets the row wrong."""
    hyperplane = (fit.curvature * fit.scores) @ fit.rows / PROBIT
    tilts = unit(fit.rows)
    tilts *= math.sqrt(fit.curvature.sum()) + np.maximum(tilts @ hyperplane, 0)[:, None]
    return (FIRST_SHARPNESS * (hyperplane - tilts)).astype(np.float32)


def carried_over(directions: np.ndarray, old: np.ndarray, new: np.ndarray, measure: np.ndarray) -> np.ndarray:
    """Directions that score the same rows in ``new`` coordinates, in which they are whitened under ``measure``."""
    return directions @ ((old.T * measure) @ new).astype(np.float32)
