"""Any classifier: an upper bound from rankings of the rows and fresh fits alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...evidence.model.findings import Flips
from ...evidence.model.objective import Form, Goal, Objective
from ...models.influence import Influence
from ...models.prefix import shortest
from .auditor import TRIES, Auditor, Trial


@dataclass(frozen=True, eq=False)
class RefitAudit:
    auditor: Auditor
    form: Form  # of the stand-in that ranks the rows
    influence: Influence

    @classmethod
    def of(cls, auditor: Auditor, loss: str, penalty: float) -> RefitAudit:
        question, form = auditor.question, Form(loss, penalty, 1e-6 * penalty, 0.0)
        objective = Objective.of(form, question.X, question.y == 1, question.weights, question.flippable)
        return cls(auditor, form, Influence.of(objective, loss, question.y, auditor.clean.training_scores()))

    def flips(self, target: int) -> Flips | None:
        auditor, influence, question = self.auditor, self.influence, self.auditor.question
        t, desired = Goal.of(self.form, question.targets[target : target + 1], 1).t, int(question.desired[target])
        reading = auditor.clean.read(range(target, target + 1))
        gap = abs(reading.score(0, desired))
        best: Trial | None = None
        gains = influence.gains(t, reading.scores[0], desired, question.y, influence.scores, influence.loss)
        for turn in range(auditor.effort.rankings):
            last = self._along(target, gains, gap, best.flips if best else None)
            best = last if last and last.flips else best
            at = best or last
            if at is None or auditor.deadline.passed or (best and best.flips and len(best.flips.rows) == 1):
                break
            # A ranking taken after the flips sees what they changed; the mean with the old one damps its swings.
            loss = "logistic" if turn % 4 == 1 else influence.loss
            again = influence.gains(t, at.reading.scores[0], desired, at.labels, at.fit.training_scores(), loss)
            gains = again if turn % 4 == 1 else (gains + again * _size(gains) / _size(again)) / 2
        if best is None:
            best = self._along(target, influence.nearness(t, desired), 0.0, None)
        return best.flips if best else None

    def _along(self, target: int, gains: np.ndarray, gap: float, best: Flips | None) -> Trial | None:
        """The shortest prefix of the ranking that works and beats ``best``; or else the last trial that failed."""
        worth, failures = gains.max(axis=0), list[Trial]()
        order = np.argsort(-worth, kind="stable")[: (worth > 0).sum()]
        labels, y = gains.argmax(axis=0)[order], self.auditor.question.y

        def trial(size: int) -> Trial | None:
            found = self.auditor.trial(target, order[:size], labels[:size])
            if found is not None and found.flips is None:
                failures[:] = [found]
            return found if found and found.flips else None

        for label, count in enumerate(np.bincount(y)):  # each class must keep a row
            if len(taken := np.flatnonzero(y[order] == label)) == count:
                order, labels = np.delete(order, taken[-1]), np.delete(labels, taken[-1])
        most = len(order) if best is None else min(len(order), len(best.rows) - 1)
        start = int(np.searchsorted(worth[order].cumsum(), gap)) + 1 if best is None else most
        start = min(start, max(1, most // 4)) if best is None else start
        stride = max(1, start // (3 if best is None else 10))
        found = shortest(trial, 1, most, start, stride, TRIES, self.auditor.deadline)
        return found or (failures[0] if failures else None)


def _size(gains: np.ndarray) -> float:
    return float(np.linalg.norm(gains.clip(0))) + 1e-300
