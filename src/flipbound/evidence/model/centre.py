"""The clean logistic fit that a proof starts from, and how a row responds when its score moves by u."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ..failure import VerificationError
from .metric import Metric
from .minimiser import gradients
from .objective import SLACK, Goal, Objective


@dataclass(frozen=True, eq=False)
class Centre:
    """Any plane will do. ``residual`` bounds the objective's gradient there, cell by cell."""

    objective: Objective
    plane: np.ndarray
    scores: np.ndarray
    errors: np.ndarray
    residual: np.ndarray

    @classmethod
    def of(cls, objective: Objective, plane: np.ndarray) -> Centre:
        scores, errors = objective.scores(plane[None])
        if not errors.max() < SLACK / 10:  # an error e in a score changes `rise` by at most the factor exp(e)
            raise VerificationError("plane: its scores cannot be computed precisely enough")
        gradient, doubt = gradients(objective, objective.y[None], plane[None], scores, errors)
        return cls(objective, plane, scores[0], errors[0], (np.abs(gradient) + doubt)[0])

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.objective.curvature(self.scores)

    @cached_property
    def row_directions(self) -> np.ndarray:
        """Roughly -H⁻¹x for each row. No bound depends on their accuracy."""
        metric = Metric.full(self.objective, self.curvature)
        if metric is None:
            raise VerificationError("plane: its Hessian is too near singular for multipliers")
        return -(self.objective.X @ metric.T) @ metric.T.T

    def rise(self, u: np.ndarray) -> np.ndarray:
        """|sigmoid(s + u) - sigmoid(s)|, without cancellation."""
        side = np.sign(u)
        return expit(side * (self.scores + u)) * expit(-side * self.scores) * -np.expm1(-np.abs(u))

    def bend(self, u: np.ndarray) -> np.ndarray:
        """The rise's excess over its tangent, divided by u times the rise. It falls as u grows."""
        with np.errstate(over="ignore"):
            return (1 / u - 1 / np.expm1(u) if u.any() else 0.5) - expit(self.scores)

    def room(self, goal: Goal) -> float:
        """At most the distance from this plane's score to the bar."""
        sizes = np.abs(goal.t) @ np.abs(self.plane) + abs(goal.bar)
        return float(goal.bar - goal.t @ self.plane - self.objective.rounding * sizes)
