"""Newton's method: for many fits of an objective of two classes at once, and for one softmax.

The searches try thousands of training sets that differ in a few rows. Their Hessians are close, so one inverse
preconditions conjugate gradients for all of them, and each step is a few matrix products. Each hyperplane is a row.
An L1 penalty is handled orthant by orthant, as in OWL-QN (Andrew and Gao, 2007).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax

from flipbound.evidence.audit.families import Softmax
from flipbound.evidence.audit.metric import FULL_COLUMNS
from flipbound.evidence.audit.objective import Labelling, Objective
from flipbound.evidence.audit.softmax import class_moves, row_sums
from flipbound.utils.matrices import column_squares, conjugate_gradients, dense

NEWTON_STEPS, HALVINGS = 60, 30
ROUGH, FINE = 1e-4, 1e-9  # lengths of a Newton step: enough to steer a search, and for the checker
LONGEST = 30.0  # by which one step may outgrow the scores: where all rows are far, the Hessian is no guide
DAMPING = 0.01  # of an L1 penalty: it has no curvature, but settles coefficients that the rows leave free
JITTER = 1e-11  # relative, on the diagonal: keeps a singular Hessian usable
SOFTMAX_STEPS = 30
CELLS_AT_ONCE = 1 << 20
LONGEST_MOVE = 3.0  # of a score in one step: beyond it the Hessian is no guide


@dataclass(frozen=True, eq=False)
class Newton:
    objective: Objective
    inverse: np.ndarray  # of the Hessian at some hyperplane or, for very many columns, of its diagonal

    @classmethod
    def at(cls, objective: Objective, curvature: np.ndarray) -> Newton:
        damped = objective.with_penalty(objective.penalty + DAMPING * objective.l1_penalty)
        if objective.X.shape[1] > FULL_COLUMNS:
            return cls(objective, 1 / (column_squares(objective.X, curvature) + damped.penalty + 1e-300))
        H = damped.hessian(curvature)
        scale = 1 / np.sqrt(np.diag(H) + 1e-300)
        factor = linalg.cho_factor(H * scale * scale[:, None] + JITTER * np.eye(len(H)))
        return cls(objective, linalg.cho_solve(factor, np.diag(scale)) * scale[:, None])

    def precondition(self, rows: np.ndarray) -> np.ndarray:
        return rows * self.inverse if self.inverse.ndim == 1 else rows @ self.inverse

    def solve(
        self,
        curvature: np.ndarray,
        rows: np.ndarray,
        accuracy: float | np.ndarray,
        penalty: np.ndarray | None = None,
        free: np.ndarray | float = 1.0,
    ) -> np.ndarray:
        """Multiply each row by H⁻¹, by conjugate gradients, with only the ``free`` coefficients allowed to move.

        ``curvature``, ``penalty`` and ``free`` are each one vector, or one for each row.
        """
        X, penalty = self.objective.X, self.objective.penalty if penalty is None else penalty
        return conjugate_gradients(
            lambda step: ((curvature * (step @ X.T)) @ X + penalty * step) * free,
            lambda residual: self.precondition(residual) * free,
            rows * free,
            accuracy,
        )

    def direction(
        self, curvature: np.ndarray, hyperplane: np.ndarray, normal: np.ndarray, accuracy: float
    ) -> np.ndarray:
        """Return H⁻¹ times a target's normal, at a fit. A row's product with it is the influence of its slope."""
        l1_penalty = self.objective.l1_penalty
        free, penalty = (hyperplane != 0) | (l1_penalty == 0), self.objective.penalty + DAMPING * l1_penalty
        return self.solve(curvature, normal[None], accuracy, penalty, free)[0]

    def minimise(
        self, labelling: Labelling, starts: np.ndarray, accuracy: float, steps: int = NEWTON_STEPS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the minimiser for each training set, from the given starts; and its rows' scores."""
        objective, X, l1_penalty = self.objective, self.objective.X, self.objective.l1_penalty
        hyperplanes = np.broadcast_to(starts, (len(labelling.labels), X.shape[1])).copy()
        all_scores, waiting = hyperplanes @ X.T, np.arange(len(hyperplanes))
        for _ in range(steps):
            current, scores = hyperplanes[waiting], all_scores[waiting]
            slopes, curvatures = objective.loss.derivatives(labelling.labels, scores)
            smooth = (labelling.weights * slopes) @ X + labelling.penalty * current
            descent = -smooth - objective.l1_slopes(current, smooth)
            size = np.sqrt(np.abs(np.vecdot(descent, self.precondition(descent))))
            if not (going := size > accuracy).any():
                break
            labelling = Labelling(*(part[going] for part in labelling))
            waiting, current, scores, descent, size = (
                part[going] for part in (waiting, current, scores, descent, size)
            )
            step = self.solve(
                labelling.weights * curvatures[going],
                descent,
                np.clip(size, 0.3 * accuracy / size, 0.1),
                labelling.penalty + DAMPING * l1_penalty * np.minimum(size, 1)[:, None],
                free=(current != 0) | (descent != 0) | (l1_penalty == 0),
            )
            step, move = self._shortened(labelling, current, scores, descent, step)
            hyperplanes[waiting], all_scores[waiting] = current + step, scores + move
        return hyperplanes, all_scores

    def _shortened(
        self, labelling: Labelling, current: np.ndarray, scores: np.ndarray, descent: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return as much of each step as does not overshoot, and what that does to the scores."""
        objective, l1_penalty = self.objective, self.objective.l1_penalty
        moves, signs = steps @ objective.X.T, np.sign(np.where(current != 0, current, descent))
        lengths = 1 / np.maximum(np.abs(moves).max(axis=1, keepdims=True) / (LONGEST + np.abs(scores).max()), 1)
        for _ in range(HALVINGS):
            step, move = lengths * steps, lengths * moves
            if (crossing := (l1_penalty > 0) & ((current + step) * signs < 0)).any():
                step = np.where(crossing, -current, step)
                move = step @ objective.X.T
            elif not objective.loss.kinks and np.abs(move).max() <= 1:  # a short step is safe as it is
                break
            slope = np.vecdot(labelling.penalty * (current + step) + l1_penalty * signs, step)
            slope += np.vecdot(labelling.weights * move, objective.loss.derivatives(labelling.labels, scores + move)[0])
            if not (overshot := ~(slope <= 0.5 * np.vecdot(descent, step))).any():
                break
            lengths[overshot] /= 2
        return step, move


@dataclass(frozen=True, eq=False)
class ExactFit:
    """The minimiser for the rows as they are, and a preconditioner there."""

    newton: Newton
    hyperplane: np.ndarray
    curvature: np.ndarray

    @classmethod
    def of(cls, objective: Objective) -> ExactFit:
        hyperplanes, scores = np.zeros((1, objective.X.shape[1])), np.zeros((1, len(objective.y)))
        curvature = objective.curvature(scores[0])
        newton = Newton.at(objective, curvature)
        for steps in (3, 5, NEWTON_STEPS):  # the curvature changes most in the first steps
            hyperplanes, scores = newton.minimise(objective.clean, hyperplanes, FINE, steps)
            curvature, last = objective.curvature(scores[0]), curvature
            if not np.array_equal(curvature, last):
                newton = Newton.at(objective, curvature)
        return cls(newton, hyperplanes[0], curvature)

    def direction(self, normal: np.ndarray, accuracy: float) -> np.ndarray:
        return self.newton.direction(self.curvature, self.hyperplane, normal, accuracy)


@dataclass(frozen=True, eq=False)
class SoftmaxFit:
    rows: Objective  # for the training rows, their weights and the penalty
    hyperplane: np.ndarray
    inverse: np.ndarray  # of the Hessian near there

    @classmethod
    def of(cls, problem: Softmax, start: np.ndarray) -> SoftmaxFit:
        """Find the minimiser for the rows as they are, from a start with a row for each class."""
        rows = problem.objective
        fit = cls(rows, start.ravel(), inverse_hessian(rows, softmax(start @ rows.X.T, axis=0)))
        return fit.minimised(problem, FINE, 1e-3)

    def minimised(self, problem: Softmax, accuracy: float, step_accuracy: float) -> SoftmaxFit:
        """Go on from this fit to the minimiser for a problem, which may have other labels or weights."""
        fit = replace(self, rows=problem.objective)
        for _ in range(SOFTMAX_STEPS):
            gradient = problem.gradient(fit.hyperplane.reshape(problem.n_classes, -1), problem.y)
            if gradient @ fit.inverse @ gradient < accuracy**2:
                break
            step = fit.solve(class_moves(fit.rows.X, fit.hyperplane[None])[0], -gradient, step_accuracy)
            step /= max(1.0, np.abs(class_moves(fit.rows.X, step[None])).max() / LONGEST_MOVE)
            fit = replace(fit, hyperplane=fit.hyperplane + step)
        return fit

    def solve(self, scores: np.ndarray, vector: np.ndarray, accuracy: float) -> np.ndarray:
        """Return H⁻¹ times the vector, for the Hessian at these scores of shape (classes, rows)."""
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
