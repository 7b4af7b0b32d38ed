"""The influence certificate, which is exact for ridge under flips.

Ridge is linear in the labels: each flip moves the target's score by an amount of its own, its influence. So the k
largest influences say how far any k flips can move it. See "Ridge" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established
from flipbound.evidence.audit.objective import SLACK, Halfspace
from flipbound.evidence.audit.problem import BINARY, AuditProblem
from flipbound.evidence.reading import number, whole


@dataclass(frozen=True, eq=False)
class Influences:
    """After flipping the rows S, the exact minimiser's lead is ``start + each[S].sum()``, give or take ``error``.

    The lead is the target's score minus the threshold, so a positive one tips it.
    """

    problem: AuditProblem
    halfspace: Halfspace
    direction: np.ndarray
    start: float
    each: np.ndarray
    error: float
    residual: float  # the norm of t - Hv

    @classmethod
    def of(cls, problem: AuditProblem, halfspace: Halfspace, direction: np.ndarray) -> Influences:
        """Holds for any ``direction`` v, and is tight for v = H⁻¹t."""
        objective, metric = problem.objective, problem.constant_metric
        if metric is None:
            raise VerificationError("the objective is not provably convex")
        weights, rounding, normal = objective.weights, objective.rounding, halfspace.normal
        (projections,), (projection_errors,) = objective.scores(direction[None])
        shrinkage, terms = objective.penalty * direction, weights * projections
        residual_errors = rounding * (np.abs(terms) @ objective.magnitudes + np.abs(normal) + np.abs(shrinkage))
        residual = metric.norms(normal - terms @ objective.X - shrinkage, residual_errors)
        residual += np.sqrt(weights @ projection_errors**2)
        # t·θ = v·Hθ + (t - Hv)·θ, where Hθ = Σ a y x. So θᵀHθ <= Σ a whatever the labels are.
        # The projections' errors e add Σ a e (x·θ - y) in all. The residual covers that, as Σ a (x·θ - y)² <= Σ a too.
        error = residual * np.sqrt(weights.sum())
        error += 4 * rounding * (np.abs(terms).sum() + abs(halfspace.threshold))
        start, each = terms @ objective.y - halfspace.threshold, problem.threat.slope_drops(objective) * projections
        return cls(problem, halfspace, direction, start, each, float(error) * (1 + SLACK), float(residual))

    def solver_error(self, coverage: float, k: int) -> float:
        """How much more lead a covered fit can have than the exact minimiser, after k flips or fewer."""
        tolerance, metric = self.problem.tolerance(coverage), self.problem.constant_metric
        assert metric is not None
        # The fit moves by H⁻¹ρ, and t·H⁻¹ρ = v·ρ + (t - Hv)·H⁻¹ρ.
        moved = tolerance.along(self.direction[None], k)[0] + self.residual * tolerance.norm(metric, k)
        return float(moved) + tolerance.prediction_error(self.halfspace)

    def fewest(self, margin: float) -> int:
        """No fewer flips bring the lead within ``margin`` of 0. One more than can be made, if none do."""
        return int((self.start + self.problem.threat.worst_sums(self.each) + self.error + margin < 0).sum())

    def tips(self, rows: np.ndarray) -> bool:
        return bool(self.start + self.each[rows].sum() > self.error)


@dataclass(frozen=True, eq=False)
class InfluenceCertificate(Certificate[Halfspace]):
    """The finding's direction is all that it needs."""

    kind = "influence"

    @staticmethod
    def accepts(problem: AuditProblem) -> bool:
        return problem.strategy == BINARY and problem.is_linear_in_labels

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(whole(data["bound"]), number(data["coverage"]))

    def _check(self, problem: AuditProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> None:
        influences = Influences.of(problem, goal, problem.objective.require_hyperplane(direction))
        fewest = influences.fewest(influences.solver_error(self.coverage, self.bound - 1))
        if fewest < self.bound:
            raise VerificationError(f"the rows' influences give {fewest}, not {self.bound}")
