"""Rank changes by their first-order influence: under the model's own objective, or on a linear surrogate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit, softmax

from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.newton import Newton
from flipbound._audit.optimum import Optimum
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.objective import Formulation, Objective
from flipbound.evidence.audit.softmax import class_moves
from flipbound.evidence.audit.threats import REMOVED, Removal
from flipbound.utils.matrices import Matrix, row_squares

ACCURACY = 0.02
HINGE_SHARPNESS = 4.0  # of the softened hinge: its corner is about half a margin wide


class Ranker(Protocol):
    def influences(self, normals: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool) -> np.ndarray:
        """Estimate how far giving each row each class would move the hyperplanes along ``normals``: (classes, rows).

        There is a normal for each class, with the intercept last. The estimate is taken at a fit with the labels ``y``
        and these training scores, and is relative to the clean label. With ``afresh``, it may take another view of
        that fit. Under removal there is one choice for a row: (1, rows).
        """


def toward(problem: AuditProblem, target: int, scores: np.ndarray, desired: int) -> np.ndarray:
    """Return the normals along which a target's desired class rises and its rivals fall, the strongest ones most."""
    rivals = softmax(np.where(np.arange(len(scores)) == desired, -np.inf, 2 * scores))
    priorities = np.where(np.arange(len(scores)) == desired, 1.0, -rivals * (rivals > 0.01))
    return np.outer(priorities, problem.question.normal(target, has_intercept=True))


def from_clean_labels(effects: np.ndarray, y: np.ndarray) -> np.ndarray:
    return effects - effects[y, np.arange(len(y))]


def nearness(X: Matrix, row: np.ndarray, y: np.ndarray, desired: int) -> np.ndarray:
    """Make up influences for no model in particular, which give the target's neighbours its desired class."""
    distances = row_squares(X) - 2 * (X @ row) + row @ row
    worth = np.zeros((y.max() + 1, len(y)))
    worth[desired] = (y != desired) / (1 + np.abs(distances))
    return worth


@dataclass(frozen=True, eq=False)
class RestRanker:
    """A ranker for a known objective of two classes, or of each class against the rest."""

    optimum: Optimum

    def influences(self, normals: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool) -> np.ndarray:
        effects, is_binary = np.zeros(scores.shape[::-1]), len(normals) == 2
        for label in [1] if is_binary else np.flatnonzero(normals.any(axis=1)).tolist():
            part = self.optimum.parts[0 if is_binary else label]
            objective, exact, own = part.objective, part.exact, scores[:, label] - is_binary * scores[:, 0]
            curvature = objective.weights * objective.loss.curvature(np.where(y == label, 1.0, -1.0), own)
            normal = normals[label, : len(exact.hyperplane)]
            direction = exact.newton.direction(curvature * (y != REMOVED), exact.hyperplane, normal, ACCURACY)
            effects[label] = part.threat.slope_drops(objective, own) * (objective.X @ direction)
        if isinstance(self.optimum.threat, Removal):
            return effects.sum(axis=0, keepdims=True)
        clean = self.optimum.problem.y
        return from_clean_labels(np.where(clean == np.arange(len(effects))[:, None], -effects, effects), clean)


@dataclass(frozen=True, eq=False)
class SoftmaxRanker:
    optimum: Optimum

    def influences(self, normals: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool) -> np.ndarray:
        problem, fit = self.optimum.problem, self.optimum.softmax
        normal = (normals - normals.mean(axis=0))[:, : fit.rows.X.shape[1]].ravel()
        effects = class_moves(fit.rows.X, fit.solve(scores.T, normal, ACCURACY)[None])[0]
        flips = from_clean_labels(effects * fit.rows.weights, problem.y)
        if isinstance(problem.threat, Removal):  # it is a mixture of flips, in the shares of the row's probabilities
            return (flips * softmax(scores.T, axis=0)).sum(axis=0, keepdims=True)
        return flips


def _misfit_and_curvature(loss: str, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return minus the loss's slope, and its curvature."""
    if loss == "squared":
        return 1 - margins, np.ones_like(margins)
    if loss == "squared_hinge":
        return 2 * np.maximum(1 - margins, 0), 2.0 * (margins < 1) + 1e-3
    sharpness, corner = (HINGE_SHARPNESS, 1) if loss == "hinge" else (1, 0)
    misfit = expit(sharpness * (corner - margins))
    return misfit, sharpness * misfit * (1 - misfit) + 1e-6


def _against_rest(loss: str, scores: np.ndarray) -> np.ndarray:
    """Return each class's score against the others: (classes, rows)."""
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
    """A ranker for any classifier. It takes the nearest known loss, linearised at the scores of the user's fit."""

    problem: AuditProblem
    newton: Newton
    loss: str

    @classmethod
    def of(cls, problem: AuditProblem, clean: FittedModel, scores: np.ndarray) -> Surrogate:
        """Build the surrogate at the clean fit's ``scores``, of shape (rows, classes)."""
        loss, penalty = nearest_loss(clean), nearest_penalty(clean)
        objective = Objective.of(
            Formulation("logistic", penalty, 1e-6 * penalty, 0.0), problem.X, problem.y == 1, problem.weights
        )
        margins = _signs(problem.y, scores.shape[1]) * _against_rest(loss, scores)
        curvature = _misfit_and_curvature(loss, margins)[1].mean(axis=0)
        return cls(problem, Newton.at(objective, objective.weights * curvature), loss)

    def influences(self, normals: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool) -> np.ndarray:
        """Estimate influences as `Ranker.influences` does. Afresh, use the smoother logistic loss."""
        objective, classes, loss = self.newton.objective, scores.shape[1], "logistic" if afresh else self.loss
        problem, against = self.problem, _against_rest(loss, scores)
        curvature = objective.weights * (y != REMOVED) * _misfit_and_curvature(loss, _signs(y, classes) * against)[1]
        relevant = np.flatnonzero(normals.any(axis=1))[: 1 if classes == 2 else None]
        directions = self.newton.solve(curvature[relevant], normals[relevant], ACCURACY)
        effects = np.zeros((classes, len(y)))
        effects[relevant] = directions @ objective.X.T
        effects *= objective.weights
        if isinstance(problem.threat, Removal):
            signs = _signs(problem.y, classes)
            return -(effects * signs * _misfit_and_curvature(loss, signs * against)[0]).sum(axis=0, keepdims=True)
        slope_jumps = _misfit_and_curvature(loss, against)[0] + _misfit_and_curvature(loss, -against)[0]
        return from_clean_labels(effects * slope_jumps, problem.y)


def nearest_loss(fit: FittedModel) -> str:
    """Name the nearest to the model's loss among those that the surrogate knows."""
    name = type(fit.head).__name__
    if name.startswith(("Ridge", "LinearDiscriminant")):
        return "squared"
    if not fit.is_linear or name.startswith("LogisticRegression"):
        return "hinge" if "SVC" in name else "logistic"
    loss = str(getattr(fit.head, "loss", "hinge" if "SVC" in name else "logistic"))
    known = {"log_loss": "logistic", "squared_error": "squared", "modified_huber": "squared_hinge"}
    return known.get(loss, loss) if loss in (*known, "logistic", "squared_hinge") else "hinge"


def nearest_penalty(fit: FittedModel) -> float:
    """Estimate the L2 penalty beside the sum of the losses. It only steers the search."""
    C, alpha = _setting(fit, "C"), _setting(fit, "alpha")
    if hasattr(fit.head, "t_"):  # stochastic gradient descent penalises the mean loss
        alpha *= len(fit.refitter.examples.y)
    penalty = 1 / C if C > 0 else alpha
    return penalty if 0 < penalty < np.inf else 1e-3 if fit.is_linear else 1.0


def _setting(fit: FittedModel, name: str) -> float:
    value = np.asarray(getattr(fit.head, f"{name}_", getattr(fit.head, name, np.nan)))
    return float(value.mean()) if value.dtype.kind in "iuf" else np.nan
