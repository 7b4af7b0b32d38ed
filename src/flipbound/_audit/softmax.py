"""Newton's method for a softmax regression. A hyperplane here is all classes' hyperplanes, end to end."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax

from flipbound.evidence.audit.classes.softmax import class_moves, row_sums
from flipbound.evidence.audit.objective import Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.matrices import dense

NEWTON_STEPS, ACCURACY = 30, 1e-9
CELLS_AT_ONCE = 1 << 20
LONGEST_MOVE = 3.0  # of a score in one step: beyond it the Hessian is no guide


def softmax_gradient(rows: Objective, y: np.ndarray, hyperplane: np.ndarray) -> np.ndarray:
    slopes = softmax(class_moves(rows.X, hyperplane[None])[0], axis=0)
    slopes[y, np.arange(len(y))] -= 1
    return row_sums(rows.X, (rows.weights * slopes)[None])[0] + np.resize(rows.penalty, len(hyperplane)) * hyperplane


@dataclass(frozen=True, eq=False)
class SoftmaxFit:
    rows: Objective  # for the training rows, their weights and the penalty
    hyperplane: np.ndarray
    inverse: np.ndarray  # of the Hessian near there

    @classmethod
    def of(cls, problem: AuditProblem, start: np.ndarray) -> SoftmaxFit:
        """The minimiser for the rows as they are, from a start with a row for each class."""
        rows, hyperplane = problem.objective, start.ravel()
        fit = cls(rows, hyperplane, inverse_hessian(rows, softmax(start @ rows.X.T, axis=0)))
        for _ in range(NEWTON_STEPS):
            gradient = softmax_gradient(rows, problem.y, fit.hyperplane)
            if gradient @ fit.inverse @ gradient < ACCURACY**2:
                break
            step = fit.solve(class_moves(rows.X, fit.hyperplane[None])[0], -gradient, 1e-3)
            step /= max(1.0, np.abs(class_moves(rows.X, step[None])).max() / LONGEST_MOVE)
            fit = replace(fit, hyperplane=fit.hyperplane + step)
        return fit

    def leverages(self, y: np.ndarray) -> np.ndarray:
        """Return the squared norm in H⁻¹ of giving each row each other class: (classes, rows)."""
        X, d = self.rows.X, self.rows.X.shape[1]
        blocks, n_classes = self.inverse.reshape(-1, d, len(self.inverse) // d, d), len(self.inverse) // d
        found = np.zeros((n_classes, len(y)))
        for own, other in permutations(range(n_classes), 2):
            pair = blocks[own, :, own] + blocks[other, :, other] - blocks[own, :, other] - blocks[other, :, own]
            rows = X[np.flatnonzero(y == own)]
            found[other, y == own] = (rows * (rows @ pair)).sum(axis=1)
        return found

    def solve(self, scores: np.ndarray, vector: np.ndarray, accuracy: float) -> np.ndarray:
        """H⁻¹ times the vector, for the Hessian at these scores of shape (classes, rows)."""
        rows, probabilities = self.rows, softmax(scores, axis=0)

        def times_hessian(step: np.ndarray) -> np.ndarray:
            weighted = probabilities * class_moves(rows.X, step[None])[0]
            slopes = rows.weights * (weighted - probabilities * weighted.sum(axis=0))
            return row_sums(rows.X, slopes[None])[0] + np.resize(rows.penalty, len(step)) * step

        hessian = LinearOperator(self.inverse.shape, times_hessian, dtype=float)
        return cg(hessian, vector, rtol=accuracy, maxiter=100, M=self.inverse)[0]


def inverse_hessian(rows: Objective, probabilities: np.ndarray) -> np.ndarray:
    n_classes, d = len(probabilities), rows.X.shape[1]
    size, step = n_classes * d, max(1, CELLS_AT_ONCE // (n_classes * d))
    H = linalg.block_diag(*(rows.hessian(rows.weights * shares) for shares in probabilities))
    for part in (slice(start, start + step) for start in range(0, len(rows.y), step)):
        roots = (probabilities[:, part] * np.sqrt(rows.weights[part])).T
        spread = (roots[:, :, None] * dense(rows.X[part])[:, None]).reshape(-1, size)
        H -= spread.T @ spread
    if rows.has_intercept:  # adding one number to every intercept changes nothing, so hold their sum still
        H[d - 1 :: d, d - 1 :: d] += 1
    return linalg.inv(H)
