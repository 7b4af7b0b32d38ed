"""What the searches and the provers are given about a model whose objective is known."""

from dataclasses import dataclass

import numpy as np

from flipbound._audit.digits import rounded
from flipbound._audit.effort import AuditEffort
from flipbound._audit.newton import ExactFit
from flipbound.evidence.audit.objective import Halfspace, Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.deadline import Deadline


@dataclass(frozen=True, eq=False)
class Study:
    problem: AuditProblem
    exact: ExactFit
    effort: AuditEffort
    deadline: Deadline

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

    def direction(self, halfspace: Halfspace) -> np.ndarray:
        """H⁻¹ times the normal. Where the Hessian is constant, its accuracy decides whether a bound is exact."""
        if self.problem.constant_metric is not None:
            return self.exact.direction(halfspace.normal, 1e-11)
        return rounded(self.exact.direction(halfspace.normal, 1e-6), 7)

    def first_order_size(self, halfspace: Halfspace) -> int:
        """How many changes would fall just short of tipping the target, if their influences added up."""
        scores = self.objective.X @ self.exact.hyperplane
        projections = self.objective.X @ self.exact.direction(halfspace.normal, 0.05)
        sums = self.threat.worst_sums(self.threat.slope_drops(self.objective, scores) * projections)
        return int(np.searchsorted(sums[1:], halfspace.threshold - halfspace.normal @ self.exact.hyperplane))
