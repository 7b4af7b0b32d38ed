"""The exact minimiser of a known objective, from which the searches and the provers start."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flipbound._audit.effort import AuditEffort
from flipbound._audit.newton import ExactFit, SoftmaxFit
from flipbound.evidence.audit.families import ConvexProblem, Softmax
from flipbound.evidence.audit.objective import Objective, class_sizes
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import blocks


@dataclass(frozen=True, eq=False)
class Optimum:
    """A model's exact minimisers, found on first use. A Hessian that is not finite or definite raises ValueError."""

    problem: ConvexProblem
    effort: AuditEffort
    deadline: Deadline
    solver_hyperplanes: np.ndarray  # of the user's clean fit: one, or one for each of many classes
    up_to: float = math.inf  # the most changes that a bound is pursued to

    @cached_property
    def exact(self) -> ExactFit:
        return ExactFit.of(self.objective)

    @cached_property
    def softmax(self) -> SoftmaxFit:
        assert isinstance(self.problem, Softmax)
        return SoftmaxFit.of(self.problem, self.solver_hyperplanes)

    @cached_property
    def parts(self) -> list[Optimum]:
        """The optimum of each class against the rest."""
        pairs = zip(self.problem.parts, self.solver_hyperplanes, strict=True)
        return [Optimum(part, self.effort, self.deadline, hyperplane[None], self.up_to) for part, hyperplane in pairs]

    @property
    def objective(self) -> Objective:
        return self.problem.objective

    @property
    def threat(self) -> Threat:
        return self.problem.threat

    @property
    def sets_at_once(self) -> int:
        """How many training sets the effort allows to be fitted side by side."""
        return int(self.effort.set_cells // self.objective.X.size)

    def direction(self, normal: np.ndarray) -> np.ndarray:
        """Return H⁻¹ times the normal. Where the Hessian is constant, its accuracy decides whether a bound is exact."""
        if self.problem.constant_metric is not None:
            return self.exact.direction(normal, 1e-11)
        return rounded(self.exact.direction(normal, 1e-6), 7)

    def first_order(self, halfspace: Halfspace) -> tuple[int, float]:
        """Estimate how many changes fall just short of tipping the target, and the energy that tipping it takes."""
        direction = self.exact.direction(halfspace.normal, 0.05)
        objective, shifts = self.objective, self.objective.X @ direction
        influences = self.slope_drops * shifts
        if objective.masses is not None:  # each change also reweighs both classes
            slopes = objective.weights * objective.loss.slope(objective.y, objective.X @ self.exact.hyperplane)
            influences -= class_sizes(objective.y, slopes * shifts) @ self.problem.drift_rates
        sums = self.threat.worst_sums(influences)
        distance = halfspace.threshold - halfspace.normal @ self.exact.hyperplane
        changes = min(np.searchsorted(sums[1:], distance), self.up_to)
        return int(changes), float(distance**2 / (direction @ halfspace.normal))

    @cached_property
    def leverages(self) -> np.ndarray:
        """Each row's squared norm in H⁻¹."""
        X, newton = self.objective.X, self.exact.newton
        return np.concatenate([(X[rows] * newton.precondition(X[rows])).sum(axis=1) for rows in blocks(X)])

    @cached_property
    def slope_drops(self) -> np.ndarray:
        """Each row's δ at the exact minimiser."""
        return self.threat.slope_drops(self.objective, self.objective.X @ self.exact.hyperplane)


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """Keep so many significant digits, which makes the stored evidence short. It is done before any check."""
    with np.errstate(all="ignore"):
        places = np.clip(digits - 1 - np.floor(np.log10(np.abs(values))), 0, 22)
        return np.rint(values * 10.0**places) / 10.0**places
