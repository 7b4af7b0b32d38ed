"""The clean logistic fit that a box proof starts from, and how a row responds when its score moves by u."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from flipbound.errors import VerificationError
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK, Halfspace, Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.audit.tolerance import Tolerance


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """Any hyperplane will do: ``residual`` bounds the objective's gradient there, cell by cell."""

    objective: Objective
    threat: Threat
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
        return cls(objective, problem.threat, problem.tolerance(coverage), hyperplane, scores[0], errors[0], residual)

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.objective.curvature(self.scores)

    @cached_property
    def slope_drops(self) -> np.ndarray:
        """δ. Under flips it is the same at every score."""
        return self.threat.slope_drops(self.objective)

    @cached_property
    def row_directions(self) -> np.ndarray:
        """Roughly H⁻¹x for each row. No bound depends on their accuracy."""
        metric = Metric.full(self.objective, self.curvature)
        if metric is None:
            raise VerificationError("the hyperplane's Hessian is too near singular for multipliers")
        return (self.objective.X @ metric.T) @ metric.T.T

    def rise(self, u: np.ndarray) -> np.ndarray:
        """|q(u)| = |sigmoid(s + u) - sigmoid(s)|, without cancellation."""
        side = np.sign(u)
        return expit(side * (self.scores + u)) * expit(-side * self.scores) * -np.expm1(-np.abs(u))

    def remainder_ratio(self, u: np.ndarray) -> np.ndarray:
        """κ(u): q's excess over its tangent, divided by u·q. It falls as u grows."""
        with np.errstate(over="ignore"):
            return (1 / u - 1 / np.expm1(u) if u.any() else 0.5) - expit(self.scores)

    def distance(self, halfspace: Halfspace) -> float:
        """The target's score must rise by at least this much before its decision can change."""
        normal, threshold = halfspace.normal, halfspace.threshold
        error = self.objective.rounding * (np.abs(normal) @ np.abs(self.hyperplane) + abs(threshold))
        return float(threshold - normal @ self.hyperplane - error - self.tolerance.prediction_error(halfspace))
