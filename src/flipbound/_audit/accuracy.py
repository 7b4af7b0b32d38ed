"""Certified accuracy: the share of labelled targets that are right, and proven to stay so."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flipbound._audit.case import Case
from flipbound._audit.decision import Decision
from flipbound._audit.victims import ONE
from flipbound.report.content import AccuracyCurve, least_needed, most_needed


@dataclass(frozen=True, eq=False)
class Accuracy:
    labelled: int  # the targets whose true label is known
    lower: np.ndarray  # for each of those that are right, sorted: no fewer changes make it wrong
    upper: np.ndarray  # the same: so many do; infinite if no set is known
    unasked: int  # right targets of which the audit did not ask whether they can be made wrong

    @classmethod
    def of(cls, case: Case, items: Sequence[Decision]) -> Accuracy | None:
        if case.target_labels is None or case.record.victim != ONE:
            return None
        right = np.flatnonzero(case.target_labels == case.prediction).tolist()
        # A bound on reaching one desired class says nothing of a third class, nor of leaving the desired one.
        is_asked = (case.prediction != case.desired) & (len(case.classes) == 2 or case.record.any_class)
        lower = [max(least_needed(items[i]), 1) if is_asked[i] else 1 for i in right]
        upper = [most_needed(items[i]) or math.inf for i in right]
        return cls(int((case.target_labels >= 0).sum()), np.sort(lower), np.sort(upper), int((~is_asked[right]).sum()))

    @property
    def clean(self) -> float:
        return len(self.lower) / self.labelled

    def certified(self, k: int) -> float:
        return int((self.lower > k).sum()) / self.labelled

    def curve(self) -> AccuracyCurve:
        """For each k from 0 to the last at which anything changes."""
        ends = np.append(self.lower, self.upper)
        k = np.arange(int(ends[np.isfinite(ends)].max(initial=1)) + 1)
        left = ((len(ends) - np.searchsorted(ends, k, "right")) / self.labelled for ends in (self.lower, self.upper))
        return AccuracyCurve(k, *left)
