"""The clean fit that a box proof starts from, and how a row responds when its score moves by u."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.losses import SmoothLoss
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK, Objective
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.rescaling import Rescaling
from flipbound.evidence.audit.threats import Drops, Threat
from flipbound.evidence.audit.tolerance import Tolerance


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """The fit that a box proof starts from. Any will do: ``residual`` bounds its gradient, cell by cell."""

    objective: Objective
    threat: Threat
    rescaling: Rescaling
    tolerance: Tolerance
    hyperplane: np.ndarray
    scores: np.ndarray
    score_errors: np.ndarray
    residual: np.ndarray
    offsets: np.ndarray | None = None  # the part of each row's δ that this fit has had already

    @classmethod
    def of(cls, problem: ConvexProblem, hyperplane: np.ndarray, tol_multiple: float) -> ReferenceFit:
        objective = problem.objective
        scores, errors = objective.scores(objective.require_hyperplane(hyperplane)[None])
        if not errors.max() < SLACK / 10:  # an error e in a score changes `rise` by at most the factor exp(e)
            raise VerificationError("the hyperplane's scores cannot be computed precisely enough")
        gradient, gradient_error = objective.gradients(objective.clean, hyperplane[None], scores, errors)
        residual = (np.abs(gradient) + gradient_error)[0]
        tolerance = problem.tolerance(tol_multiple)
        return cls(objective, problem.threat, problem.rescaling, tolerance, hyperplane, scores[0], errors[0], residual)

    def centred(self, rows: np.ndarray) -> ReferenceFit:
        """View changes to these rows alone from halfway, so that each row is half a change away in either direction."""
        objective, threat = self.objective, replace(self.threat, editable=rows, sources=None)
        offsets = rows * threat.slope_drops(objective, self.scores) / 2
        gradient, errors = objective.gradients(
            objective.clean, self.hyperplane[None], self.scores[None], self.score_errors[None]
        )
        errors += objective.rounding * (np.abs(offsets) @ objective.magnitudes)
        residual = (np.abs(gradient - offsets @ objective.X) + errors)[0]
        return replace(self, threat=threat, residual=residual, offsets=offsets)

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.objective.curvature(self.scores)

    @property
    def loss(self) -> SmoothLoss:
        return cast(SmoothLoss, self.objective.loss)  # boxes accept no other

    def drops(self, sides: np.ndarray) -> Drops:
        """Bound each row's δ while no score rises by ``sides[0]`` or falls by ``sides[1]``."""
        ends = self.scores + (sides[::-1] + self.score_errors) * [[-1], [1]]
        drops = Drops.between(self.objective, self.threat, ends)
        if self.offsets is None:
            return drops
        least, greatest = np.minimum(drops.least, 0), np.maximum(drops.greatest, 0)  # a row may also stay as it is
        return replace(drops, least=least - self.offsets, greatest=greatest - self.offsets)

    @cached_property
    def inverse(self) -> np.ndarray:
        """An approximation of H⁻¹. No bound depends on its accuracy."""
        metric = Metric.full(self.objective, self.curvature)
        if metric is None:
            raise VerificationError("the hyperplane's Hessian is too near singular to invert")
        return metric.T @ metric.T.T

    @cached_property
    def row_directions(self) -> np.ndarray:
        return self.objective.X @ self.inverse

    def distance(self, halfspace: Halfspace) -> float:
        """Return a lower bound on how far the target's score must rise before its decision can change."""
        normal, threshold = halfspace.normal, halfspace.threshold
        error = self.objective.rounding * (np.abs(normal) @ np.abs(self.hyperplane) + abs(threshold))
        return float(threshold - normal @ self.hyperplane - error - self.tolerance.prediction_error(halfspace))
