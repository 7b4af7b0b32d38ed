"""What every kind of audit is given, and the fresh fit that confirms a set of flips."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...evidence.model.check import Question
from ...evidence.model.findings import Flips
from ...models.refit import Fit, Reading, Refit
from ...solvers.deadline import Deadline
from .effort import AuditEffort

TRIES = 24  # fits along one ranking: enough to gallop and bisect over thousands of rows
NOISY = "the score is within the solver's noise of the cut-off"


@dataclass(frozen=True, eq=False)
class Trial:
    labels: np.ndarray
    fit: Fit
    reading: Reading  # of the one target
    flips: Flips | None  # if they gave it the desired class


@dataclass(frozen=True, eq=False)
class Auditor:
    question: Question
    clean: Fit
    refit: Refit
    positive: int  # the class whose probability is reported
    effort: AuditEffort
    seed: int
    deadline: Deadline

    def trial(self, target: int, rows: np.ndarray, labels: np.ndarray | None = None) -> Trial | None:
        """Without ``labels``, each row gets the other one of two classes."""
        y, desired = self.question.y.copy(), int(self.question.desired[target])
        y[rows] = 1 - y[rows] if labels is None else labels
        if (fit := self.refit(y)) is None:
            return None
        reading, rows = fit.read(range(target, target + 1)), np.sort(rows)
        flips = Flips(rows, y[rows], reading.score(0, desired), reading.probability(0, desired, self.positive))
        return Trial(y, fit, reading, flips if reading.predicted[0] == desired and np.isfinite(flips.score) else None)

    def confirmed(self, target: int, rows: np.ndarray) -> Flips | None:
        trial = self.trial(target, rows)
        return trial.flips if trial else None
