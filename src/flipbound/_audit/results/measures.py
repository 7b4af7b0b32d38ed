"""What an audit sets beside its intervals: the yardstick, the accuracy and the certified accuracy."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_low

import numpy as np
from scipy.special import logit

from flipbound._audit.audited import AuditedModel
from flipbound._audit.ledger import LEAST_REFITS, Yardstick
from flipbound._audit.results.decision import Decision
from flipbound._audit.results.wording import Wording
from flipbound.errors import counted
from flipbound.report.content import AccuracyCurve, BudgetColumn, least_needed, most_needed
from flipbound.utils.matrices import dense
from flipbound.utils.phrases import percent

FEWEST_PEERS, PEERS = 5, 10  # the decisions next nearer to the cut-off, with which one is compared
FEW_TRIALS = 50  # under this, a percentage would look more precise than it is
FORMULA_LEVEL = re.compile(r"\[[^]]*\]")  # as in C(ward)[T.3]


@dataclass(frozen=True, eq=False)
class Accuracy:
    labelled: int  # the targets whose true label is known
    lower: np.ndarray  # for each of those that are right, sorted: no fewer changes make it wrong
    upper: np.ndarray  # the same: so many do; infinite if no set is known
    unasked: int  # right targets of which the audit did not ask whether they can be made wrong

    @classmethod
    def of(cls, audited: AuditedModel, items: Sequence[Decision]) -> Accuracy | None:
        if audited.target_labels is None or not Wording.of(audited).victim.is_one_model:
            return None
        right = np.flatnonzero(audited.target_labels == audited.prediction).tolist()
        # A bound on reaching one desired class says nothing of a third class, nor of leaving the desired one.
        asks_every_class = len(audited.problem.aims(0)) == len(audited.classes) - 1
        is_asked = (audited.prediction != audited.desired) & asks_every_class
        lower = [max(least_needed(items[i]), 1) if is_asked[i] else 1 for i in right]
        upper = [most_needed(items[i]) or math.inf for i in right]
        return cls(
            int((audited.target_labels >= 0).sum()), np.sort(lower), np.sort(upper), int((~is_asked[right]).sum())
        )

    @property
    def clean(self) -> float:
        return len(self.lower) / self.labelled

    def certified(self, k: int) -> float:
        return int((self.lower > k).sum()) / self.labelled

    def curve(self) -> AccuracyCurve:
        """Compute the accuracies for each k from 0 to the last at which anything changes."""
        ends = np.append(self.lower, self.upper)
        k = np.arange(int(ends[np.isfinite(ends)].max(initial=1)) + 1)
        left = ((len(ends) - np.searchsorted(ends, k, "right")) / self.labelled for ends in (self.lower, self.upper))
        return AccuracyCurve(k, *left)


@dataclass(frozen=True, eq=False)
class Measures:
    audited: AuditedModel
    yardstick: Yardstick
    accuracy: Accuracy | None
    refit_errors: list[str]

    @property
    def certified(self) -> Accuracy | None:
        """The accuracy, if the audit asked of every right target whether it can be made wrong."""
        return None if self.accuracy is None or self.accuracy.unasked else self.accuracy

    def columns(self) -> list[BudgetColumn]:
        columns = [BudgetColumn("moved at random", self._moved)] if self._refits else []
        if accuracy := self.certified:
            columns.append(BudgetColumn("certified accuracy", lambda k: percent(accuracy.certified(k))))
        return columns

    @property
    def _refits(self) -> int:
        """The most refits that a line of the yardstick rests on, or 0 if none has enough to mean something."""
        most = max((len(self.yardstick.at(k)) for k, _ in self.yardstick.moved), default=0)
        return most if most >= LEAST_REFITS else 0

    def _moved(self, k: int) -> str:
        counts = self.yardstick.at(k)
        trials = len(counts) * int(self.audited.open.sum())
        if len(counts) < LEAST_REFITS:
            return ""
        return f"{sum(counts)} of {trials}" if trials < FEW_TRIALS else percent(sum(counts) / trials)

    def notes(self) -> list[str]:
        wording, lines = Wording.of(self.audited), []
        nouns, subject = wording.nouns, wording.subject
        if settled := int(((self.audited.prediction == self.audited.refit_prediction) & ~self.audited.open).sum()):
            lines.append(f"The shares leave out the {counted(settled, nouns.item)} with {nouns.settled}.")
        if fits := self._refits:
            lines.append(
                f"Moved at random: the {subject.noun}s that so many {wording.threat.at_random} {nouns.broken}, in "
                f"up to {counted(fits, 'refit')} for each line. It is measured, not proved."
            )
        if self.certified:
            lines.append(
                "Certified accuracy counts each decision alone, as if each had its own attacker. For the accuracy "
                "under one set of changes, which is often far higher, use audit_metric (flipbound metric)."
            )
        elif self.accuracy:
            lines.append("Certified accuracy needs an audit of every change of decision: leave out the desired class.")
        return lines

    def accuracy_lines(self) -> list[str]:
        shares = []
        if self.accuracy:
            shares.append(f"{percent(self.accuracy.clean)} on {counted(self.accuracy.labelled, 'labelled target')}")
        if (training := self.audited.record.training_accuracy) is not None:
            shares.append(f"{percent(training)} on its {counted(len(self.audited.y), 'training row')}")
        return [f"Accuracy: {', and '.join(shares)}."] if shares else []


def confident_yet_fragile(audited: AuditedModel, items: Sequence[Decision]) -> list[tuple[Decision, int]]:
    """Find the decisions that are far from the cut-off, yet take under half the changes of those just nearer to it.

    Each comes with the median of those others' upper bounds. The most surprising is first.
    """
    if not audited.question.targets_are_rows or not Wording.of(audited).victim.is_one_model:
        return []
    ranked, found = sorted(items, key=partial(_confidence, audited)), []
    for place in range(max(len(ranked) // 2, FEWEST_PEERS), len(ranked)):
        item, usual = ranked[place], median_low(peer.upper or peer.lower for peer in ranked[:place][-PEERS:])
        if item.upper and 2 * item.upper < usual:
            found.append((item, usual))
    return sorted(found, key=lambda pair: (pair[0].upper or 0) / pair[1])


def _confidence(audited: AuditedModel, item: Decision) -> float:
    """Measure a decision's distance from the cut-off, in log-odds where there are two classes and a probability."""
    threshold, response = audited.record.threshold, audited.record.response
    if item.probability is None or len(audited.classes) > 2 or response == "decision_function":
        return abs(item.score - (threshold or 0))
    return float(abs(logit(item.probability) - logit(threshold or 0.5)))


def one_of_each_column(audited: AuditedModel, items: Sequence[Decision], ranked: Sequence[int]) -> list[int]:
    """Reorder coefficients so that each column has one before any has a second, and the intercept comes last."""
    columns = {audited.feature_names[j]: name for name, own in audited.own_columns.positions.items() for j in own}
    lowest, highest = (dense(end).ravel() for end in (audited.X.min(axis=0), audited.X.max(axis=0)))
    constant, seen, turns = {audited.feature_names[j] for j in np.flatnonzero(lowest == highest)}, Counter[str](), {}
    for i in ranked:
        column = columns.get(id := items[i].id) or FORMULA_LEVEL.sub("", id)
        turns[i], seen[column] = (items[i].upper == 0, id in constant, seen[column]), seen[column] + 1
    return sorted(ranked, key=turns.__getitem__)
