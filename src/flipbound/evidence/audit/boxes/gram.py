"""Bounds on g = Σ δ·x over the changed rows, for all sets of changes within a budget.

This is step 2 of "Boxes" in docs/reference/audit-evidence.md. All products are in the metric's inner product.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.threats import Drops, Threat
from flipbound.utils.matrices import Matrix, dense

CELLS_AT_ONCE = 1 << 21
REWEIGHINGS = 12
SINGLE_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)
class GramBounds:
    lengths: np.ndarray  # lengths[k] bounds ‖g‖ for k changes
    row_norms: np.ndarray
    products: np.ndarray  # (2, m): bounds on x·g and on -x·g for each row x, with the whole budget


def gram_bounds(reference: ReferenceFit, drops: Drops, metric: Metric, budget: int, longest: int) -> GramBounds:
    """Bound g from exact products with the ``longest`` moves δ·x, and from the norms for all other moves.

    Where the rows have sources, all are computed.
    """
    threat, (units, image_errors, norms) = reference.threat, metric.directions(reference.objective.X)
    owners, factors = _moves(threat, drops)
    order = np.argsort(-np.abs(factors) * norms[owners], kind="stable")
    owners, factors, longest = owners[order], factors[order], longest if threat.sources is None else len(order)
    move_lengths = np.append(np.abs(factors) * norms[owners], 0)
    # Single precision is twice as fast. Both factors are scaled to at most 1, so underflow is below the rounding.
    move_unit = move_lengths[0] + 1e-300
    moves = units[owners] * (factors * norms[owners] / move_unit).astype(np.float32)[:, None]
    moves = moves.tocsr() if sparse.issparse(moves) else moves
    rounding = (units.shape[1] + 8) * SINGLE_EPSILON * norms
    product_errors = move_unit * (rounding + image_errors) + norms * (np.abs(factors) * image_errors[owners]).max()

    is_long, position = np.isin(np.arange(len(norms)), owners[:longest]), threat.editable.cumsum() - 1
    bounds, terms = np.zeros((2, len(norms))), np.zeros((budget, threat.editable.sum()))
    for rows, computed, omitted in (
        (np.flatnonzero(is_long), moves, 0.0),
        (np.flatnonzero(~is_long), moves[:longest], move_lengths[min(longest, len(owners))]),
    ):
        step = max(1, CELLS_AT_ONCE // computed.shape[0])
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            extremes = _extremes(threat, dense(units[part] @ computed.T), owners, budget)
            sums = np.maximum(extremes * move_unit, omitted).cumsum(axis=2) * norms[part, None]
            sums += product_errors[part, None] * threat.most_rows[1 : budget + 1]
            bounds[:, part] = sums[:, :, -1]
            # ‖g‖² is the sum of δ·x·g over the changed rows. Row k of the terms is for k + 1 changes.
            own = np.maximum(drops.greatest[part, None] * sums[0], -drops.least[part, None] * sums[1])
            terms[:, position[part[threat.editable[part]]]] = own[threat.editable[part]].T
    lengths = np.sqrt([0, *(threat.ranked(row)[: k + 1].sum() for k, row in enumerate(terms))])
    if reference.offsets is not None:
        lengths = np.minimum(lengths, _longest_sum(metric, reference.objective.X, drops, threat.editable))
    return GramBounds(lengths * (1 + SLACK), norms, bounds * (1 + SLACK))


def _moves(threat: Threat, drops: Drops) -> tuple[np.ndarray, np.ndarray]:
    """List each editable row with its most extreme δ, and again with the opposite one if δ can have either sign.

    Of a row's two moves only one has a positive product with any vector, so a sum of the largest counts no row twice.
    """
    rising = drops.greatest > -drops.least
    rows, again = (np.flatnonzero(threat.editable & also) for also in (True, drops.least * drops.greatest < 0))
    larger, smaller = np.where(rising, drops.greatest, drops.least), np.where(rising, drops.least, drops.greatest)
    return np.append(rows, again), np.append(larger[rows], smaller[again])


def _extremes(threat: Threat, products: np.ndarray, owners: np.ndarray, budget: int) -> np.ndarray:
    """Return the most that each of the strongest changes adds to each row's x·g and -x·g: (2, rows, budget)."""
    if threat.sources is not None:
        return np.array([threat.ranked(signed, owners)[:, :budget] for signed in (products, -products)])
    products = np.sort(products, axis=1)  # once for both signs, as this takes most of the time
    return np.array([products[:, : -budget - 1 : -1], -products[:, :budget]], float)


def _longest_sum(metric: Metric, X: Matrix, drops: Drops, rows: np.ndarray) -> float:
    """Return a bound on ‖g‖ with every one of these rows' δ anywhere in its range, which must include 0.

    For any weights w, no sum of ±a is longer than the root of Σw times the largest eigenvalue of Σ a aᵀ/w.
    """
    images, image_errors, _ = metric.whitened(dense(X[rows]))
    middles, radii = (drops.greatest + drops.least)[rows] / 2, (drops.greatest - drops.least)[rows] / 2
    vectors = np.vstack([images * radii[:, None], middles @ images])
    weights = np.linalg.norm(vectors, axis=1) + 1e-100
    for _ in range(REWEIGHINGS):  # toward the vectors that the leading eigenvectors draw on
        leading = _power(vectors.T / weights @ vectors, 3)[0]
        weights = np.sqrt(weights * np.sqrt(np.abs(np.vecdot(vectors @ leading, vectors)))) + 1e-100
    largest = _power(vectors.T / weights @ vectors, 8)[1]
    return float(np.sqrt(largest * weights.sum()) + 2 * (np.abs(middles) + radii) @ image_errors)


def _power(matrix: np.ndarray, squarings: int) -> tuple[np.ndarray, float]:
    """Square a symmetric matrix so many times. Return it scaled, and the bound that it gives on the eigenvalues."""
    logarithm = 0.0
    for step in range(squarings + 1):
        matrix = matrix @ matrix if step else matrix
        norm = np.linalg.norm(matrix)
        matrix, logarithm = matrix / norm, logarithm + np.log(norm) / 2**step
    return matrix, float(np.exp(logarithm))
