"""Rank changes among many classes by their influence under the model's own objective."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax

from flipbound._audit.study import Study
from flipbound.evidence.audit.classes.softmax import class_moves
from flipbound.evidence.audit.threats import REMOVED, Removal
from flipbound.utils.matrices import Matrix, row_squares

ACCURACY = 0.02


class Ranker(Protocol):
    def influences(
        self, target: int, priorities: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool
    ) -> np.ndarray:
        """How far giving each training row each class would move the target's scores the right way: (classes, rows).

        It is taken at a fit with the labels ``y`` and these training scores, and is relative to the clean label. With
        ``afresh``, it may take another view of that fit. Under removal there is one choice for a row: (1, rows).
        """


def priorities(scores: np.ndarray, desired: int) -> np.ndarray:
    """For a target with these scores: the desired class should rise and its rivals fall, the strongest ones most."""
    rivals = softmax(np.where(np.arange(len(scores)) == desired, -np.inf, 2 * scores))
    return np.where(np.arange(len(scores)) == desired, 1.0, -rivals * (rivals > 0.01))


def from_clean_labels(effects: np.ndarray, y: np.ndarray) -> np.ndarray:
    return effects - effects[y, np.arange(len(y))]


def nearness(X: Matrix, row: np.ndarray, y: np.ndarray, desired: int) -> np.ndarray:
    """Like influences, but for no model in particular: the target's neighbours get its desired class."""
    distances = row_squares(X) - 2 * (X @ row) + row @ row
    worth = np.zeros((y.max() + 1, len(y)))
    worth[desired] = (y != desired) / (1 + np.abs(distances))
    return worth


@dataclass(frozen=True, eq=False)
class RestRanker:
    """For a model that fits each class against the rest."""

    study: Study

    def influences(
        self, target: int, priorities: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool
    ) -> np.ndarray:
        normal, effects = self.study.problem.contest(target).normal, np.zeros(scores.shape[::-1])
        for label in np.flatnonzero(priorities).tolist():
            part, own = self.study.parts[label], scores[:, label]
            objective, exact = part.objective, part.exact
            curvature = objective.weights * objective.loss.curvature(np.where(y == label, 1.0, -1.0), own)
            direction = exact.newton.direction(curvature * (y != REMOVED), exact.hyperplane, normal, ACCURACY)
            effects[label] = priorities[label] * part.threat.slope_drops(objective, own) * (objective.X @ direction)
        if isinstance(self.study.threat, Removal):
            return effects.sum(axis=0, keepdims=True)
        clean = self.study.problem.y
        return from_clean_labels(np.where(clean == np.arange(len(effects))[:, None], -effects, effects), clean)


@dataclass(frozen=True, eq=False)
class SoftmaxRanker:
    study: Study

    def influences(
        self, target: int, priorities: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool
    ) -> np.ndarray:
        problem, fit = self.study.problem, self.study.softmax
        normal = np.kron(priorities - priorities.mean(), problem.contest(target).normal)
        effects = class_moves(fit.rows.X, fit.solve(scores.T, normal, ACCURACY)[None])[0]
        flips = from_clean_labels(effects * fit.rows.weights, problem.y)
        if isinstance(problem.threat, Removal):  # it is a mixture of flips, in the shares of the row's probabilities
            return (flips * softmax(scores.T, axis=0)).sum(axis=0, keepdims=True)
        return flips
