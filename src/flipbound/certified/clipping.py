"""Make up for what capping a target's weights takes away.

Ridge's weights are accurate because the rows' features, summed with those weights, give back the target's. Capping the
weights spoils that sum, and so biases the score. A few rounds move the target's features until the capped weights have
nearly the sum that the uncapped ones had, up to a factor. These are like the stable balancing weights of causal
inference. No label is seen.
"""

import numpy as np

from flipbound.certified.projection import whole
from flipbound.evidence.audit.tally import BLOCK_CELLS, VoteRule, exact_bits, products

ROUNDS = 3
LONGEST_STEP = 1.8  # from 2 up, the rounds could swing ever wider


def compensated(targets: np.ndarray, rows: np.ndarray, rule: VoteRule) -> np.ndarray:
    """The targets' features to use under a rule that caps the weights."""
    squares = np.einsum("ij,ij->j", rows, rows)  # the columns are orthogonal, so this is all of their Gram matrix
    size = max(1, BLOCK_CELLS // len(rows))
    blocks = (targets[start : start + size] for start in range(0, len(targets), size))
    return np.vstack([_compensated(block, rows, squares, rule) for block in blocks])


def _compensated(targets: np.ndarray, rows: np.ndarray, squares: np.ndarray, rule: VoteRule) -> np.ndarray:
    assert rule.clip is not None
    bits, goal, moved = exact_bits(*rows.shape), targets * squares, targets
    step = 1 / max(rule.clip, 1 / LONGEST_STEP)  # only the uncapped share of the weights follows a move
    reach = np.append(np.full(len(squares) - 1, max(squares[:-1].max(), 1)), squares[-1])
    for _ in range(ROUNDS):
        weights = np.array([rule.weighed(each)[1] for each in products(moved, rows)], float)
        # Coarser weights have exact sums, so that no target depends on those beside it.
        coarse = whole(weights, 53 - bits - len(rows).bit_length())
        unit = np.abs(weights).max(axis=1) / np.maximum(np.abs(coarse).max(axis=1), 1)
        sums = coarse @ rows * unit[:, None]
        factor = (sums * targets).sum(axis=1) / np.maximum((goal * targets).sum(axis=1), 1)
        moved = whole(moved + step * (factor[:, None] * goal - sums) / reach, bits)
    return moved
