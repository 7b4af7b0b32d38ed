"""Score a model on the test rows; and fit, certify and jointly prove the certified classifiers."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from flipbound._audit.audited import ALMOST_ALL
from flipbound._audit.estimator.refit import Predictions
from flipbound._metric.effort import EFFORTS
from flipbound._metric.figures import figure_of
from flipbound._metric.prices import limit_of
from flipbound.certified.ballot import Ballot
from flipbound.certified.classifier import CertifiedClassifier
from flipbound.compare.holdout import balanced_accuracy
from flipbound.compare.tradeoff.results import WRONG, ScoredModel, name_of
from flipbound.data.dataset import Dataset
from flipbound.evidence.audit.families import Vote
from flipbound.evidence.audit.questions import AnyOtherClass
from flipbound.evidence.audit.threats import Flip
from flipbound.evidence.metric.counts import MetricName, ModelMetric
from flipbound.evidence.metric.limit import proven_figure
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix

JOINT_ROWS = 2000  # of the test rows: a joint proof reads every training row many times for each
RARELY = 0.25  # of how often the other classes occur: a model that predicts them less often is nearly constant


@dataclass(frozen=True, eq=False)
class Scorer:
    """``data.targets`` are the test rows, and ``data.desired`` their classes."""

    data: Dataset[Matrix]
    settings: Settings
    constant: list[str] = field(default_factory=list)  # the names of the models that were left out
    notes: list[str] = field(default_factory=list)

    @property
    def budget(self) -> int:
        return max(len(self.data.y) // 100, 1)

    def sample(self, right: np.ndarray, most: int) -> np.ndarray:
        """Draw right and wrong predictions in their true shares, so that chance does not flatter the model."""
        size, order = min(most, len(right)), np.random.default_rng(self.settings.seed).permutation(len(right))
        count = size * right.sum() // len(right)
        return np.sort(np.append(order[right[order]][:count], order[~right[order]][: size - count]))

    def is_nearly_constant(self, predicted: Predictions) -> bool:
        """Say whether almost all rows get one class, and the true labels are far less alike."""
        decided = np.bincount(predicted.classes)
        share, true_share = decided.max() / decided.sum(), np.mean(self.data.desired == decided.argmax())
        return bool(share >= ALMOST_ALL and 1 - share < RARELY * (1 - true_share))

    def leaves_out(self, family: str, setting: str, predicted: Predictions) -> bool:
        if is_left_out := self.is_nearly_constant(predicted):
            self.constant.append(name_of(family, setting))
        return is_left_out

    def scored(
        self,
        family: str,
        setting: str,
        predicted: Predictions,
        flips: np.ndarray,
        rows: Any = slice(None),
        most: np.ndarray | float | None = None,
        joint: float | None = None,
    ) -> ScoredModel:
        """``flips`` has what each of the ``rows`` is proven to withstand, and ``most`` what it may, if that is more.

        Without a ``joint`` proof, the rows that each withstand the budget stand for one: no set changes any of them.
        """
        truth, decisions = self.data.desired, predicted.classes
        right = decisions == truth
        flips, most = (np.where(right[rows], counts, WRONG) for counts in (flips, flips if most is None else most))
        proven_on = len(flips) if joint is None else min(len(right), JOINT_ROWS)
        return ScoredModel(
            family,
            setting,
            accuracy=float(right.mean()),
            balanced_accuracy=balanced_accuracy(truth, decisions),
            flips=flips,
            most_flips=most,
            error=float(np.sqrt((right.sum() + 1) * ((~right).sum() + 1) / (len(right) + 2) ** 3)),  # never 0
            auc=figure_of(self._metric("auc", decisions), predicted) if np.ptp(truth) else np.nan,
            proven_accuracy=float(np.mean(flips >= self.budget)) if joint is None else joint,
            class_flips={
                self.data.classes[label]: float(np.median(flips[right[rows] & (decisions[rows] == label)]))
                for label in np.unique(decisions[rows][right[rows]]).tolist()
            },
            sample=np.arange(len(right))[rows] if len(flips) < len(right) else None,
            proven_on=proven_on if proven_on < len(right) else None,
        )

    def _metric(self, name: MetricName, decisions: np.ndarray) -> ModelMetric:
        return ModelMetric(name, "down", decisions, 1, self.data.desired, None)

    def certified(self, method: str, robustness: float) -> ScoredModel | None:
        ballot, targets = self._fitted(method, robustness)
        count, setting = ballot.count(targets, certify=True), f"robustness={robustness:g}"
        shares = count.class_shares
        predicted = Predictions(count.winners, shares - shares.mean(axis=1, keepdims=True), None)
        if self.leaves_out(method, setting, predicted):
            return None
        assert count.withstood is not None
        joint = self._joint(ballot, targets, count.winners)
        if (held_down := ballot.is_held_down(count.withstood)).any():
            self.notes.append(ballot.why_held_down)
        most = np.where(held_down, np.inf, count.withstood)
        return self.scored(method, setting, predicted, count.withstood, most=most, joint=joint)

    def _fitted(self, method: str, robustness: float) -> tuple[Ballot, np.ndarray]:
        if method == "neighbours":  # only the number of voters depends on the robustness
            model, targets = self._by_neighbours
            rule = copy(model).set_params(robustness=robustness)._rule(len(self.data.y))
            return replace(model.ballot_, rule=rule), targets
        model = CertifiedClassifier(method, robustness=robustness).fit(self.data.X, self.data.y)
        return model.ballot_, model._targets(self.data.targets)

    @cached_property
    def _by_neighbours(self) -> tuple[CertifiedClassifier, np.ndarray]:
        model = CertifiedClassifier("neighbours").fit(self.data.X, self.data.y)
        return model, model._targets(self.data.targets)

    def _joint(self, ballot: Ballot, targets: np.ndarray, decisions: np.ndarray) -> float:
        """Return the accuracy that no one set of flips within the budget goes under, from a checked limit."""
        rows, m = self.sample(decisions == self.data.desired, JOINT_ROWS), len(ballot.votes)
        metric, clean = self._metric("accuracy", decisions).among(rows), decisions[rows]
        question = AnyOtherClass(targets[rows], clean, clean)
        problem = Vote(question, Flip(np.ones(m, bool)), ballot.features.rows, ballot.votes, np.ones(m), ballot.rule)
        limit = limit_of(problem, metric, {}, self.budget, EFFORTS[self.settings.effort].price_steps, Deadline())
        assert limit is not None
        return float(proven_figure(metric, clean, np.isin(np.arange(len(rows)), limit.safe), limit.prices))
