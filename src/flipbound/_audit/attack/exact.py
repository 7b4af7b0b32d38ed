"""Attacks on a known objective: find a set that tips its exact minimiser, then confirm it on the user's solver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from flipbound._audit.attack.exchange import Candidate, Exchange
from flipbound._audit.attack.prefix import TRIES, shortest
from flipbound._audit.attack.sources import SourceExchange
from flipbound._audit.digits import rounded
from flipbound._audit.newton import FINE
from flipbound._audit.study import Study
from flipbound._audit.trials import Trials
from flipbound.evidence.audit.classes.lead import Leads
from flipbound.evidence.audit.findings import Attack
from flipbound.evidence.audit.influence import Influences
from flipbound.evidence.audit.minimiser import TIPS, verdicts
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import Contest

SMALLEST_TRIES = 3  # of the smallest sets that tip the minimiser, on the user's solver


class ExactAttack(Protocol):
    @property
    def size(self) -> int | None:
        """Of the set that was found to tip the exact minimiser."""

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        """A set that tips the user's solver too. ``smaller`` are better ones that a prover came across."""


def exact_attack(study: Study, goal: Halfspace | Contest, direction: np.ndarray) -> ExactAttack | None:
    """None for many classes, unless the model is linear in the labels and any class will do."""
    problem = study.problem
    if isinstance(goal, Halfspace):
        if problem.is_linear_in_labels:
            return SortedAttack.of(study, Influences.of(problem, goal, direction), 1 - problem.y)
        if problem.threat.sources is not None:
            return SourceAttack(study, goal, SourceExchange(study, goal).search(), 0.0)
        solver_gap = abs(goal.normal @ (study.solver_hyperplanes[0] - study.exact.hyperplane))
        return ExchangeAttack(study, goal, Exchange(study, goal).search(), solver_gap)
    if not problem.is_linear_in_labels or problem.predictions is None:
        return None
    leads, (keeper,) = Leads.of(problem, goal, direction), set(range(problem.n_classes)) - set(goal.challengers)
    attacks = (SortedAttack.of(study, *leads.between(challenger, keeper)) for challenger in goal.challengers)
    return min(attacks, key=lambda attack: attack.size or np.inf)


@dataclass(frozen=True, eq=False)
class SortedAttack:
    """Where influences add up exactly, the best set of each size is a prefix of their ranking."""

    study: Study
    order: np.ndarray
    labels: np.ndarray  # that those rows get
    crossing: np.ndarray  # the sizes of the prefixes that tip

    @classmethod
    def of(cls, study: Study, influences: Influences, labels: np.ndarray) -> SortedAttack:
        order = study.threat.ranking(influences.each)
        order = order[labels[order] != study.problem.y[order]]
        # Twice the error keeps the claim clear of the checker's own rounding on another machine.
        tips = influences.start + influences.each[order].cumsum() > 2 * influences.error
        return cls(study, order, labels[order], np.flatnonzero(tips) + 1)

    @property
    def size(self) -> int | None:
        return self.study.threat.count(self.order[: self.crossing[0]]) if len(self.crossing) else None

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        if self.size is None:
            return None
        sizes, deadline = range(self.crossing[0], self.crossing[-1] + 1), self.study.deadline
        attack = shortest(
            lambda n: trials.confirmed(self.order[:n], self.labels[:n]), sizes, sizes[0], 1, TRIES, deadline
        )
        return attack and replace(attack, proved=self.study.problem.n_classes == 2)


@dataclass(frozen=True, eq=False)
class ExchangeAttack:
    study: Study
    halfspace: Halfspace
    candidate: Candidate
    solver_gap: float  # between the solver's clean score and the exact one; it only sets a search's stride

    @property
    def size(self) -> int | None:
        return self.study.threat.count(self.candidate.rows) if self.candidate.tips else None

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        for rows in smaller[:SMALLEST_TRIES]:
            if attack := self._proved(trials, rows, self.study.exact.hyperplane):
                return attack
        return self._extended(trials) if self.candidate.tips else None

    def _extended(self, trials: Trials) -> Attack | None:
        """The set, with as few of the next best rows as the user's solver needs."""
        candidate, influences, deadline = self.candidate, self.candidate.influences, self.study.deadline
        order, least = np.append(candidate.inside(), candidate.outside()), max(len(candidate.rows), 1)
        leads = candidate.lead + (influences[order].cumsum() - influences[candidate.rows].sum())

        def trial(size: int, last: int | None = None) -> Attack | None:
            return self._proved(trials, np.append(order[: size - 1], order[last or size - 1]), candidate.hyperplane)

        stride = self.solver_gap / influences[order[least]] / 2 if least < len(order) else 1
        stride = int(np.clip(np.nan_to_num(stride), 1, least))
        best = shortest(trial, range(least, len(order) + 1), least, stride, TRIES, deadline)
        # A solver stops at a slightly different place for each set, so one of equal worth may pass where this failed.
        for turn in range(1, 1 + self.study.effort.rivals):
            size = len(best.rows) - 1 if best else 0
            if size < least or size - 1 + turn >= len(order) or deadline.passed:
                break
            if leads[size - 1] - influences[order[size - 1]] + influences[order[size - 1 + turn]] > 0:
                best = trial(size, size - 1 + turn) or best
        return best

    def _proved(self, trials: Trials, rows: np.ndarray, start: np.ndarray) -> Attack | None:
        study = self.study
        if (attack := trials.confirmed(rows)) is None:
            return None
        labelling = study.threat.applied(study.objective, [rows])
        hyperplanes = rounded(study.exact.newton.minimise(labelling, start, FINE)[0], 11)
        if verdicts(study.problem, self.halfspace, [rows], hyperplanes, coverage=0)[0] != TIPS:
            return attack  # the refit is evidence enough for an upper bound
        return replace(attack, proved=True, hyperplane=hyperplanes[0])


class SourceAttack(ExchangeAttack):
    def _extended(self, trials: Trials) -> Attack | None:
        """The set, with as few further sources as the user's solver needs."""
        candidate, threat = self.candidate, self.study.threat
        assert threat.sources is not None
        taken = np.isin(threat.sources, threat.sources[candidate.rows])
        others = threat.ranking(np.where(taken, 0, candidate.influences))
        lengths = np.append(0, threat.prefixes(others))

        def trial(more: int) -> Attack | None:
            return self._proved(trials, np.append(candidate.rows, others[: lengths[more]]), candidate.hyperplane)

        return shortest(trial, range(len(lengths)), 0, 1, TRIES, self.study.deadline)
