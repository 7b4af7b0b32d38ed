"""Rank label changes for any linear classifier, by their first-order effect under a smooth stand-in for its loss."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from ..evidence.model.objective import Objective
from .newton import Newton

HINGE_SHARPNESS = 4.0  # of the softened hinge: its corner is about half a margin wide
ACCURACY = 0.02


def _shape(loss: str, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Minus the loss's slope, and its curvature."""
    if loss == "squared":
        return 1 - margins, np.ones_like(margins)
    if loss == "squared_hinge":
        return 2 * np.maximum(1 - margins, 0), 2.0 * (margins < 1) + 1e-3
    sharpness, corner = (HINGE_SHARPNESS, 1) if loss == "hinge" else (1, 0)
    slope = expit(sharpness * (corner - margins))
    return slope, sharpness * slope * (1 - slope) + 1e-6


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
class Influence:
    newton: Newton
    loss: str
    y: np.ndarray  # the clean classes, numbered from 0
    scores: np.ndarray  # of the clean fit: (rows, classes)

    @classmethod
    def of(cls, objective: Objective, loss: str, y: np.ndarray, scores: np.ndarray) -> Influence:
        curvature = _shape(loss, _signs(y, scores.shape[1]) * _against_rest(loss, scores))[1].mean(axis=0)
        return cls(Newton.at(objective, objective.weights * curvature), loss, y, scores)

    def gains(
        self, t: np.ndarray, target_scores: np.ndarray, desired: int, y: np.ndarray, scores: np.ndarray, loss: str
    ) -> np.ndarray:
        """How far giving each row each class would move the target toward ``desired``: (classes, rows).

        It is taken at a fit with the labels ``y``, and is relative to the clean label.
        """
        objective, classes = self.newton.objective, scores.shape[1]
        wish = -softmax(np.where(np.arange(classes) == desired, -np.inf, 2 * target_scores))
        wish[desired] = 1
        against = _against_rest(loss, scores)
        jump = _shape(loss, against)[0] + _shape(loss, -against)[0]
        curvature = objective.weights * _shape(loss, _signs(y, classes) * against)[1]
        matter = np.flatnonzero(np.abs(wish) > 0.01)[: 1 if classes == 2 else None]
        effects = np.zeros((classes, len(y)))
        effects[matter] = self.newton.solve(curvature[matter], np.tile(t, (len(matter), 1)), ACCURACY) @ objective.X.T
        effects *= wish[:, None] * jump * objective.weights
        return np.where(objective.flippable, effects - effects[self.y, np.arange(len(y))], 0.0)

    def nearness(self, t: np.ndarray, desired: int) -> np.ndarray:
        """Like `gains`, but for no model in particular: the target's neighbours get its desired class."""
        objective = self.newton.objective
        distances = (objective.X * objective.X).sum(axis=1) - 2 * (objective.X @ t) + t @ t
        gains = np.zeros(self.scores.shape[::-1])
        gains[desired] = objective.flippable * (self.y != desired) / (1 + np.abs(distances))
        return gains
