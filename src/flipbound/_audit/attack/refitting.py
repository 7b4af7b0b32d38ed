"""An attack on any classifier, from rankings of the rows and fresh fits alone.

Take the shortest prefix of a ranking that tips the target. Then rank again at that fit, which has seen what the
changes did, and look for a shorter one. See "Finding flips" in docs/methods.md.
"""

from __future__ import annotations

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from flipbound._audit.attack.prefix import TRIES, shortest
from flipbound._audit.attack.surrogate import Surrogate
from flipbound._audit.effort import AuditEffort
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.trials import Trial, Trials
from flipbound.evidence.audit.findings import Attack
from flipbound.evidence.audit.objective import Form, Halfspace, Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline


@dataclass(frozen=True, eq=False)
class RefittingAttack:
    problem: AuditProblem
    clean: FittedModel
    form: Form  # of the surrogate
    surrogate: Surrogate
    effort: AuditEffort
    deadline: Deadline

    @classmethod
    def of(cls, problem: AuditProblem, clean: FittedModel, effort: AuditEffort, deadline: Deadline) -> RefittingAttack:
        penalty = clean.nearest_penalty()
        form = Form("logistic", penalty, 1e-6 * penalty, 0.0)
        objective = Objective.of(form, problem.X, problem.y == 1, problem.weights)
        surrogate = Surrogate.of(objective, clean.nearest_loss(), problem.y, clean.training_scores())
        return cls(problem, clean, form, surrogate, effort, deadline)

    def confirmed(self, trials: Trials) -> Attack | None:
        problem, surrogate, target = self.problem, self.surrogate, trials.target
        row = Halfspace.of(self.form, problem.targets[target : target + 1], 1).normal
        desired, predictions = int(problem.desired[target]), self.clean.predict_target(target)
        search = PrefixSearch(trials, self.deadline, problem.threat.editable.copy(), self.effort.detours)
        influences = surrogate.influences(
            row, predictions.scores[0], desired, problem.y, surrogate.scores, surrogate.loss
        )
        for turn in range(self.effort.rankings):
            latest = search.along(influences, gap=abs(predictions.score(0, desired)))
            if latest is None or self.deadline.passed or search.size == 1:
                break
            afresh = turn % 4 == 1  # now and then, a ranking under a smoother loss gets out of a rut
            with suppress(RefitError):
                scores, loss = latest.fit.training_scores(), "logistic" if afresh else surrogate.loss
                again = surrogate.influences(row, latest.predictions.scores[0], desired, latest.labels, scores, loss)
                # The mean with the old ranking damps its swings.
                influences = again if afresh else (influences + again * _length(influences) / _length(again)) / 2
        if search.best is None or not self.clean.is_linear:
            search.along(surrogate.nearness(row, desired), gap=0.0)
        return search.best.attack if search.best else None


def _length(influences: np.ndarray) -> float:
    return float(np.linalg.norm(influences.clip(0))) + 1e-300


@dataclass(eq=False)
class PrefixSearch:
    """The best set for one target, over several rankings."""

    trials: Trials
    deadline: Deadline
    usable: np.ndarray  # the editable rows, less those on which a fit raised
    detours_left: int
    best: Trial | None = None
    order: np.ndarray = field(init=False)  # the current ranking ...
    labels: np.ndarray = field(init=False)  # ... and the class that each training row would get

    @property
    def size(self) -> int | None:
        return len(self.best.attack.rows) if self.best and self.best.attack else None

    def along(self, influences: np.ndarray, gap: float) -> Trial | None:
        """Look for a prefix that beats the best set. Returns the best trial so far, or else one that fell short."""
        worth, y = influences.max(axis=0) * self.usable, self.trials.problem.y
        order, self.labels = np.argsort(-worth, kind="stable")[: (worth > 0).sum()], influences.argmax(axis=0)
        for label, count in enumerate(np.bincount(y)):  # each class must keep a row
            if len(taken := np.flatnonzero(y[order] == label)) == count:
                order = np.delete(order, taken[-1])
        self.order, fell_short = order, list[Trial]()

        def tipping(size: int) -> Trial | None:
            trial = self._trainable_prefix(size)
            if trial is not None and trial.attack is None:
                fell_short[:] = [trial]
            return trial if trial and trial.attack else None

        if self.size is None:
            most, first_order = len(order), int(np.searchsorted(worth[order].cumsum(), gap)) + 1
            start = min(first_order, max(1, most // 4))
        else:
            start = most = min(len(order), self.size - 1)
        stride = max(1, start // (3 if self.best is None else 10))
        self.best = shortest(tipping, range(1, most + 1), start, stride, TRIES, self.deadline) or self.best
        return self.best or next(iter(fell_short), None)

    def _trainable_prefix(self, size: int) -> Trial | None:
        """Where the fit raises, bisect for the row that makes it raise, and go on without that row."""
        trainable = 0  # a prefix of this length is known to train
        while len(self.order) and (trial := self._run(size)) is None:
            if not self.detours_left or self.deadline.passed:
                return None
            sizes = range(trainable + 1, min(size, len(self.order)))
            trainable += bisect_left(sizes, True, key=lambda n: self._run(n) is None)
            self.usable[self.order[trainable]] = False
            self.order, self.detours_left = np.delete(self.order, trainable), self.detours_left - 1
        return trial if len(self.order) else None

    def _run(self, size: int) -> Trial | None:
        return self.trials.run(self.order[:size], self.labels[self.order[:size]])
