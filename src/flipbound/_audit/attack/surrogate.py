"""Rank label changes for any classifier, by their first-order influence on a smooth linear surrogate.

The surrogate has the nearest loss that is known, and is linearised at the scores of the user's own fit. It only
orders the rows: fresh fits decide what works. See "Finding flips" in docs/methods.md.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from flipbound._audit.newton import Newton
from flipbound.evidence.audit.objective import Objective

HINGE_SHARPNESS = 4.0  # of the softened hinge: its corner is about half a margin wide
ACCURACY = 0.02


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
    newton: Newton
    loss: str
    y: np.ndarray  # the clean classes, numbered from 0
    scores: np.ndarray  # of the clean fit: (rows, classes)

    @classmethod
    def of(cls, objective: Objective, loss: str, y: np.ndarray, scores: np.ndarray) -> Surrogate:
        margins = _signs(y, scores.shape[1]) * _against_rest(loss, scores)
        curvature = _misfit_and_curvature(loss, margins)[1].mean(axis=0)
        return cls(Newton.at(objective, objective.weights * curvature), loss, y, scores)

    def influences(
        self, row: np.ndarray, row_scores: np.ndarray, desired: int, y: np.ndarray, scores: np.ndarray, loss: str
    ) -> np.ndarray:
        """How far giving each training row each class would move the target toward ``desired``: (classes, rows).

        It is taken at a fit with the labels ``y`` and the given scores, and is relative to the clean label.
        """
        objective, classes = self.newton.objective, scores.shape[1]
        # The desired class should rise and its rivals fall, the strongest ones most.
        priorities = -softmax(np.where(np.arange(classes) == desired, -np.inf, 2 * row_scores))
        priorities[desired] = 1
        against = _against_rest(loss, scores)
        slope_jumps = _misfit_and_curvature(loss, against)[0] + _misfit_and_curvature(loss, -against)[0]
        curvature = objective.weights * _misfit_and_curvature(loss, _signs(y, classes) * against)[1]
        relevant = np.flatnonzero(np.abs(priorities) > 0.01)[: 1 if classes == 2 else None]
        directions = self.newton.solve(curvature[relevant], np.tile(row, (len(relevant), 1)), ACCURACY)
        effects = np.zeros((classes, len(y)))
        effects[relevant] = directions @ objective.X.T
        effects *= priorities[:, None] * slope_jumps * objective.weights
        return effects - effects[self.y, np.arange(len(y))]

    def nearness(self, row: np.ndarray, desired: int) -> np.ndarray:
        """Like `influences`, but for no model in particular: the target's neighbours get its desired class."""
        X = self.newton.objective.X
        distances = (X * X).sum(axis=1) - 2 * (X @ row) + row @ row
        worth = np.zeros(self.scores.shape[::-1])
        worth[desired] = (self.y != desired) / (1 + np.abs(distances))
        return worth
