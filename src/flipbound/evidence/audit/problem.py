"""What an audit's evidence speaks of: the rows as the classifier sees them, its objective and its solver."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import Squared
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Form, Halfspace, Objective
from flipbound.evidence.audit.rescaling import Rescaling
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import Flip, Threat
from flipbound.evidence.audit.tolerance import Tolerance
from flipbound.utils.matrices import Matrix, dense

BINARY, ONE_AGAINST_REST, SOFTMAX = "binary", "one against the rest", "softmax"


@dataclass(frozen=True, eq=False)
class Contest:
    """Among many classes, a target's decision stays as long as none of the ``challengers`` has the top score."""

    normal: np.ndarray  # the target's row
    challengers: tuple[int, ...]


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
    predictions: np.ndarray | None = None  # the clean decisions, if any other class will do in place of the desired
    of_coefficients: bool = False  # whether a target is a unit vector, whose coefficient is to change its sign
    vote: VoteRule | None = None  # in place of a form, if the decision is a vote

    @cached_property
    def n_classes(self) -> int:
        return max(int(self.y.max()) + 1, 2)

    @property
    def strategy(self) -> str | None:
        """How the model tells the classes apart: BINARY, ONE_AGAINST_REST or SOFTMAX. None without a form."""
        if self.form is None:
            return None
        return BINARY if self.n_classes == 2 else SOFTMAX if self.form.softmax else ONE_AGAINST_REST

    @cached_property
    def objective(self) -> Objective:
        """Of class 1 against the rest, which for two classes is the model's own."""
        if self.form is None:
            raise VerificationError("it claims a proof, but the model is not one that proofs cover")
        return Objective.of(self.form, self.X, self.y == 1, self.weights)

    @cached_property
    def parts(self) -> tuple[AuditProblem, ...]:
        """For each class, the problem of it against the rest. A flip among many classes is at most a flip in each."""
        parts = tuple(replace(self, y=(self.y == c).astype(np.int64)) for c in range(self.n_classes))
        for part in parts:  # they share the rows, and what is computed from those alone
            vars(part).update(constant_metric=self.constant_metric, rescaling=self.rescaling)
            vars(part).update(objective=self.objective.relabelled(part.y == 1))
        return parts

    @property
    def rounding(self) -> float:
        return self.objective.rounding * (self.n_classes if self.strategy == SOFTMAX else 1)

    @property
    def is_linear_in_labels(self) -> bool:
        """As plain ridge is under flips. Its Hessian is then the same in every fit."""
        return isinstance(self.objective.loss, Squared) and self.objective.is_plain and isinstance(self.threat, Flip)

    @cached_property
    def constant_metric(self) -> Metric | None:
        return Metric.best(self.objective, self.objective.weights) if self.is_linear_in_labels else None

    @cached_property
    def rescaling(self) -> Rescaling:
        return Rescaling(self.objective, self.threat)

    def weight_drift(self, k: int) -> float:
        return float(self._weight_drifts[k])

    @cached_property
    def _weight_drifts(self) -> np.ndarray:
        return self.threat.weight_drifts(self.objective)

    def halfspace(self, target: int) -> Halfspace:
        assert self.form is not None
        row, sign = self.targets[target : target + 1], 2 * int(self.desired[target]) - 1
        if self.of_coefficients:
            return Halfspace(sign * np.append(dense(row), [0.0] * self.objective.has_intercept), 0.0)
        return Halfspace.of(self.form, row, sign)

    def contest(self, target: int) -> Contest:
        challengers = [int(self.desired[target])]
        if self.predictions is not None:
            challengers = [c for c in range(self.n_classes) if c != self.predictions[target]]
        if self.form is None:
            return Contest(dense(self.targets[target : target + 1])[0], tuple(challengers))
        return Contest(Halfspace.of(self.form, self.targets[target : target + 1], 1).normal, tuple(challengers))

    def goal(self, target: int) -> Halfspace | Contest:
        return self.halfspace(target) if self.n_classes == 2 and self.vote is None else self.contest(target)

    def tolerance(self, coverage: float) -> Tolerance:
        """The fits that a claim with this coverage is about.

        A coverage of 0 is the exact minimiser alone. 1 is every fit that meets the solver's stopping rule, and
        10 every fit that misses it by up to ten times.
        """
        if not (coverage == 0 or 1 <= coverage < np.inf):
            raise VerificationError("a coverage is 0, or else 1 or more")
        tolerance = self._solver_tolerance.widened(coverage) if coverage else Tolerance.exact(self.objective)
        tolerance = replace(tolerance, most_changes=min(tolerance.most_changes, self._most_covered))
        return tolerance.repeated(self.n_classes) if self.strategy == SOFTMAX else tolerance

    @property
    def _most_covered(self) -> int:
        """Beyond these changes, the steps before the model may do what the proofs do not follow."""
        assert self.form is not None
        by_encoders = len(self.y) if self.form.most_changes is None else self.form.most_changes
        # Without one class, a softmax fits the others differently.
        by_classes = self.most_while_kept(range(self.n_classes) if self.strategy == SOFTMAX else ())
        return min(by_encoders, self.rescaling.most_changes, by_classes)

    def emptying(self, label: int) -> int | None:
        """Count the changes that leave this class no row. None means that some row of it cannot be edited."""
        rows = np.flatnonzero(self.y == label)
        return self.threat.count(rows) if self.threat.editable[rows].all() else None

    def most_while_kept(self, labels: Iterable[int]) -> int:
        """Return the most changes that a proof can cover if it needs a row in each of these classes."""
        counts = map(self.emptying, labels if self.form and self.form.covers_emptying else ())
        return min((count - 1 for count in counts if count is not None), default=len(self.y))

    @cached_property
    def _solver_tolerance(self) -> Tolerance:
        if (rule := self.rule) is None:
            raise VerificationError("it claims to cover the solver, but no stopping rule is known")
        if self.strategy == SOFTMAX:  # its sums, curvature and loss at 0 are within these factors of one class's
            rule = replace(rule, roundoff=4 * self.n_classes * rule.roundoff, stall=2 * self.n_classes * rule.stall)
        with np.errstate(all="ignore"):
            tolerance = rule.tolerance(self.objective, self.threat, self.constant_metric, self.rescaling)
        if self.strategy == ONE_AGAINST_REST:  # a solver that loses any one class no longer fits these parts
            return replace(tolerance, most_changes=min(part.tolerance(1).most_changes for part in self.parts))
        return tolerance
