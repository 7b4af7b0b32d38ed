"""What an audit's evidence speaks of, for each family of models. A certificate names the family that it holds for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, softmax

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import Squared
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Formulation, Objective
from flipbound.evidence.audit.questions import Contest, Halfspace, Question
from flipbound.evidence.audit.rescaling import Rescaling
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import Flip, Threat
from flipbound.evidence.audit.tolerance import Tolerance
from flipbound.utils.matrices import Matrix


@dataclass(frozen=True, eq=False)
class AuditProblem:
    """A question, a threat, and the rows as the classifier sees them. Only its subclasses can be given proofs."""

    question: Question
    threat: Threat
    X: Matrix
    y: np.ndarray  # classes, numbered from 0
    weights: np.ndarray

    @cached_property
    def n_classes(self) -> int:
        return max(int(self.y.max()) + 1, 2)

    def aims(self, target: int) -> tuple[int, ...]:
        return self.question.aims(target, self.n_classes)

    def contest(self, target: int) -> Contest:
        return Contest(self.question.normal(target, has_intercept=False), self.aims(target))

    def goal(self, target: int) -> Halfspace | Contest:
        """Return what a certificate for this target must exclude."""
        return self.contest(target)

    def most_covered(self, tol_multiple: float) -> int:
        """Return the most changes that a claim with this multiple of the solver's tolerance can be about."""
        return 0

    @property
    def of_lemmas(self) -> AuditProblem:
        """The problem that the lemmas are about. They speak of fits alone, whatever is asked of those."""
        return self

    def emptying(self, label: int) -> int | None:
        """Count the changes that leave this class no row. None means that some row of it cannot be edited."""
        rows = np.flatnonzero(self.y == label)
        return self.threat.count(rows) if self.threat.editable[rows].all() else None

    def most_while_kept(self, labels: Iterable[int]) -> int:
        """Return the most changes that a proof can cover if it needs a row in each of these classes."""
        return len(self.y)


@dataclass(frozen=True, eq=False)
class Vote(AuditProblem):
    """A certified classifier, whose decision is a weighted vote."""

    rule: VoteRule

    def most_covered(self, tol_multiple: float) -> int:
        # It has no solver, so every fit is covered alike.
        return most_with_same_weights(self.rule, self.threat, self.y) if tol_multiple == 1 else 0


def most_with_same_weights(rule: VoteRule, threat: Threat, y: np.ndarray) -> int:
    """Return the most changes that are sure to leave as many classes as the vote's weights were chosen for."""
    if rule.fewest_classes is None:
        return len(y)
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    emptying = [threat.count(rows) for rows in classes if threat.editable[rows].all()]
    return int(min(len(y), rule.most_changes(emptying, len(classes), disjoint=threat.sources is None)))


@dataclass(frozen=True, eq=False)
class ConvexProblem(AuditProblem):
    """A linear model that minimises a known convex objective. Without a rule, nothing is proved of its solver."""

    form: Formulation
    rule: StoppingRule | None = None

    @staticmethod
    def of(rows: AuditProblem, form: Formulation, rule: StoppingRule | None = None) -> ConvexProblem:
        family = TwoClasses if rows.n_classes == 2 else Softmax if form.softmax else AgainstRest
        return family(rows.question, rows.threat, rows.X, rows.y, rows.weights, form, rule)

    @cached_property
    def objective(self) -> Objective:
        """The objective of class 1 against the rest, which for two classes is the model's own."""
        return Objective.of(self.form, self.X, self.y == 1, self.weights)

    @cached_property
    def parts(self) -> tuple[ConvexProblem, ...]:
        """The problems of two classes that the model solves, one for each of its hyperplanes."""
        return (self,)

    @property
    def rounding(self) -> float:
        return self.objective.rounding

    @property
    def is_linear_in_labels(self) -> bool:
        """Whether it is plain ridge under flips. Its Hessian is then the same in every fit."""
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

    @cached_property
    def drift_rates(self) -> np.ndarray:
        return self.threat.drift_rates(self.objective)

    def contest(self, target: int) -> Contest:
        return Contest(self.question.normal(target, self.objective.has_intercept), self.aims(target))

    def most_covered(self, tol_multiple: float) -> int:
        return self.tolerance(tol_multiple).most_changes

    def most_while_kept(self, labels: Iterable[int]) -> int:
        counts = map(self.emptying, labels if self.form.covers_emptying else ())
        return min((count - 1 for count in counts if count is not None), default=len(self.y))

    def tolerance(self, tol_multiple: float) -> Tolerance:
        """Return the fits that a claim with this multiple of the solver's tolerance is about.

        0 is the exact minimiser alone. 1 is every fit that meets the solver's stopping rule, and 10 every fit that
        misses it by up to ten times.
        """
        if not (tol_multiple == 0 or 1 <= tol_multiple < np.inf):
            raise VerificationError("a multiple of the tolerance is 0, or else 1 or more")
        if tol_multiple not in self._tolerances:
            self._tolerances[tol_multiple] = self._tolerance(tol_multiple)
        return self._tolerances[tol_multiple]

    @cached_property
    def _tolerances(self) -> dict[float, Tolerance]:
        return {}

    def _tolerance(self, tol_multiple: float) -> Tolerance:
        tolerance = self._solver_tolerance.widened(tol_multiple) if tol_multiple else Tolerance.exact(self.objective)
        # Beyond these changes, the steps before the model may do what the proofs do not follow.
        by_encoders = len(self.y) if self.form.most_changes is None else self.form.most_changes
        return replace(tolerance, most_changes=min(tolerance.most_changes, by_encoders, self.rescaling.most_changes))

    def meets_rule(self, hyperplanes: np.ndarray, y: np.ndarray) -> bool:
        """Say whether a fit of the classes ``y`` passes the tests that every fit within the stopping rule passes."""
        objective, tolerance, rows = self.objective, self.tolerance(1), np.flatnonzero(y != self.y)
        if (changes := self.threat.count(rows)) > tolerance.most_changes:
            return True  # no certificate speaks of so many
        scores, labelling = hyperplanes @ objective.X.T, self.threat.applied(objective, [rows])
        return tolerance.covers(objective.gradients(labelling, hyperplanes, scores, 0 * scores)[0][0], changes)

    @cached_property
    def _solver_tolerance(self) -> Tolerance:
        if self.rule is None:
            raise VerificationError("it claims to cover the solver, but no stopping rule is known")
        with np.errstate(all="ignore"):
            return self._under(self.rule)

    def _under(self, rule: StoppingRule) -> Tolerance:
        return rule.tolerance(self.objective, self.threat, self.constant_metric, self.rescaling)


class TwoClasses(ConvexProblem):
    def goal(self, target: int) -> Halfspace:
        return self.question.halfspace(target, self.form)


@dataclass(frozen=True, eq=False, kw_only=True)
class WaldTest(ConvexProblem):
    """A logistic model whose coefficients are tested. It is no `TwoClasses`: a sign's certificate is too weak."""

    level: float

    @property
    def critical(self) -> float:
        """The z at which the two-sided p-value is the level. The slack in any bound on an error covers its rounding."""
        return float(-ndtri(self.level / 2))

    @cached_property
    def of_lemmas(self) -> TwoClasses:
        return TwoClasses(self.question, self.threat, self.X, self.y, self.weights, self.form, self.rule)

    def goal(self, target: int) -> Halfspace:
        return self.question.halfspace(target, self.form)

    def beyond(self, goal: Halfspace, error: float) -> Halfspace:
        """Return the fits that are not significant if their standard error is so great."""
        return Halfspace(goal.normal, -self.critical * error)


class AgainstRest(ConvexProblem):
    """A model that fits each of many classes against the rest. A flip is at most a flip in each such problem."""

    @cached_property
    def parts(self) -> tuple[ConvexProblem, ...]:
        labels = ((self.y == label).astype(np.int64) for label in range(self.n_classes))
        parts = tuple(
            TwoClasses(self.question, self.threat, self.X, y, self.weights, self.form, self.rule) for y in labels
        )
        for part in parts:  # they share the rows, and what is computed from those alone
            vars(part).update(constant_metric=self.constant_metric, rescaling=self.rescaling)
            vars(part).update(objective=self.objective.relabelled(part.y == 1))
        return parts

    def meets_rule(self, hyperplanes: np.ndarray, y: np.ndarray) -> bool:
        return all(part.meets_rule(hyperplanes[[label]], y == label) for label, part in enumerate(self.parts))

    def _under(self, rule: StoppingRule) -> Tolerance:
        """Return the rule's tolerance, for too few changes to empty a class: the solver would then fit other parts."""
        return replace(super()._under(rule), most_changes=min(part.most_covered(1) for part in self.parts))


class Softmax(ConvexProblem):
    """A model that fits all classes together. A hyperplane is all of theirs, end to end."""

    @property
    def rounding(self) -> float:
        return self.objective.rounding * self.n_classes

    def _tolerance(self, tol_multiple: float) -> Tolerance:
        tolerance = super()._tolerance(tol_multiple).repeated(self.n_classes)
        with_every_class = self.most_while_kept(range(self.n_classes))  # without one, it fits the others differently
        return replace(tolerance, most_changes=min(tolerance.most_changes, with_every_class))

    def gradient(self, hyperplanes: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the objective's gradient for the classes ``y``. ``hyperplanes`` has a row for each class."""
        rows = self.objective
        slopes = softmax(hyperplanes @ rows.X.T, axis=0)
        slopes[y, np.arange(len(y))] -= 1
        return ((rows.weights * slopes) @ rows.X + rows.penalty * hyperplanes).ravel()

    def meets_rule(self, hyperplanes: np.ndarray, y: np.ndarray) -> bool:
        return self.tolerance(1).covers(self.gradient(hyperplanes, y), self.threat.count(np.flatnonzero(y != self.y)))

    def _under(self, rule: StoppingRule) -> Tolerance:
        """Scale up one class's tolerance: a softmax's sums, curvature and loss at 0 are within these factors of it."""
        n = self.n_classes
        return super()._under(replace(rule, roundoff=4 * n * rule.roundoff, stall=2 * n * rule.stall))
