"""One set of flips that gives a target its desired class in each of several models.

A model's own set often serves all. If none does, blend the models' rankings and take the shortest prefix that a fresh
fit of every model accepts. Then rank again at those fits. See "Flips for several models" in docs/reference/methods.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from flipbound._audit.attack.rankings import nearness, priorities
from flipbound._audit.attack.refitting import PrefixSearch
from flipbound._audit.attack.surrogate import Surrogate
from flipbound._audit.case import Case
from flipbound._audit.decision import Decision
from flipbound._audit.effort import AuditEffort
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.panel.joint.blend import blended
from flipbound._audit.panel.joint.case import leading_models
from flipbound._audit.trials import SolverRecord, Trial, Trials
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Finding, RefitLog
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import dense


@dataclass(frozen=True, eq=False)
class Member:
    """One model of the list."""

    problem: AuditProblem
    clean: FittedModel
    scores: np.ndarray  # the clean fit's, on the training rows
    surrogate: Surrogate
    solver: SolverRecord
    alone: Sequence[Decision]  # the results of its own audit

    @classmethod
    def of(
        cls, problem: AuditProblem, clean: FittedModel, alone: Sequence[Decision], seed: int, deadline: Deadline
    ) -> Member:
        scores = clean.training_scores()
        surrogate = Surrogate.of(problem, clean.nearest_loss(), clean.nearest_penalty(), scores)
        # Its lower bounds rest on its solver's stopping rule, so the fits made here are watched too.
        watched = any(item.lower > 1 for item in alone)
        solver = SolverRecord.probed(problem, clean, seed, deadline) if watched else SolverRecord(0)
        return cls(problem, clean, scores, surrogate, solver, alone)


@dataclass(eq=False)
class Demand:
    """What one model asks of the set for one target: that its rows' influences add up to ``needed``."""

    member: Member
    trials: Trials
    own_labels: np.ndarray  # the training labels after its own set of flips
    influences: np.ndarray  # (classes, rows)
    needed: float

    @classmethod
    def of(cls, member: Member, target: int) -> Demand:
        problem, alone, desired = member.problem, member.alone[target], int(member.problem.desired[target])
        own_labels = alone._changed_labels()
        if member.clean.is_linear:
            wanted = priorities(member.clean.predict_target(target).scores[0], desired)
            influences = member.surrogate.influences(target, wanted, problem.y, member.scores, False)
        else:  # its own set is the best guide that there is, and after that the target's neighbours
            influences = nearness(problem.X, dense(problem.targets[[target]])[0], problem.y, desired)
            influences[own_labels[alone._rows], alone._rows] += 2 * influences.max()
        if alone.upper == 0:  # it has the desired class, and may give up part of its lead
            needed = -abs(alone.score) / 2 * member.clean.is_linear
        else:  # the size of its own set says more than its score does, which need not be in these units
            needed = float(problem.threat.worst_sum(influences.max(axis=0), alone.upper or problem.threat.size // 4))
        return cls(member, Trials(problem, member.clean, member.solver, target), own_labels, influences, needed)

    def learn(self, trial: Trial | None) -> None:
        """From the shortest prefix that tipped this model, or from one that fell short."""
        if trial is None or trial.attack is None:
            self.needed *= 1.5
            return
        problem, target = self.trials.problem, self.trials.target
        if self.member.clean.is_linear:
            with suppress(RefitError):
                wanted = priorities(trial.predictions.scores[0], int(problem.desired[target]))
                scores = trial.fit.training_scores()
                again = self.member.surrogate.influences(target, wanted, trial.labels, scores, False)
                self.influences = (self.influences + again) / 2  # the mean damps the ranking's swings
        self.needed = float(self.influences[trial.attack.labels, trial.attack.rows].sum())


@dataclass(eq=False)
class JointTrials(Trials):
    """The fits of one model, whose attacks count only if a fresh fit of each other model agrees."""

    others: Sequence[Trials]

    def run(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Trial | None:
        if (trial := super().run(rows, labels)) is None or trial.attack is None:
            return trial
        for other in self.others:
            if (theirs := other.run(rows, labels)) is None or theirs.attack is None:
                return theirs
        return trial

    def tips(self, y: np.ndarray, draw: int) -> bool:
        return super().tips(y, draw) and all(other.tips(y, draw) for other in self.others if other.is_random)

    @property
    def is_random(self) -> bool:
        return super().is_random or any(other.is_random for other in self.others)


@dataclass(frozen=True, eq=False)
class JointSearch:
    case: Case
    members: Sequence[Member]
    leading: np.ndarray  # for each target, the model whose score is reported
    effort: AuditEffort
    deadline: Deadline

    @classmethod
    def of(
        cls,
        case: Case,
        fits: Sequence[FittedModel],
        alone: Sequence[Sequence[Decision]],
        effort: AuditEffort,
        seed: int,
        deadline: Deadline,
    ) -> JointSearch:
        members = [
            Member.of(member.problem, clean, own, seed, deadline)
            for member, clean, own in zip(case.members, fits, alone, strict=True)
        ]
        return cls(case, members, leading_models(case.members), effort, deadline)

    def find(self, target: int) -> Finding:
        if any(member.alone[target].status == "impossible" for member in self.members):
            return Finding(target)
        with np.errstate(all="ignore"):
            demands = [Demand.of(member, target) for member in self.members]
            leader = self.members[self.leading[target]]
            others = [demand.trials for demand in demands if demand.member is not leader]
            trials = JointTrials(leader.problem, leader.clean, leader.solver, target, others)
            search = PrefixSearch(trials, self.deadline, self.case.flippable.copy(), self.effort.detours)
            self._improve(search, demands, max(member.alone[target].upper or 1 for member in self.members))
        attack = trials.on_fresh_seeds(search.best.attack if search.best else None)
        log = _combined([trials.log, *(demand.trials.log for demand in demands)])
        finding = Finding(target, attack=attack and replace(attack, probability=None), refits=log)
        check_finding(self.case.problem, finding, {})
        return finding

    def _improve(self, search: PrefixSearch, demands: list[Demand], largest_alone: int) -> None:
        y = together = self.case.y
        for demand in demands:
            search.offer(demand.own_labels)
            together = np.where(demand.own_labels != y, demand.own_labels, together)
        search.offer(together)
        for _ in range(self.effort.rankings + 1):
            if self.deadline.passed or (search.size is not None and search.size <= largest_alone):
                return
            self._along_blend(search, demands)
        self._prune(search, demands)

    def _along_blend(self, search: PrefixSearch, demands: list[Demand]) -> None:
        """See how much of the blended ranking each model takes, and try that on all."""
        influences, needed = np.array([d.influences for d in demands]), np.array([d.needed for d in demands])
        blend, size = blended(influences * search.usable, needed)
        gap, sizes = float(self.case.problem.threat.worst_sum(blend.max(axis=0), size)), []
        for demand in demands:
            if demand.member.alone[search.trials.target].upper == 0:
                demand.needed /= 2  # in case it is this model that the sets so far have failed on
            else:
                own = PrefixSearch(demand.trials, self.deadline, search.usable, self.effort.detours)
                demand.learn(own.along(blend, gap))
                sizes.append(own.size or len(search.usable))
        if max(sizes) < (search.size or len(search.usable)):
            search.along(blend, gap)

    def _prune(self, search: PrefixSearch, demands: list[Demand]) -> None:
        """Try to do without each of the weakest rows."""
        if search.best is None or (attack := search.best.attack) is None:
            return
        worth = sum(d.influences[attack.labels, attack.rows] / (d.influences.max() or 1) for d in demands)
        for row in attack.rows[np.argsort(worth, kind="stable")][: self.effort.rivals]:
            labels = search.best.labels.copy()
            labels[row] = self.case.y[row]
            search.offer(labels)


def _combined(logs: list[RefitLog]) -> RefitLog:
    error, miss = max(log.error for log in logs), max(log.miss for log in logs)
    return RefitLog(sum(log.failures for log in logs), error, miss)
