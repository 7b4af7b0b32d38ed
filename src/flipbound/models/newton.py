"""Newton's method for many logistic fits at once. Each plane is a row, and all share one preconditioner."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import expit

from ..evidence.model.metric import FULL_COLUMNS
from ..evidence.model.objective import Objective

CG_STEPS, NEWTON_STEPS, HALVINGS = 300, 60, 30
ROUGH, FINE = 1e-4, 1e-9  # lengths of a Newton step: enough to steer the search, and for the checker
LONGEST = 30.0  # by which one step may outgrow the scores: where all rows are far, the Hessian is no guide
JITTER = 1e-11  # relative, on the diagonal: keeps a singular Hessian usable


@dataclass(frozen=True, eq=False)
class Newton:
    objective: Objective
    inverse: np.ndarray  # of the Hessian at some plane or, for very many columns, of its diagonal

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

    def solve(self, curvature: np.ndarray, rows: np.ndarray, tolerance: float | np.ndarray) -> np.ndarray:
        """H⁻¹ times each row, by conjugate gradients. ``curvature`` is one vector, or one for each row."""
        X, solution, residual = self.objective.X, np.zeros_like(rows), rows.copy()
        step = self.precondition(residual)
        size = np.vecdot(residual, step)
        enough = size * np.square(tolerance)
        for _ in range(CG_STEPS):
            if not (active := size > enough).any():
                break
            image = (curvature * (step @ X.T)) @ X + self.objective.penalty * step
            bend = np.vecdot(step, image)
            length = np.divide(size, bend, out=np.zeros_like(size), where=active & (bend > 0))[:, None]
            solution += length * step
            residual -= length * image
            guess = self.precondition(residual)
            size, last = np.vecdot(residual, guess) * (length[:, 0] > 0), size
            step = guess + (size / np.maximum(last, 1e-300))[:, None] * step
        return solution

    def minimise(
        self, labels: np.ndarray, planes: np.ndarray, tolerance: float, steps: int = NEWTON_STEPS
    ) -> tuple[np.ndarray, np.ndarray]:
        """The planes for these labels, of shape (n, m), from the given starts; and their rows' scores."""
        X, a, penalty = self.objective.X, self.objective.weights, self.objective.penalty
        planes = np.broadcast_to(planes, (len(labels), X.shape[1])).copy()
        scores, waiting = planes @ X.T, np.arange(len(labels))
        for _ in range(steps):
            y, plane, score = labels[waiting], planes[waiting], scores[waiting]
            misfit = expit(-y * score)
            descent = (a * y * misfit) @ X - penalty * plane
            size = np.sqrt(np.abs(np.vecdot(descent, self.precondition(descent))))
            if not (going := size > tolerance).any():
                break
            waiting, y, plane, score, misfit, size = (v[going] for v in (waiting, y, plane, score, misfit, size))
            step = self.solve(a * misfit * (1 - misfit), descent[going], np.clip(size, 0.3 * tolerance / size, 0.1))
            move = step @ X.T
            length = 1 / np.maximum(np.abs(move).max(axis=1, keepdims=True) / (LONGEST + np.abs(score).max()), 1)
            fall = np.vecdot(descent[going], step)
            for _ in range(HALVINGS if np.abs(move).max() > 1 else 0):  # a short step is safe as it is
                slope = np.vecdot(penalty * (plane + length * step), step)
                slope -= (y * move * expit(-y * (score + length * move))) @ a
                if not (overshot := ~(slope < 0.5 * fall)).any():
                    break
                length[overshot] /= 2
            planes[waiting], scores[waiting] = plane + length * step, score + length * move
        return planes, scores


def clean_fit(objective: Objective) -> tuple[np.ndarray, Newton]:
    """The minimiser for the labels as they are, and the preconditioner there."""
    planes, scores = np.zeros((1, objective.X.shape[1])), np.zeros((1, len(objective.y)))
    for steps in (3, 5, NEWTON_STEPS):  # the curvature changes most in the first steps
        newton = Newton.at(objective, objective.curvature(scores[0]))
        planes, scores = newton.minimise(objective.y[None], planes, FINE, steps)
    return planes[0], Newton.at(objective, objective.curvature(scores[0]))
