"""Newton's method for a softmax regression. A hyperplane here is all classes' hyperplanes, end to end."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax

from flipbound.evidence.audit.classes.softmax import class_moves, row_sums
from flipbound.evidence.audit.objective import Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.matrices import dense

NEWTON_STEPS, ACCURACY = 30, 1e-9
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
    blocks = np.zeros((n_classes, d, n_classes, d))
    for a, b in combinations_with_replacement(range(n_classes), 2):
        curvature = rows.weights * probabilities[a] * ((a == b) - probabilities[b])
        blocks[a, :, b] = blocks[b, :, a] = dense((rows.X * curvature[:, None]).T @ rows.X)
    if rows.has_intercept:  # adding one number to every intercept changes nothing, so hold their sum still
        blocks[:, -1, :, -1] += 1
    return linalg.inv(blocks.reshape(n_classes * d, -1) + np.diag(np.tile(rows.penalty, n_classes)))
