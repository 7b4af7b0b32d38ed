"""Attacks on a known objective: find a set that tips its exact minimiser, then confirm it on the user's solver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from flipbound._audit.attack.exchange import ChangedFit
from flipbound._audit.attack.refitting import TRIES, shortest
from flipbound._audit.newton import FINE
from flipbound._audit.optimum import Optimum, rounded
from flipbound._audit.trials import Trials
from flipbound.evidence.audit.findings import Attack
from flipbound.evidence.audit.influence import Influences
from flipbound.evidence.audit.minimiser import TIPS, verdicts
from flipbound.evidence.audit.questions import Halfspace

SMALLEST_TRIES = 3  # of the smallest sets that tip the minimiser, on the user's solver


class ExactAttack(Protocol):
    @property
    def size(self) -> int | None:
        """The size of the set that was found to tip the exact minimiser."""

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        """Find a set that tips the user's solver too. ``smaller`` are better sets that a prover came across."""


@dataclass(frozen=True, eq=False)
class SortedAttack:
    """Where influences add up exactly, the best set of each size is a prefix of their ranking."""

    optimum: Optimum
    order: np.ndarray
    labels: np.ndarray  # that those rows get
    crossing: np.ndarray  # the sizes of the prefixes that tip

    @classmethod
    def of(cls, optimum: Optimum, influences: Influences, labels: np.ndarray) -> SortedAttack:
        order = optimum.threat.ranking(influences.each)
        order = order[labels[order] != optimum.problem.y[order]]
        # Twice the error keeps the claim clear of the checker's own rounding on another machine.
        tips = influences.start + influences.each[order].cumsum() > 2 * influences.error
        return cls(optimum, order, labels[order], np.flatnonzero(tips) + 1)

    @property
    def size(self) -> int | None:
        return self.optimum.threat.count(self.order[: self.crossing[0]]) if len(self.crossing) else None

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        if self.size is None:
            return None
        sizes, deadline = range(self.crossing[0], self.crossing[-1] + 1), self.optimum.deadline
        attack = shortest(
            lambda n: trials.confirmed(self.order[:n], self.labels[:n]), sizes, sizes[0], 1, TRIES, deadline
        )
        return attack and replace(attack, proved=self.optimum.problem.n_classes == 2)


@dataclass(frozen=True, eq=False)
class ExchangeAttack:
    optimum: Optimum
    halfspace: Halfspace
    changed: ChangedFit
    solver_gap: float  # between the solver's clean score and the exact one; it only sets a search's stride

    @property
    def size(self) -> int | None:
        return self.optimum.threat.count(self.changed.rows) if self.changed.tips else None

    def confirmed(self, trials: Trials, smaller: list[np.ndarray]) -> Attack | None:
        for rows in smaller[:SMALLEST_TRIES]:
            if attack := self._proved(trials, rows, self.optimum.exact.hyperplane):
                return attack
        return self._extended(trials) if self.changed.tips else None

    def _extended(self, trials: Trials) -> Attack | None:
        """Extend the set by as few of the next best rows as the user's solver needs."""
        changed, influences, deadline = self.changed, self.changed.influences, self.optimum.deadline
        order, least = np.append(changed.inside(), changed.outside()), max(len(changed.rows), 1)
        leads = changed.lead + (influences[order].cumsum() - influences[changed.rows].sum())

        def trial(size: int, last: int | None = None) -> Attack | None:
            return self._proved(trials, np.append(order[: size - 1], order[last or size - 1]), changed.hyperplane)

        stride = self.solver_gap / influences[order[least]] / 2 if least < len(order) else 1
        stride = int(np.clip(np.nan_to_num(stride), 1, least))
        best = shortest(trial, range(least, len(order) + 1), least, stride, TRIES, deadline)
        # A solver stops at a slightly different place for each set, so one of equal worth may pass where this failed.
        for turn in range(1, 1 + self.optimum.effort.rivals):
            size = len(best.rows) - 1 if best else 0
            if size < least or size - 1 + turn >= len(order) or deadline.passed:
                break
            if leads[size - 1] - influences[order[size - 1]] + influences[order[size - 1 + turn]] > 0:
                best = trial(size, size - 1 + turn) or best
        return best

    def _proved(self, trials: Trials, rows: np.ndarray, start: np.ndarray) -> Attack | None:
        optimum = self.optimum
        if (attack := trials.confirmed(rows)) is None:
            return None
        labelling = optimum.threat.applied(optimum.objective, [rows])
        hyperplanes = rounded(optimum.exact.newton.minimise(labelling, start, FINE)[0], 11)
        if verdicts(optimum.problem, self.halfspace, [rows], hyperplanes, tol_multiple=0)[0] != TIPS:
            return attack  # the refit is evidence enough for an upper bound
        return replace(attack, proved=True, hyperplane=hyperplanes[0])


class SourceAttack(ExchangeAttack):
    def _extended(self, trials: Trials) -> Attack | None:
        """Extend the set by as few further sources as the user's solver needs."""
        changed, threat = self.changed, self.optimum.threat
        assert threat.sources is not None
        taken = np.isin(threat.sources, threat.sources[changed.rows])
        others = threat.ranking(np.where(taken, 0, changed.influences))
        lengths = np.append(0, threat.prefixes(others))

        def trial(more: int) -> Attack | None:
            return self._proved(trials, np.append(changed.rows, others[: lengths[more]]), changed.hyperplane)

        return shortest(trial, range(len(lengths)), 0, 1, TRIES, self.optimum.deadline)
