"""The clean fit that a box proof starts from, and how a row responds when its score moves by u."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.drops import Drops
from flipbound.evidence.audit.losses.base import SmoothLoss
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK, Halfspace, Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.evidence.audit.rescaling import Rescaling
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.audit.tolerance import Tolerance


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """Any hyperplane will do: ``residual`` bounds the objective's gradient there, cell by cell."""

    objective: Objective
    threat: Threat
    rescaling: Rescaling
    tolerance: Tolerance
    hyperplane: np.ndarray
    scores: np.ndarray
    score_errors: np.ndarray
    residual: np.ndarray

    @classmethod
    def of(cls, problem: AuditProblem, hyperplane: np.ndarray, coverage: float) -> ReferenceFit:
        objective = problem.objective
        scores, errors = objective.scores(objective.require_hyperplane(hyperplane)[None])
        if not errors.max() < SLACK / 10:  # an error e in a score changes `rise` by at most the factor exp(e)
            raise VerificationError("the hyperplane's scores cannot be computed precisely enough")
        gradient, gradient_error = objective.gradients(objective.clean, hyperplane[None], scores, errors)
        residual = (np.abs(gradient) + gradient_error)[0]
        tolerance = problem.tolerance(coverage)
        return cls(objective, problem.threat, problem.rescaling, tolerance, hyperplane, scores[0], errors[0], residual)

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.objective.curvature(self.scores)

    @property
    def loss(self) -> SmoothLoss:
        return cast(SmoothLoss, self.objective.loss)  # boxes accept no other

    def drops(self, sides: np.ndarray) -> Drops:
        """While no score rises by ``sides[0]`` or falls by ``sides[1]``."""
        ends = self.scores + (sides[::-1] + self.score_errors) * [[-1], [1]]
        return Drops.between(self.objective, self.threat, ends)

    @cached_property
    def row_directions(self) -> np.ndarray:
        """Roughly H⁻¹x for each row. No bound depends on their accuracy."""
        metric = Metric.full(self.objective, self.curvature)
        if metric is None:
            raise VerificationError("the hyperplane's Hessian is too near singular for multipliers")
        return (self.objective.X @ metric.T) @ metric.T.T

    def distance(self, halfspace: Halfspace) -> float:
        """The target's score must rise by at least this much before its decision can change."""
        normal, threshold = halfspace.normal, halfspace.threshold
        error = self.objective.rounding * (np.abs(normal) @ np.abs(self.hyperplane) + abs(threshold))
        return float(threshold - normal @ self.hyperplane - error - self.tolerance.prediction_error(halfspace))
