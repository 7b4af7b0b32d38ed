"""What an audit's evidence speaks of: the rows as the classifier sees them, its objective and its solver."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import Squared
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Form, Halfspace, Objective
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.audit.tolerance import Tolerance
from flipbound.utils.matrices import Matrix


@dataclass(frozen=True, eq=False)
class AuditProblem:
    """Classes are numbered from 0. Without a form nothing can be proved, and without a rule nothing of the solver."""

    form: Form | None
    rule: StoppingRule | None
    threat: Threat
    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    targets: Matrix
    desired: np.ndarray

    @cached_property
    def objective(self) -> Objective:
        if self.form is None:
            raise VerificationError("it claims a proof, but the model is not one that proofs cover")
        return Objective.of(self.form, self.X, self.y == 1, self.weights)

    @cached_property
    def constant_metric(self) -> Metric | None:
        """For the Hessian of a squared loss, which is the same at every fit; None for other losses."""
        return Metric.best(self.objective, self.weights) if isinstance(self.objective.loss, Squared) else None

    def halfspace(self, target: int) -> Halfspace:
        assert self.form is not None
        return Halfspace.of(self.form, self.targets[target : target + 1], 2 * int(self.desired[target]) - 1)

    def tolerance(self, coverage: float) -> Tolerance:
        """The fits that a claim with this coverage is about.

        A coverage of 0 is the exact minimiser alone. 1 is every fit that meets the solver's stopping rule, and
        10 every fit that misses it by up to ten times.
        """
        if coverage == 0:
            return Tolerance.exact(self.objective)
        if not 1 <= coverage < np.inf:
            raise VerificationError("a coverage is 0, or else 1 or more")
        return self._solver_tolerance.widened(coverage)

    @cached_property
    def _solver_tolerance(self) -> Tolerance:
        if self.rule is None:
            raise VerificationError("it claims to cover the solver, but no stopping rule is known")
        with np.errstate(all="ignore"):
            return self.rule.tolerance(self.objective, self.threat, self.constant_metric)
