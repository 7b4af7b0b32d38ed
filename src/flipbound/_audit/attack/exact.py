"""Attacks on a known objective: find a set that tips its exact minimiser, then confirm it on the user's solver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from flipbound._audit.attack.exchange import Candidate, Exchange
from flipbound._audit.attack.prefix import TRIES, shortest
from flipbound._audit.digits import rounded
from flipbound._audit.newton import FINE
from flipbound._audit.study import Study
from flipbound._audit.trials import Trials
from flipbound.evidence.audit.findings import Attack
from flipbound.evidence.audit.influence import InfluenceCertificate, Influences
from flipbound.evidence.audit.minimiser import TIPS, verdicts
from flipbound.evidence.audit.objective import Halfspace

SMALLEST_TRIES = 3  # of the smallest sets that tip the minimiser, on the user's solver


class ExactAttack(Protocol):
    @property
    def size(self) -> int | None:
        """Of the set that was found to tip the exact minimiser."""

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        """A set that tips the user's solver too. ``smaller`` are better ones that a prover came across."""


def exact_attack(study: Study, halfspace: Halfspace, direction: np.ndarray, solver_gap: float) -> ExactAttack:
    """``solver_gap`` is how far the solver's clean score is from the exact one; it only sets a search's stride."""
    if InfluenceCertificate.accepts(study.objective, study.threat):
        return SortedAttack.of(study, Influences.of(study.problem, halfspace, direction))
    return ExchangeAttack(study, halfspace, Exchange(study, halfspace).search(), solver_gap)


@dataclass(frozen=True, eq=False)
class SortedAttack:
    """Where influences add up exactly, the best set of each size is a prefix of their ranking."""

    study: Study
    order: np.ndarray
    crossing: np.ndarray  # the sizes of the prefixes that tip

    @classmethod
    def of(cls, study: Study, influences: Influences) -> SortedAttack:
        order = study.threat.ranking(influences.each)
        # Twice the error keeps the claim clear of the checker's own rounding on another machine.
        tips = influences.start + influences.each[order].cumsum() > 2 * influences.error
        return cls(study, order, np.flatnonzero(tips) + 1)

    @property
    def size(self) -> int | None:
        return int(self.crossing[0]) if len(self.crossing) else None

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        if self.size is None:
            return None
        sizes = range(self.size, self.crossing[-1] + 1)
        attack = shortest(lambda n: trials.confirmed(self.order[:n]), sizes, self.size, 1, TRIES, self.study.deadline)
        return attack and replace(attack, proved=True)


@dataclass(frozen=True, eq=False)
class ExchangeAttack:
    study: Study
    halfspace: Halfspace
    candidate: Candidate
    solver_gap: float

    @property
    def size(self) -> int | None:
        return len(self.candidate.rows) if self.candidate.tips else None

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
