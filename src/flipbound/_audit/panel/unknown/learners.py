"""The panel that stands in for an unknown linear learner: SGD with three losses, on standardised rows.

Where SGD stops is largely chance, so one fit says little of the next. Each fit therefore goes on for some more epochs,
and its hyperplane is kept after each. These *snapshots* show the spread of a score for a fraction of the cost of as
many fits.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import SGDClassifier

from flipbound.utils.matrices import Matrix, dense
from flipbound.utils.sgd import ScaledRows

LOSSES = ("hinge", "log_loss", "modified_huber")
MORE_EPOCHS = 12
DEVIATIONS = 1.5  # standard deviations by which each loss's mean score must pass the cut-off
FEW_SEEDS = 0.9  # and so many more, over the number of seeds: one fit's snapshots hide how far other fits differ


@dataclass(frozen=True, eq=False)
class Leads:
    """How far the panel puts one target on the side of its desired class."""

    of_snapshots: np.ndarray  # (losses, snapshots)

    @property
    def of_fits(self) -> np.ndarray:
        """Where each fit stopped by itself: (losses, seeds)."""
        return self.of_snapshots[:, :: 1 + MORE_EPOCHS]

    @property
    def means(self) -> np.ndarray:
        return self.of_snapshots.mean(axis=1)

    @property
    def required(self) -> np.ndarray:
        """For each loss, the mean at which a fresh fit should agree too."""
        return (DEVIATIONS + FEW_SEEDS / self.of_fits.shape[1]) * self.of_snapshots.std(axis=1, ddof=1)

    @property
    def are_steady(self) -> bool:
        return bool(self.of_fits.min() > 0 and (self.means >= self.required).all())

    @property
    def least(self) -> float:
        """Positive if no flip is needed. A stray snapshot does not count against a panel that is steady."""
        return float((self.of_fits if self.are_steady else self.of_snapshots).min())


class SGDPanel(ClassifierMixin, BaseEstimator):
    """For the labels 0 and 1. As one classifier, it is the mean of its snapshots."""

    def __init__(self, n_seeds: int = 1, random_state: int | None = None) -> None:
        self.n_seeds = n_seeds
        self.random_state = random_state

    def fit(self, X: Matrix, y: np.ndarray, sample_weight: np.ndarray | None = None) -> SGDPanel:
        scaled = ScaledRows.of(X)
        # Drawn seeds, so that a fit which the user makes with the run's own seed had no part in the choice.
        seeds = np.random.default_rng(self.random_state).integers(2**31, 2**32, (len(LOSSES), self.n_seeds))
        self.snapshots_ = np.array(
            [
                [hyperplane for seed in own_seeds for hyperplane in _snapshots(scaled, y, sample_weight, loss, seed)]
                for loss, own_seeds in zip(LOSSES, seeds.tolist(), strict=True)
            ]
        )
        mean = self.snapshots_.mean(axis=(0, 1))
        self.classes_, self.coef_, self.intercept_ = np.arange(2), mean[None, :-1], mean[-1:]
        return self

    def decision_function(self, X: Matrix) -> np.ndarray:
        return X @ self.coef_[0] + self.intercept_

    def predict(self, X: Matrix) -> np.ndarray:
        return (self.decision_function(X) > 0).astype(int)

    def leads(self, row: Matrix, desired: int) -> Leads:
        scores = self.snapshots_[..., :-1] @ dense(row)[0] + self.snapshots_[..., -1]
        return Leads(scores * (2 * desired - 1))


def _snapshots(
    scaled: ScaledRows, y: np.ndarray, weights: np.ndarray | None, loss: str, seed: int
) -> Iterator[np.ndarray]:
    # With a number for its random_state, every further epoch would take the rows in the same order.
    model = SGDClassifier(loss=loss, random_state=np.random.RandomState(seed))
    for train in (model.fit, *[model.partial_fit] * MORE_EPOCHS):
        train(scaled.rows, y, sample_weight=weights)
        yield scaled.in_original_units(np.append(model.coef_[0], model.intercept_))
