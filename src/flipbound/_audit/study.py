"""What the searches and the provers are given about a model whose objective is known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flipbound._audit.digits import rounded
from flipbound._audit.effort import AuditEffort
from flipbound._audit.newton import ExactFit
from flipbound._audit.softmax import SoftmaxFit
from flipbound.evidence.audit.objective import Halfspace, Objective
from flipbound.evidence.audit.problem import BINARY, SOFTMAX, AuditProblem
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.deadline import Deadline


@dataclass(frozen=True, eq=False)
class Study:
    """Its fits raise ValueError if a Hessian is not finite or not definite."""

    problem: AuditProblem
    effort: AuditEffort
    deadline: Deadline
    solver_hyperplanes: np.ndarray  # of the user's clean fit: one, or one for each of many classes

    def fit(self) -> None:
        """Find the exact minimisers now, so that all targets share them."""
        if self.problem.strategy == SOFTMAX:
            self.softmax  # noqa: B018
        else:
            for study in [self] if self.problem.strategy == BINARY else self.parts:
                study.exact  # noqa: B018

    @cached_property
    def exact(self) -> ExactFit:
        return ExactFit.of(self.objective)

    @cached_property
    def softmax(self) -> SoftmaxFit:
        return SoftmaxFit.of(self.problem, self.solver_hyperplanes)

    @cached_property
    def parts(self) -> list["Study"]:
        """Of each class against the rest."""
        pairs = zip(self.problem.parts, self.solver_hyperplanes, strict=True)
        return [Study(part, self.effort, self.deadline, hyperplane[None]) for part, hyperplane in pairs]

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
        """H⁻¹ times the normal. Where the Hessian is constant, its accuracy decides whether a bound is exact."""
        if self.problem.constant_metric is not None:
            return self.exact.direction(normal, 1e-11)
        return rounded(self.exact.direction(normal, 1e-6), 7)

    def first_order(self, halfspace: Halfspace) -> tuple[int, float]:
        """To first order: how many changes fall just short of tipping the target, and the energy that it takes."""
        scores, direction = self.objective.X @ self.exact.hyperplane, self.exact.direction(halfspace.normal, 0.05)
        sums = self.threat.worst_sums(self.threat.slope_drops(self.objective, scores) * (self.objective.X @ direction))
        distance = halfspace.threshold - halfspace.normal @ self.exact.hyperplane
        return int(np.searchsorted(sums[1:], distance)), float(distance**2 / (direction @ halfspace.normal))
