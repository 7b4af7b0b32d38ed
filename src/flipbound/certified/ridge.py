"""Ridge regression as a vote: a row's weight is the influence of its label on the target's score.

In whitened principal components z, that weight is 1/m + z_i·z(x). A strong penalty spreads it over many rows, but it
also shrinks every score toward the classes' shares, until the largest class always wins. So the slopes are stretched
back, by the one factor that best undoes the shrinkage of the features themselves, as the elastic net undoes its own
(Zou and Hastie, 2005). The strongest penalty then gives a rule on the class means, and not a constant.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flipbound.certified.projection import Projection, principal_components, sample, whole
from flipbound.evidence.audit.tally import BLOCK_CELLS, VoteRule, exact_bits, products
from flipbound.utils.matrices import Matrix, with_ones


@dataclass(frozen=True, eq=False)
class RidgeFeatures:
    """A training row's weight is the product of its features with the target's. The last ones give the intercept."""

    projection: Projection  # to a target's other features, if its last is 1
    rows: np.ndarray  # the training rows' features

    @classmethod
    def fit(cls, X: Matrix, robustness: float, scale: bool) -> RidgeFeatures:
        """The penalty is ``robustness`` times the mean variance of the components."""
        projection, coordinates = principal_components(X, scale)
        variances = np.maximum(np.mean(coordinates**2, axis=0), 1e-100)
        factors = whitening(variances, robustness * variances.mean())
        rows = with_ones(coordinates * factors)
        return cls(projection.scaled(factors), whole(rows, exact_bits(*rows.shape), axis=None))

    def of(self, X: Matrix) -> np.ndarray:
        return whole(with_ones(self.projection(X)), exact_bits(*self.rows.shape))

    def hyperplanes(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Derive the hyperplane of each class's share of the weight from the sums of its rows' features."""
        slopes, shares = np.split(sums / self.rows[:, -1].sum(), [-1], axis=1)
        return slopes @ self.projection.matrix.T, shares[:, 0] - slopes @ self.projection.offset


def whitening(variances: np.ndarray, penalty: float) -> np.ndarray:
    """Return the factor for each principal component, with which products of rows are ridge's stretched weights."""
    kept = variances / (variances + penalty)
    stretch = (variances @ kept) / (variances @ kept**2)
    return np.sqrt(stretch / (variances + penalty))


ROUNDS = 3
LONGEST_STEP = 1.8  # from 2 up, the rounds could swing ever wider
STEP_UNDER_CAP = 1.5
BALANCED_ROWS = 4096  # under a cap, a sample of this many tells the sums as well as all rows do


def compensated(targets: np.ndarray, rows: np.ndarray, rule: VoteRule) -> np.ndarray:
    """Adjust the targets' features to make up for what capping their weights takes away.

    Ridge's weights are accurate because the rows' features, summed with those weights, give back the target's. Capping
    the weights spoils that sum, and so biases the score. A few rounds move the target's features until the capped
    weights have nearly the sum that the uncapped ones had, up to a factor. These are like the stable balancing weights
    of causal inference. No label is seen.
    """
    if rule.clip is None and rule.cap is None:
        return targets
    bits = exact_bits(*rows.shape)
    if rule.cap is not None:
        rows = rows[sample(len(rows), BALANCED_ROWS)]
    squares = np.einsum("ij,ij->j", rows, rows)
    size = max(1, BLOCK_CELLS // len(rows))
    blocks = (targets[start : start + size] for start in range(0, len(targets), size))
    return np.vstack([_compensated(block, rows, squares, rule, bits) for block in blocks])


def _compensated(targets: np.ndarray, rows: np.ndarray, squares: np.ndarray, rule: VoteRule, bits: int) -> np.ndarray:
    def sums(targets: np.ndarray, rule: VoteRule) -> np.ndarray:
        weights = np.array([rule.weighed(each)[1] for each in products(targets, rows)], float)
        # Coarser weights have exact sums, so that no target depends on those beside it.
        coarse = whole(weights, 53 - bits - len(rows).bit_length())
        unit = np.abs(weights).max(axis=1) / np.maximum(np.abs(coarse).max(axis=1), 1)
        return coarse @ rows * unit[:, None]

    if rule.clip is None:
        goal, step = sums(targets, VoteRule()), STEP_UNDER_CAP
    else:  # over all rows the columns are orthogonal, and only the uncapped share of the weights follows a move
        goal, step = targets * squares, 1 / max(rule.clip, 1 / LONGEST_STEP)
    reach, moved = np.append(np.full(len(squares) - 1, max(squares[:-1].max(), 1)), squares[-1]), targets
    for _ in range(ROUNDS):
        capped = sums(moved, rule)
        factor = (capped * targets).sum(axis=1) / np.maximum((goal * targets).sum(axis=1), 1)
        moved = whole(moved + step * (factor[:, None] * goal - capped) / reach, bits)
    return moved
