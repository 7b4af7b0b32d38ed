"""An attack on any classifier, from rankings of the rows and fresh fits alone.

Take the shortest prefix of a ranking that tips the target. Then rank again at that fit, which has seen what the
changes did, and look for a shorter one. See "Finding flips" in docs/reference/methods.md.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from flipbound._audit.attack.rankings import Ranker, nearness, toward
from flipbound._audit.effort import AuditEffort
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.trials import Trial, Trials
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.findings import Attack
from flipbound.utils.deadline import Deadline

Found = TypeVar("Found")

TRIES = 24  # fits along one ranking: enough to gallop and bisect over thousands of rows
RIVALS_RANKED, RIVALS_TRIED = 5, 2  # where any class will do


def shortest(
    trial: Callable[[int], Found | None], sizes: range, start: int, stride: int, tries: int, deadline: Deadline
) -> Found | None:
    """Gallop from ``start``, doubling the stride, until the outcome changes; then bisect."""
    least, most = sizes.start, sizes.stop - 1
    best, failed, size = None, False, min(max(start, least), most)
    for _ in range(tries):
        if least > most or deadline.passed:
            break
        if (found := trial(size)) is None:
            least, failed = size + 1, True
        else:
            best, most = found, size - 1
        if best is not None and failed:
            size = (least + most) // 2
        else:
            size = min(size + stride, most) if failed else max(size - stride, least)
            stride *= 2
    return best


@dataclass(frozen=True, eq=False)
class RefittingAttack:
    problem: AuditProblem
    clean: FittedModel
    scores: np.ndarray  # the clean fit's, on the training rows
    ranker: Ranker
    effort: AuditEffort
    deadline: Deadline

    def confirmed(self, trials: Trials, offers: Sequence[np.ndarray] = ()) -> Attack | None:
        """Search for a set that tips the user's model. ``offers`` are training labels that are likely to work."""
        problem, target = self.problem, trials.target
        search = PrefixSearch(trials, self.deadline, problem.threat.editable.copy(), self.effort.detours)
        for labels in offers:
            search.offer(labels)
        for desired, influences, gap in self._aims(target):
            self._improve(search, desired, influences, gap)
        if (search.best is None or not self.clean.is_linear) and problem.question.targets_are_rows:
            row = problem.question.normal(target, has_intercept=False)
            search.along(nearness(problem.X, row, problem.y, int(problem.question.desired[target])), gap=0.0)
        return search.best.attack if search.best else None

    def _aims(self, target: int) -> list[tuple[int, np.ndarray, float]]:
        """List the classes to aim for, the easiest first, each with its influences and its score's gap."""
        problem, predictions = self.problem, self.clean.predict_target(target)
        scores = predictions.scores[0]
        classes = [c for c in np.argsort(-scores).tolist() if c in problem.aims(target)][:RIVALS_RANKED]
        aims = [
            (
                c,
                self.ranker.influences(toward(problem, target, scores, c), problem.y, self.scores, False),
                abs(predictions.score(0, c)),
            )
            for c in classes
        ]
        aims.sort(key=lambda aim: np.searchsorted(problem.threat.worst_sums(aim[1].max(axis=0)), aim[2]))
        return aims[:RIVALS_TRIED]

    def _improve(self, search: PrefixSearch, desired: int, influences: np.ndarray, gap: float) -> None:
        earlier = search.best
        for turn in range(self.effort.rankings):
            latest = search.along(influences, gap)
            if latest is None or latest is earlier or self.deadline.passed or search.size == 1:
                break
            afresh = turn % 4 == 1  # now and then, another view of the fit gets out of a rut
            with suppress(RefitError):
                normals = toward(self.problem, search.trials.target, latest.predictions.scores[0], desired)
                again = self.ranker.influences(normals, latest.labels, latest.fit.training_scores(), afresh)
                # The mean with the old ranking damps its swings.
                influences = again if afresh else (influences + again * _length(influences) / _length(again)) / 2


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
        return self.trials.problem.threat.count(self.best.attack.rows) if self.best and self.best.attack else None

    def offer(self, labels: np.ndarray) -> None:
        """Try these training labels, if they take fewer changes than the best set."""
        problem = self.trials.problem
        rows = np.flatnonzero(labels != problem.y)
        if 0 < problem.threat.count(rows) < (self.size or self.trials.up_to + 1) and not self.deadline.passed:
            trial = self.trials.run(rows, labels[rows])
            self.best = trial if trial and trial.attack else self.best

    def along(self, influences: np.ndarray, gap: float) -> Trial | None:
        """Look for a prefix that beats the best set. Returns the best trial so far, or else one that fell short."""
        worth, y, threat = influences.max(axis=0) * self.usable, self.trials.problem.y, self.trials.problem.threat
        order, self.labels = threat.ranking(worth)[: (worth > 0).sum()], influences.argmax(axis=0)
        for label, count in enumerate(np.bincount(y)):  # emptying a class is tried apart
            if len(taken := np.flatnonzero(y[order] == label)) == count:
                order = np.delete(order, taken[-1])
        self.order, lengths, fell_short = order, threat.prefixes(order), list[Trial]()
        lengths = lengths[: int(min(len(lengths), self.trials.up_to))]

        def tipping(size: int) -> Trial | None:
            trial = self._trainable_prefix(lengths[size - 1])
            if trial is not None and trial.attack is None:
                fell_short[:] = [trial]
            return trial if trial and trial.attack else None

        if self.size is None:
            most, first_order = len(lengths), int(np.searchsorted(worth[order].cumsum()[lengths - 1], gap)) + 1
            start = min(first_order, max(1, most // 4))
        else:
            start = most = min(len(lengths), self.size - 1)
        stride = max(1, start // (3 if self.best is None else 10))
        self.best = shortest(tipping, range(1, most + 1), start, stride, TRIES, self.deadline) or self.best
        return self.best or next(iter(fell_short), None)

    def _trainable_prefix(self, size: int) -> Trial | None:
        """Try a prefix. If its fit raises, bisect for the row that makes it raise, and go on without that row."""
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
