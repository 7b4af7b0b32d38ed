"""One set of flips that gives a target its desired class in each of several models.

A model's own set often serves all. If none does, blend the models' rankings and take the shortest prefix that a fresh
fit of every model accepts. Then rank again at those fits. See "Flips for several models" in docs/reference/methods.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flipbound._audit.attack.rankings import nearness, toward
from flipbound._audit.attack.refitting import PrefixSearch
from flipbound._audit.audited import AuditedModel, jointly, leading_models
from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.families.base import Family
from flipbound._audit.ledger import JointRun
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.results.decision import SETTLED, Decision
from flipbound._audit.trials import Trial, Trials
from flipbound.errors import InputError
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Finding, RefitLog

BLEND_STEPS = 30


@dataclass(eq=False)
class Demand:
    """What one model asks of the set for one target: that its rows' influences add up to ``needed``."""

    member: Family
    alone: Decision  # the result of its own audit
    trials: Trials
    own_labels: np.ndarray  # the training labels after its own set of flips
    influences: np.ndarray  # (classes, rows)
    needed: float

    @classmethod
    def of(cls, member: Family, own: Sequence[Decision], target: int) -> Demand:
        problem, alone, desired = member.problem, own[target], int(member.problem.question.desired[target])
        own_labels = alone._changed_labels()
        if member.clean.is_linear:
            normals = toward(problem, target, member.clean.predict_target(target).scores[0], desired)
            influences = member.surrogate.influences(normals, problem.y, member.scores, False)
        else:  # its own set is the best guide that there is, and after that the target's neighbours
            influences = nearness(problem.X, problem.question.normal(target, has_intercept=False), problem.y, desired)
            influences[own_labels[alone._rows], alone._rows] += 2 * influences.max()
        if alone.upper == 0:  # it has the desired class, and may give up part of its lead
            needed = -abs(alone.score) / 2 * member.clean.is_linear
        else:  # the size of its own set says more than its score does, which need not be in these units
            needed = float(problem.threat.worst_sum(influences.max(axis=0), alone.upper or problem.threat.size // 4))
        return cls(member, alone, member.trials(target), own_labels, influences, needed)

    def learn(self, trial: Trial | None) -> None:
        """Revise the need from the shortest prefix that tipped this model, or from one that fell short."""
        if trial is None or trial.attack is None:
            self.needed *= 1.5
            return
        problem, target = self.trials.problem, self.trials.target
        if self.member.clean.is_linear:
            with suppress(RefitError):
                normals = toward(problem, target, trial.predictions.scores[0], int(problem.question.desired[target]))
                scores = trial.fit.training_scores()
                again = self.member.surrogate.influences(normals, trial.labels, scores, False)
                self.influences = (self.influences + again) / 2  # the mean damps the ranking's swings
        self.needed = float(self.influences[trial.attack.labels, trial.attack.rows].sum())


@dataclass(eq=False)
class JointTrials(Trials):
    """The fits of one model, whose attacks count only if a fresh fit of each other model agrees."""

    others: Sequence[Trials] = ()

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


class SeveralFamily(Family):
    """A list of models. Its lower bounds are its members', so the fits that are made here are watched too."""

    run_type = JointRun
    batch = 1  # a target takes many fits, so each is worth saving, and worth a worker of its own
    has_yardstick = False

    def warm_up(self) -> None:
        for member in self.members:
            member.watch, member.surrogate  # noqa: B018

    def find(self, target: int, lemmas: Established) -> Finding:
        if any(own[target].status in SETTLED for own in self.alone):
            return Finding(target)
        with np.errstate(all="ignore"):
            demands = [Demand.of(member, own, target) for member, own in zip(self.members, self.alone, strict=True)]
            leader = self.members[leading_models(self.audited.members)[target]]  # whose score is reported
            others = [demand.trials for demand in demands if demand.member is not leader]
            trials = JointTrials(leader.problem, leader.clean, target, leader.watch, self.up_to, others)
            search = PrefixSearch(trials, self.deadline, self.audited.flippable.copy(), self.effort.detours)
            self._improve(search, demands, max(demand.alone.upper or 1 for demand in demands))
        attack = trials.on_fresh_seeds(search.best.attack if search.best else None)
        log = _combined([trials.log, *(demand.trials.log for demand in demands)])
        finding = Finding(target, attack=attack and replace(attack, probability=None), refits=log)
        check_finding(self.audited.problem, finding, {})
        return finding

    def _improve(self, search: PrefixSearch, demands: list[Demand], largest_alone: int) -> None:
        y = together = self.audited.y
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
        gap, sizes = float(self.audited.problem.threat.worst_sum(blend.max(axis=0), size)), []
        for demand in demands:
            if demand.alone.upper == 0:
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
            labels[row] = self.audited.y[row]
            search.offer(labels)


def _combined(logs: list[RefitLog]) -> RefitLog:
    error, miss = max(log.error for log in logs), max(log.miss for log in logs)
    return RefitLog(sum(log.failures for log in logs), error, miss)


def blended(influences: np.ndarray, needed: np.ndarray) -> tuple[np.ndarray, int]:
    """Blend the models' influences so that the best rows soon meet every need. Return the blend, and how soon.

    ``influences`` has the shape (models, classes, rows). Each step shifts weight to the models that fall short.
    """
    lengths = np.linalg.norm(influences.clip(0), axis=(1, 2)) + 1e-300
    influences, needed = influences / lengths[:, None, None], needed / lengths
    weights, attempts = np.ones(len(needed)), []
    for step in range(BLEND_STEPS):
        blend = np.tensordot(weights / weights.sum(), influences, 1)
        order = np.argsort(-blend.max(axis=0), kind="stable")
        surplus = influences[:, blend.argmax(axis=0)[order], order].cumsum(axis=1) - needed[:, None]
        least = surplus.min(axis=0)
        last = int(np.argmax(least >= 0) if least.max() >= 0 else np.argmax(least))
        attempts.append((-min(least[last], 0), last, -least[last], step, weights))
        relative = surplus[:, last] - least[last]
        weights = weights * np.exp(-relative / (relative.max() + 1e-300) / np.sqrt(1 + step) / 2)
    _, last, _, _, weights = min(attempts)
    return np.tensordot(weights / weights.sum(), influences, 1), last + 1


def prepare_several(
    estimators: Sequence[Any], examples: ModelInput, options: AuditOptions, seed: int
) -> tuple[AuditedModel, list[FittedModel]]:
    """Fit each model on the clean labels, and ask all of them one question."""
    if not estimators:
        raise InputError("The list of models is empty. Give one or more classifiers.")

    def prepared(number: int, examples: ModelInput) -> tuple[AuditedModel, FittedModel]:
        try:
            return prepare(estimators[number - 1], examples, options, seed)
        except InputError as error:
            raise InputError(f"Model {number} of the list: {error}") from error.__cause__

    if (examples.desired < 0).any():  # all must aim for one class, so the first model names it
        examples = replace(examples, desired=prepared(1, examples)[0].desired)
    cases, fits = zip(*(prepared(number, examples) for number in range(1, len(estimators) + 1)), strict=True)
    own_notes = [
        f"Model {n}: {note}" for n, audited in enumerate(cases, 1) for note in audited.notes[len(examples.notes) :]
    ]
    return jointly([replace(audited, notes=(*examples.notes, *own_notes)) for audited in cases]), list(fits)
