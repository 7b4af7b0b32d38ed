"""Bounds on g = Σ δ·x over the flipped rows, for all sets of flips within a budget.

This is step 2 of "Boxes" in docs/audit-evidence.md. All products are in the metric's inner product.
"""

from dataclasses import dataclass

import numpy as np

from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK
from flipbound.utils.matrices import dense

CELLS_AT_ONCE = 1 << 21
SINGLE_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)
class GramBounds:
    lengths: np.ndarray  # lengths[k] bounds ‖g‖ for k flips
    row_norms: np.ndarray
    products: np.ndarray  # (2, m): bounds on x·g and on -x·g for each row x, with the whole budget


def gram_bounds(reference: ReferenceFit, metric: Metric, budget: int, longest: int) -> GramBounds:
    """Products with the ``longest`` editable rows are computed; any other is at most the product of the norms."""
    images, image_errors, norms = metric.whitened(reference.objective.X)
    drops = reference.slope_drops * reference.threat.editable
    move_lengths = np.abs(drops) * norms
    order = np.argsort(-move_lengths, kind="stable")[: reference.threat.size]
    # Single precision is twice as fast. Both factors are scaled to at most 1, so underflow is below the rounding.
    row_unit, move_unit = norms.max(), move_lengths.max() + 1e-300
    moves = (images[order] * (drops / move_unit)[order, None]).astype(np.float32)
    images = (images / row_unit).astype(np.float32)
    rounding = (images.shape[1] + 8) * SINGLE_EPSILON * norms + 1e-30 * row_unit
    product_errors = move_unit * (rounding + image_errors) + norms * (np.abs(drops) * image_errors).max()

    is_long = np.isin(np.arange(len(norms)), order[:longest])
    longest_omitted = move_lengths[order[longest]] if longest < len(order) else 0.0
    bounds, largest_terms = np.zeros((2, len(norms))), np.zeros((budget, budget))
    for rows, computed, omitted in (
        (np.flatnonzero(is_long), moves, 0.0),
        (np.flatnonzero(~is_long), moves[:longest], longest_omitted),
    ):
        step = max(1, CELLS_AT_ONCE // computed.shape[0])
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            products = np.sort(dense(images[part] @ computed.T), axis=1)
            extremes = np.array([products[:, : -budget - 1 : -1], -products[:, :budget]], float)
            extremes = np.maximum(extremes * (row_unit * move_unit), omitted * norms[part, None])
            sums = (extremes + product_errors[part, None]).cumsum(axis=2)
            bounds[:, part] = sums[:, :, -1]
            # ‖g‖² is the sum of δ·x·g over the flipped rows. Column k keeps the largest terms for k + 1 flips.
            terms = np.abs(drops[part, None]) * np.where(drops[part, None] > 0, sums[0], sums[1])
            largest_terms = np.sort(np.vstack([largest_terms, terms]), axis=0)[: -budget - 1 : -1]
    lengths = np.sqrt(np.append(0, np.diag(largest_terms.cumsum(axis=0))))
    return GramBounds(lengths * (1 + SLACK), norms, bounds * (1 + SLACK))
