"""What every family of models does, which is also all that can be done with a model of which nothing is known."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from flipbound._audit.attack.rankings import Ranker, Surrogate, nearest_loss
from flipbound._audit.attack.refitting import RefittingAttack
from flipbound._audit.audited import AuditedModel
from flipbound._audit.effort import AuditEffort
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.ledger import AuditRun
from flipbound._audit.provers.base import Lemmas
from flipbound._audit.results.decision import Decision
from flipbound._audit.trials import SolverWatch, Trials
from flipbound.evidence.audit.certificate import Claim, Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.findings import Attack, Finding
from flipbound.evidence.audit.metric import FULL_COLUMNS
from flipbound.utils.deadline import Deadline
from flipbound.utils.memory import available_memory, require_memory

# Bytes for each stored cell, as measured.
PROVERS = 14  # their copies in single precision
REFIT, RIDGE_REFIT, TRANSFORMERS = 9, 17, 16  # in each thread: the classifier's own copies, and its steps'


@dataclass(frozen=True, eq=False)
class Family:
    """A model that gets sets from rankings and fresh fits, and no proof.

    A run takes a family through these steps: its ``members`` are audited, it is told their results, it does its
    `warm_up`, it gives its `lemmas`, and then it is asked to `find` each target's bounds.
    """

    run_type: ClassVar[type[AuditRun]] = AuditRun
    batch: ClassVar[int] = 4  # targets that are saved together
    has_yardstick: ClassVar[bool] = True

    audited: AuditedModel
    clean: FittedModel
    effort: AuditEffort
    seed: int
    members: Sequence[Family] = ()  # the models of a list, or the candidates of a search
    alone: Sequence[Sequence[Decision]] = ()  # each member's own results, once they are known
    deadline: Deadline = field(default_factory=Deadline)

    @property
    def problem(self) -> AuditProblem:
        return self.audited.problem

    @property
    def up_to(self) -> float:
        """The most changes that either bound is pursued to."""
        return math.inf if self.audited.record.up_to is None else self.audited.record.up_to

    @property
    def has_lemmas(self) -> bool:
        return False

    def member_targets(self, member: Family) -> tuple[np.ndarray, np.ndarray]:
        """Mark the targets that the next member's lemmas are made for, and those that still need its bounds."""
        return member.audited.open, member.audited.open

    def warm_up(self) -> None:
        """Do the work that all targets share and that is not stored, before threads or a cluster need it."""

    def lemmas(self, targets: Sequence[int], deadline: Deadline) -> Lemmas:
        return iter(())

    def find(self, target: int, lemmas: Established) -> Finding:
        """Return a target's set and certificates, once the checker has passed them."""
        trials = self.trials(target)
        with np.errstate(all="ignore"):
            return self._concluded(Finding(target, attack=self._refitting.confirmed(trials)), trials)

    def set_only(self, target: int) -> Finding:
        return self.find(target, {})

    def trials(self, target: int) -> Trials:
        return Trials(self.problem, self.clean, target, self.watch, self.up_to)

    @cached_property
    def watch(self) -> SolverWatch:
        return SolverWatch()

    @cached_property
    def scores(self) -> np.ndarray:
        """The clean fit's scores on the training rows."""
        return self.clean.training_scores()

    @cached_property
    def surrogate(self) -> Surrogate:
        return Surrogate.of(self.problem, self.clean, self.scores)

    @property
    def ranker(self) -> Ranker:
        return self.surrogate

    @cached_property
    def _refitting(self) -> RefittingAttack:
        return RefittingAttack(self.problem, self.clean, self.scores, self.ranker, self.effort, self.deadline)

    def _is_settled(self, claims: Iterable[Claim]) -> bool:
        """Whether these rule out every set that is asked about, for the user's own solver."""
        return any(claim.tol_multiple and claim.bound > min(self.problem.threat.size, self.up_to) for claim in claims)

    def _concluded(self, finding: Finding, trials: Trials) -> Finding:
        """Give the finding its best set, with how that fares on fresh seeds, and the log of its fits."""
        attack = trials.on_fresh_seeds(self._or_emptying(trials, finding.attack))
        if attack and not attack.proved:
            check_finding(self.problem, Finding(finding.target, attack=attack), {})
        return replace(finding, attack=attack, refits=trials.log)

    def _or_emptying(self, trials: Trials, attack: Attack | None) -> Attack | None:
        """Try emptying the decision's class too: among many, a model with no row of it must decide otherwise."""
        problem = self.problem
        if problem.n_classes == 2 or self.deadline.passed:
            return attack
        decision = int(self.clean.predict_target(trials.target).classes[0])
        if (changes := problem.emptying(decision)) is None or changes > min(
            self.up_to, problem.threat.count(attack.rows) - 1 if attack else math.inf
        ):
            return attack
        rows = np.flatnonzero(problem.y == decision)
        return trials.confirmed(rows, np.full(len(rows), problem.question.desired[trials.target])) or attack

    def affordable_threads(self, wanted: int) -> int:
        """Return as many as fit, since no answer depends on their number. Raises InputError if not even one does."""
        m, d = self.audited.X.shape
        shared, each = self._memory()
        require_memory(shared + each, f"Auditing {m:,} rows x {d:,} features", "Use fewer rows or features.")
        own = max(1, min(wanted, (available_memory() - shared) // each))
        return min([own, *(member.affordable_threads(wanted) for member in self.members)])

    def _memory(self, keeps_rows: bool = False) -> tuple[int, int]:
        """Estimate the bytes that all threads share, and each thread's. ``keeps_rows`` adds scaled copies to both."""
        X, refit = self.audited.X, RIDGE_REFIT if nearest_loss(self.clean) == "squared" else REFIT
        cells = X.shape[0] * X.shape[1] if X.shape[1] <= FULL_COLUMNS else 2 * X.size  # a full metric fills rows in
        copies = refit + TRANSFORMERS * (bool(self.clean.transformers) or keeps_rows)
        return PROVERS * cells * (self.has_lemmas or keeps_rows), copies * X.size + 40 * min(
            X.shape[1], FULL_COLUMNS
        ) ** 2
