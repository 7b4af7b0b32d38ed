"""Bounds on g, the sum of the flipped rows, over all sets of flips within a budget."""

from dataclasses import dataclass

import numpy as np

from ..problem import dense
from .metric import Metric
from .objective import SLACK, Objective

CELLS_AT_ONCE = 1 << 21
SINGLE = float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)
class Pull:
    """All in the metric's inner product."""

    lengths: np.ndarray  # lengths[k] bounds ‖g‖ for k flips
    norms: np.ndarray  # of the rows
    along: np.ndarray  # bounds x·g for each row x, with the whole budget
    against: np.ndarray  # bounds -x·g


def pull(objective: Objective, metric: Metric, budget: int, longest: int) -> Pull:
    """Products with the ``longest`` flippable rows are computed; any other is at most the product of the norms."""
    images, errors, norms = metric.whitened(objective.X)
    reach = objective.weights * objective.flippable
    order = np.argsort(-reach * norms, kind="stable")[: objective.flippable.sum()]
    # Single precision is twice as fast. Both factors are scaled to at most 1, so underflow is below the rounding.
    unit, heaviest = norms.max(), (reach * norms).max() + 1e-300
    columns = (images[order] * (reach * objective.y / heaviest)[order, None]).astype(np.float32)
    images = (images / unit).astype(np.float32)
    rounding = (images.shape[1] + 8) * SINGLE * norms + 1e-30 * unit
    doubt = heaviest * (rounding + errors) + norms * (reach * errors).max()

    long = np.isin(np.arange(len(norms)), order[:longest])
    beyond = (reach * norms)[order[longest]] if longest < len(order) else 0.0
    sides, tops = np.zeros((2, len(norms))), np.zeros((budget, budget))
    for rows, others, rest in (
        (np.flatnonzero(long), columns, 0.0),
        (np.flatnonzero(~long), columns[:longest], beyond),
    ):
        step = max(1, CELLS_AT_ONCE // others.shape[0])
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            products = np.sort(dense(images[part] @ others.T), axis=1)
            extremes = np.array([products[:, : -budget - 1 : -1], -products[:, :budget]], float) * (unit * heaviest)
            sums = (np.maximum(extremes, rest * norms[part, None]) + doubt[part, None]).cumsum(axis=2)
            sides[:, part] = sums[:, :, -1]
            # ‖g‖² is the sum of z·g over the flipped rows z. Column k keeps the largest bounds for k + 1 flips.
            own = reach[part, None] * np.where(objective.y[part, None] > 0, sums[0], sums[1])
            tops = np.sort(np.vstack([tops, own]), axis=0)[: -budget - 1 : -1]
    lengths = np.sqrt(np.append(0, np.diag(tops.cumsum(axis=0))))
    return Pull(lengths * (1 + SLACK), norms, *(sides * (1 + SLACK)))
