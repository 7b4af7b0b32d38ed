"""Newton's method for many fits of one objective at once.

The searches try thousands of training sets that differ in a few rows. Their Hessians are close, so one inverse
preconditions conjugate gradients for all of them, and each step is a few matrix products. Each hyperplane is a row.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from flipbound.evidence.audit.metric import FULL_COLUMNS
from flipbound.evidence.audit.objective import Labelling, Objective

CG_STEPS, NEWTON_STEPS, HALVINGS = 300, 60, 30
ROUGH, FINE = 1e-4, 1e-9  # lengths of a Newton step: enough to steer a search, and for the checker
LONGEST = 30.0  # by which one step may outgrow the scores: where all rows are far, the Hessian is no guide
JITTER = 1e-11  # relative, on the diagonal: keeps a singular Hessian usable


@dataclass(frozen=True, eq=False)
class Newton:
    objective: Objective
    inverse: np.ndarray  # of the Hessian at some hyperplane or, for very many columns, of its diagonal

    @classmethod
    def at(cls, objective: Objective, curvature: np.ndarray) -> Newton:
        if objective.X.shape[1] > FULL_COLUMNS:
            return cls(objective, 1 / (curvature @ (objective.X * objective.X) + objective.penalty + 1e-300))
        H = objective.hessian(curvature)
        scale = 1 / np.sqrt(np.diag(H) + 1e-300)
        factor = linalg.cho_factor(H * scale * scale[:, None] + JITTER * np.eye(len(H)))
        return cls(objective, linalg.cho_solve(factor, np.diag(scale)) * scale[:, None])

    def precondition(self, rows: np.ndarray) -> np.ndarray:
        return rows * self.inverse if self.inverse.ndim == 1 else rows @ self.inverse

    def solve(self, curvature: np.ndarray, rows: np.ndarray, accuracy: float | np.ndarray) -> np.ndarray:
        """H⁻¹ times each row, by conjugate gradients. ``curvature`` is one vector, or one for each row."""
        X, solution, residual = self.objective.X, np.zeros_like(rows), rows.copy()
        step = self.precondition(residual)
        size = np.vecdot(residual, step)
        enough = size * np.square(accuracy)
        for _ in range(CG_STEPS):
            if not (active := size > enough).any():
                break
            image = (curvature * (step @ X.T)) @ X + self.objective.penalty * step
            step_curvature = np.vecdot(step, image)
            active &= step_curvature > 0
            length = np.divide(size, step_curvature, out=np.zeros_like(size), where=active)[:, None]
            solution += length * step
            residual -= length * image
            guess = self.precondition(residual)
            size, last = np.vecdot(residual, guess) * active, size
            step = guess + (size / np.maximum(last, 1e-300))[:, None] * step
        return solution

    def minimise(
        self, labelling: Labelling, starts: np.ndarray, accuracy: float, steps: int = NEWTON_STEPS
    ) -> tuple[np.ndarray, np.ndarray]:
        """The minimiser for each training set, from the given starts; and its rows' scores."""
        X, loss, penalty = self.objective.X, self.objective.loss, self.objective.penalty
        hyperplanes = np.broadcast_to(starts, (len(labelling.labels), X.shape[1])).copy()
        all_scores, waiting = hyperplanes @ X.T, np.arange(len(hyperplanes))
        labels, weights = labelling
        for _ in range(steps):
            current, scores = hyperplanes[waiting], all_scores[waiting]
            descent = -(weights * loss.slope(labels, scores)) @ X - penalty * current
            size = np.sqrt(np.abs(np.vecdot(descent, self.precondition(descent))))
            if not (going := size > accuracy).any():
                break
            waiting, labels, weights, current, scores, descent, size = (
                values[going] for values in (waiting, labels, weights, current, scores, descent, size)
            )
            curvature = weights * loss.curvature(labels, scores)
            step = self.solve(curvature, descent, np.clip(size, 0.3 * accuracy / size, 0.1))
            move = step @ X.T
            length = 1 / np.maximum(np.abs(move).max(axis=1, keepdims=True) / (LONGEST + np.abs(scores).max()), 1)
            fall = np.vecdot(descent, step)
            for _ in range(HALVINGS if np.abs(move).max() > 1 else 0):  # a short step is safe as it is
                slope = np.vecdot(penalty * (current + length * step), step)
                slope += np.vecdot(weights * move, loss.slope(labels, scores + length * move))
                if not (overshot := ~(slope < 0.5 * fall)).any():
                    break
                length[overshot] /= 2
            hyperplanes[waiting], all_scores[waiting] = current + length * step, scores + length * move
        return hyperplanes, all_scores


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
        """H⁻¹ times a target's normal. A row's product with it is the influence of that row's slope."""
        return self.newton.solve(self.curvature, normal[None], accuracy)[0]
