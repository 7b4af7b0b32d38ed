"""The training rows' labels as votes: count them for any targets, and turn the counts into probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from flipbound.certified.base import Count, withstood
from flipbound.certified.graph import GraphFeatures
from flipbound.certified.kernel import KernelFeatures
from flipbound.certified.projection import sample
from flipbound.certified.ridge import RidgeFeatures, compensated
from flipbound.errors import counted
from flipbound.evidence.audit.tally import Tally, VoteRule, products
from flipbound.utils.matrices import Matrix

Features = RidgeFeatures | KernelFeatures | GraphFeatures
CALIBRATING_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Ballot:
    features: Features
    rule: VoteRule
    votes: np.ndarray  # each training row's position among the classes
    n_classes: int

    @cached_property
    def class_sums(self) -> np.ndarray:
        """The sum of each class's features, which is all that a linear vote needs of the rows."""
        sums = np.zeros((self.n_classes, self.features.rows.shape[1]), np.int64)
        np.add.at(sums, self.votes, self.features.rows.astype(np.int64))
        return sums

    def targets(self, X: Matrix) -> np.ndarray:
        """Return the features whose products with the rows' give the rows their weights."""
        return compensated(self.features.of(X), self.features.rows, self.rule)

    def count(self, targets: np.ndarray, certify: bool) -> Count:
        if self.rule.is_linear and not certify:  # the same whole numbers as the tallies', without a pass over the rows
            sums = targets.astype(np.int64) @ self.class_sums.T
            return Count(self.rule.scores(sums), self._linear_totals(targets), None)
        tallied = []
        for each in products(targets, self.features.rows):
            tally = self.rule.tally(each, self.votes, self.n_classes)
            tallied.append((tally.scores, _total(tally), withstood(tally, self._most_flips) if certify else 0))
        scores, totals, flips = map(np.array, zip(*tallied, strict=True))
        return Count(
            scores, self._linear_totals(targets) if self.rule.is_linear else totals, flips if certify else None
        )

    def _linear_totals(self, targets: np.ndarray) -> np.ndarray:
        return np.maximum(targets[:, -1], 1) * self.class_sums[:, -1].sum()

    @cached_property
    def _most_flips(self) -> int:
        emptying = np.bincount(self.votes, minlength=self.n_classes).tolist()
        return int(min(len(self.votes), self.rule.most_changes(emptying, self.n_classes, disjoint=True)))

    def is_held_down(self, flips: np.ndarray) -> np.ndarray:
        """Say which certificates stop at the flips that could empty small classes, and so may not be exact."""
        return (flips == self._most_flips) & (flips < len(self.votes))

    @property
    def why_held_down(self) -> str:
        return (
            f"Certificates stop at {counted(self._most_flips, 'flip')}, as more may empty small classes and so change "
            "how a refit is tuned. To lift this limit, merge the smallest classes, or give CertifiedClassifier a prior "
            "with an equal share for each class."
        )

    def probabilities(self, count: Count) -> np.ndarray:
        probabilities = special.softmax(self._sharpness * count.class_shares, axis=1)
        # Rounding can tie scores that differ, and the earlier class would then seem to win.
        tied = np.flatnonzero(probabilities.argmax(axis=1) != count.winners)
        probabilities[tied, count.winners[tied]] = np.nextafter(probabilities[tied].max(axis=1), 1)
        return probabilities

    @cached_property
    def _sharpness(self) -> float:
        """The inverse temperature that best predicts training rows' labels from the other rows' votes.

        It sees the labels, but any positive value leaves the winner as it is. It is found only when first needed.
        """
        chosen = sample(len(self.votes), CALIBRATING_ROWS)
        shares, labels = self._shares_without_own_votes(chosen), self.votes[chosen]
        # A prior moves the cut-off as if its classes had been equally likely, so the rows are weighted to match.
        weights = None if self.rule.prior is None else 1 / np.maximum(self.rule.prior, 1e-3)[labels]
        doubt = 1 / (len(chosen) + 2)  # as in Platt's scaling, so that separable rows do not give certainty
        goals = (1 - doubt) * np.eye(self.n_classes)[labels] + doubt / self.n_classes

        def log_loss(log_sharpness: float) -> float:
            logs = special.log_softmax(np.exp(log_sharpness) * shares, axis=1)
            return -np.average((goals * logs).sum(axis=1), weights=weights)

        return float(np.exp(optimize.minimize_scalar(log_loss, bounds=(-3, 10), method="bounded").x))

    def _shares_without_own_votes(self, chosen: np.ndarray) -> np.ndarray:
        rows, shares = self.features.rows, []
        targets = compensated(rows[chosen], rows, self.rule)
        for row, each, linear_total in zip(chosen, products(targets, rows), self._linear_totals(targets), strict=True):
            tally = self.rule.tally(each, self.votes, self.n_classes)
            own = np.zeros(self.n_classes, np.int64)
            own[self.votes[row]] = tally.weights[tally.voters == row].sum()
            shares.append(
                (tally.scores - self.rule.scores(own)) / (linear_total if self.rule.is_linear else _total(tally))
            )
        return np.array(shares)


def _total(tally: Tally) -> int:
    return max(np.abs(tally.weights).sum(), 1)
