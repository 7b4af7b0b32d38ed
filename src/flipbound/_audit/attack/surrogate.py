"""Rank changes for any classifier, by their first-order influence on a smooth linear surrogate.

The surrogate has the nearest loss that is known, and is linearised at the scores of the user's own fit. It only
orders the rows: fresh fits decide what works. See "Finding flips" in docs/reference/methods.md.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from flipbound._audit.attack.rankings import ACCURACY, from_clean_labels
from flipbound._audit.newton import Newton
from flipbound.evidence.audit.objective import Form, Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.evidence.audit.threats import REMOVED, Removal
from flipbound.utils.matrices import dense

HINGE_SHARPNESS = 4.0  # of the softened hinge: its corner is about half a margin wide


def _misfit_and_curvature(loss: str, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Minus the loss's slope, and its curvature."""
    if loss == "squared":
        return 1 - margins, np.ones_like(margins)
    if loss == "squared_hinge":
        return 2 * np.maximum(1 - margins, 0), 2.0 * (margins < 1) + 1e-3
    sharpness, corner = (HINGE_SHARPNESS, 1) if loss == "hinge" else (1, 0)
    misfit = expit(sharpness * (corner - margins))
    return misfit, sharpness * misfit * (1 - misfit) + 1e-6


def _against_rest(loss: str, scores: np.ndarray) -> np.ndarray:
    """Each class's score against the others: (classes, rows)."""
    if scores.shape[1] == 2:
        return (scores - scores[:, ::-1]).T
    if loss != "logistic":
        return scores.T
    shares = softmax(scores, axis=1).clip(1e-12, 1 - 1e-12)
    return np.log(shares / (1 - shares)).T


def _signs(y: np.ndarray, classes: int) -> np.ndarray:
    return np.where(y == np.arange(classes)[:, None], 1.0, -1.0)


@dataclass(frozen=True, eq=False)
class Surrogate:
    problem: AuditProblem
    newton: Newton
    loss: str

    @classmethod
    def of(cls, problem: AuditProblem, loss: str, penalty: float, scores: np.ndarray) -> Surrogate:
        """``scores`` are the clean fit's, of shape (rows, classes)."""
        objective = Objective.of(
            Form("logistic", penalty, 1e-6 * penalty, 0.0), problem.X, problem.y == 1, problem.weights
        )
        margins = _signs(problem.y, scores.shape[1]) * _against_rest(loss, scores)
        curvature = _misfit_and_curvature(loss, margins)[1].mean(axis=0)
        return cls(problem, Newton.at(objective, objective.weights * curvature), loss)

    def influences(
        self, target: int, priorities: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool
    ) -> np.ndarray:
        """As `Ranker.influences`. Afresh, it takes the smoother logistic loss."""
        objective, classes, loss = self.newton.objective, scores.shape[1], "logistic" if afresh else self.loss
        problem, against = self.problem, _against_rest(loss, scores)
        row = np.append(dense(problem.targets[[target]]), not problem.of_coefficients)
        curvature = objective.weights * (y != REMOVED) * _misfit_and_curvature(loss, _signs(y, classes) * against)[1]
        relevant = np.flatnonzero(priorities)[: 1 if classes == 2 else None]
        directions = self.newton.solve(curvature[relevant], np.tile(row, (len(relevant), 1)), ACCURACY)
        effects = np.zeros((classes, len(y)))
        effects[relevant] = directions @ objective.X.T
        effects *= priorities[:, None] * objective.weights
        if isinstance(problem.threat, Removal):
            signs = _signs(problem.y, classes)
            return -(effects * signs * _misfit_and_curvature(loss, signs * against)[0]).sum(axis=0, keepdims=True)
        slope_jumps = _misfit_and_curvature(loss, against)[0] + _misfit_and_curvature(loss, -against)[0]
        return from_clean_labels(effects * slope_jumps, problem.y)
