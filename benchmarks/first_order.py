"""The usual baseline: rank the rows by their influence at the clean fit, and take as many as a refit needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier

from flipbound._audit.attack.refitting import TRIES, shortest
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import dense

from .jobs import Audited, Job


@dataclass(frozen=True, eq=False)
class FirstOrder:
    """For L2 logistic regression or ridge, on two classes. With flips it is IP-relabel's ranking."""

    job: Job
    audited: Audited

    @cached_property
    def _linearised(self) -> tuple[np.ndarray, np.ndarray]:
        """H⁻¹x for each row, and by how much changing it lowers its slope."""
        case, head, signs = self.audited.results.dataset, self.job.head, 2 * self.job.y - 1
        X = np.column_stack([dense(case.X), np.ones(len(signs))])
        scores = self.audited.fitted.decision_function(self.job.X)
        if isinstance(head, RidgeClassifier):
            curvature, penalty, slopes, flips = np.ones(len(X)), head.alpha, scores - signs, -2 * signs
        else:
            p = expit(scores)
            curvature, penalty, slopes, flips = p * (1 - p), 1 / head.C, p - self.job.y, -signs
        H = X.T * curvature @ X + np.diag(np.append(np.full(X.shape[1] - 1, penalty), 0))
        return np.linalg.solve(H, X.T).T, slopes if case.record.threat == "remove" else flips

    def influences(self, target: int) -> np.ndarray:
        """Of each row, on the target's way to its desired class."""
        case, (directions, drops) = self.audited.results.dataset, self._linearised
        normal = np.append(dense(case.targets[[target]]), case.question.targets_are_rows)
        return (2 * case.desired[target] - 1) * drops * (directions @ normal)

    def works(self, target: int, rows: np.ndarray) -> bool:
        job, case, chosen = self.job, self.audited.results.dataset, np.isin(np.arange(len(self.job.y)), rows)
        X, y = (job.X[~chosen], job.y[~chosen]) if case.record.threat == "remove" else (job.X, job.y ^ chosen)
        fit = clone(job.model).fit(X, y)
        if not case.question.targets_are_rows:
            values = dict(zip(fit[:-1].get_feature_names_out(), fit[-1].coef_.ravel(), strict=True))
            return bool(values.get(case.target_ids[target], 0) * case.score[target] < 0)
        return bool(fit.predict(job.targets[target : target + 1])[0] == case.desired[target])

    def predicted(self, target: int) -> np.ndarray:
        """The prefix of the ranking that should be enough, to first order."""
        influences, case = self.influences(target), self.audited.results.dataset
        order = np.argsort(-influences)[: (influences > 0).sum()]
        return order[: np.searchsorted(influences[order].cumsum(), abs(case.score[target])) + 1]

    def extended(self, target: int) -> np.ndarray | None:
        """The shortest prefix that works. Our own size is only where the bisection starts."""
        threat, influences = self.audited.results.dataset.problem.threat, self.influences(target)
        order = threat.ranking(influences)[: (influences > 0).sum()]
        lengths, start = threat.prefixes(order), self.audited.results[target].upper or 1

        def trial(k: int) -> np.ndarray | None:
            return order[: lengths[k - 1]] if self.works(target, order[: lengths[k - 1]]) else None

        return shortest(trial, range(1, len(lengths) + 1), start, 1 + start // 10, TRIES, Deadline())
