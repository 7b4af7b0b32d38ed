"""The influence and lead certificates, which are exact for ridge under flips.

Ridge is linear in the labels: each flip moves a score by an amount of its own, its influence. So the k largest
influences say how far any k flips can move a target's score, or one class's lead over another. See "Ridge" and "Many
classes" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, duels
from flipbound.evidence.audit.families import AgainstRest, AuditProblem, ConvexProblem, TwoClasses
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.questions import Contest, Halfspace
from flipbound.evidence.records import Wholes


@dataclass(frozen=True, eq=False)
class Influences:
    """After flipping the rows S, the exact minimiser's lead is ``start + each[S].sum()``, give or take ``error``.

    The lead is the target's score minus the threshold, so a positive one tips it.
    """

    problem: ConvexProblem
    halfspace: Halfspace
    direction: np.ndarray
    start: float
    each: np.ndarray
    error: float
    residual: float  # the norm of t - Hv

    @classmethod
    def of(cls, problem: ConvexProblem, halfspace: Halfspace, direction: np.ndarray) -> Influences:
        """Compute the influences along ``direction``. Any v is valid, and v = H⁻¹t is tight."""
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

    def solver_error(self, tol_multiple: float, k: int) -> float:
        """Bound how much more lead a covered fit can have than the exact minimiser, after k flips or fewer."""
        tolerance, metric = self.problem.tolerance(tol_multiple), self.problem.constant_metric
        assert metric is not None
        # The fit moves by H⁻¹ρ, and t·H⁻¹ρ = v·ρ + (t - Hv)·H⁻¹ρ.
        moved = tolerance.along(self.direction[None], k)[0] + self.residual * tolerance.norm(metric, k)
        return float(moved) + tolerance.prediction_error(self.halfspace)

    def fewest(self, margin: float) -> int:
        """Count the flips needed to bring the lead within ``margin`` of 0; one more than can be made, if none do."""
        return int((self.start + self.problem.threat.worst_sums(self.each) + self.error + margin < 0).sum())

    def tips(self, rows: np.ndarray) -> bool:
        return bool(self.start + self.each[rows].sum() > self.error)


@dataclass(frozen=True, eq=False)
class InfluenceCertificate(Certificate[Halfspace]):
    """A certificate for ridge under flips, which needs only the finding's direction."""

    kind = "influence"
    family = TwoClasses

    @staticmethod
    def _suits(problem: TwoClasses) -> bool:
        return problem.is_linear_in_labels

    def _check(
        self, problem: ConvexProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established
    ) -> None:
        influences = Influences.of(problem, goal, problem.objective.require_hyperplane(direction))
        fewest = influences.fewest(influences.solver_error(self.tol_multiple, self.bound - 1))
        if fewest < self.bound:
            raise VerificationError(f"the rows' influences give {fewest}, not {self.bound}")


@dataclass(frozen=True, eq=False)
class Leads:
    problem: ConvexProblem
    by_class: Sequence[Influences]  # on each class's score, of moving a row into or out of that class

    @classmethod
    def of(cls, problem: ConvexProblem, contest: Contest, direction: np.ndarray) -> Leads:
        return cls(problem, [Influences.of(part, Halfspace(contest.normal, 0.0), direction) for part in problem.parts])

    def between(self, challenger: int, keeper: int) -> tuple[Influences, np.ndarray]:
        """Return the influences on the challenger's lead over the keeper, and the new label that gives each row's."""
        ours, theirs, y = self.by_class[challenger], self.by_class[keeper], self.problem.y
        leaving = (y == challenger) * ours.each - (y == keeper) * theirs.each
        to_challenger, to_keeper = (y != challenger) * ours.each, (y != keeper) * -theirs.each
        # One of the two is never negative, so a third class is never the better label.
        each = leaving + np.maximum(np.maximum(to_challenger, to_keeper), 0)
        # Each class's error has over twice the rounding that its own sums need, which covers these.
        lead = replace(ours, start=ours.start - theirs.start, each=each, error=ours.error + theirs.error)
        return lead, np.where(to_challenger >= to_keeper, challenger, keeper)

    def solver_error(self, challenger: int, keeper: int, tol_multiple: float, k: int) -> float:
        return sum(self.by_class[c].solver_error(tol_multiple, k) for c in (challenger, keeper))


@dataclass(frozen=True, eq=False)
class LeadCertificate(Certificate[Contest]):
    kind = "lead"
    family = AgainstRest

    keepers: Wholes  # one for each challenger

    @staticmethod
    def _suits(problem: AgainstRest) -> bool:
        return problem.is_linear_in_labels

    def kept_classes(self, problem: AuditProblem, target: int) -> list[int]:
        return self.keepers.tolist()

    def _check(self, problem: ConvexProblem, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        leads = Leads.of(problem, goal, problem.objective.require_hyperplane(direction))
        for challenger, keeper in duels(problem, goal, self.keepers):
            margin = leads.solver_error(challenger, keeper, self.tol_multiple, self.bound - 1)
            if (fewest := leads.between(challenger, keeper)[0].fewest(margin)) < self.bound:
                raise VerificationError(f"the rows' influences give {fewest} for class {challenger}, not {self.bound}")
