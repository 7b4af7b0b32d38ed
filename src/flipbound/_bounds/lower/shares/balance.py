"""First weights for a share certificate, and the balance under which the weighted rows sum to zero.

At the minimum of the logistic loss its gradient is zero: the rows, each times its slope, cancel. Those slopes are
the balance. See docs/reference/methods.md, "`bounds`: shares".
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from flipbound.utils.deadline import Deadline

ROUNDS = 8  # of fitting, and evening out the leverage
SETTLING_ROUNDS = 3  # before these are over, neither slope nor leverage says that a row should go
LEAST_SLOPE = 0.04  # rows that are more safely right add about 2% to the bound, and double the work
LONGEST = 1.25  # times the median: a row that is this long again after each evening out has a direction to itself
RANK_TOLERANCE = 1e-10  # an eigenvalue under this share of the largest belongs to rows that have gone
NEWTON_STEPS, HALVINGS = 30, 20
BALANCED = 1e-4  # the length of the whitened gradient at which Newton's method stops


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """``rows[j]`` is ``weights[j]`` times z of the training row ``positions[j]``, in some linear coordinates."""

    positions: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    scores: np.ndarray  # under a logistic fit

    @property
    def balance(self) -> np.ndarray:
        return expit(-self.scores)

    @property
    def curvature(self) -> np.ndarray:
        return expit(-self.scores) * expit(self.scores)

    @property
    def is_separable(self) -> bool:
        return bool((self.scores > 0).all())

    def only(self, kept: np.ndarray) -> WeightedRows:
        return WeightedRows(self.positions[kept], self.weights[kept], self.rows[kept], self.scores[kept])

    def scaled(self, factors: np.ndarray) -> WeightedRows:
        return WeightedRows(self.positions, self.weights * factors, self.rows * factors[:, None], self.scores * factors)

    def whitened(self) -> WeightedRows:
        """In coordinates where the logistic loss has the identity as its Hessian."""
        curved = self.rows * np.sqrt(self.curvature)[:, None]
        values, vectors = np.linalg.eigh(curved.T @ curved)
        kept = values > RANK_TOLERANCE * values.max(initial=0)
        return replace(self, rows=self.rows @ (vectors[:, kept] / np.sqrt(values[kept])))

    def fitted(self, steps: int = NEWTON_STEPS) -> WeightedRows:
        """After Newton's method on the logistic loss, in the whitened coordinates of its last step."""
        fit = self
        for _ in range(steps):
            fit = fit.whitened()
            step = fit.balance @ fit.rows
            change, loss = fit.rows @ step, _loss(fit.scores)
            for _ in range(HALVINGS):
                if _loss(fit.scores + change) <= loss:
                    fit = replace(fit, scores=fit.scores + change)
                    break
                change /= 2
            if np.linalg.norm(step) < BALANCED or fit.is_separable:
                break
        return fit


def _loss(scores: np.ndarray) -> float:
    return float(np.logaddexp(0, -scores).sum())


def evened(weighted: WeightedRows, deadline: Deadline) -> WeightedRows | None:
    """The rows that matter, weighted to equal leverage and fitted. None if a hyperplane gets them all right."""
    for done in range(ROUNDS):
        weighted = weighted.fitted(steps=2)
        lengths = np.linalg.norm(weighted.rows, axis=1)
        lengths = np.maximum(lengths / np.median(lengths), RANK_TOLERANCE)
        weighted = weighted.scaled(1 / lengths)
        if done >= SETTLING_ROUNDS:
            weighted = weighted.only((weighted.balance > LEAST_SLOPE) & (lengths < LONGEST))
        if weighted.is_separable or deadline.passed:
            return None
    weighted = weighted.fitted()
    return None if weighted.is_separable else weighted
