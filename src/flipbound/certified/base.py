"""What the certified classifiers share: scores that are whole numbers, and one rule for ties."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from flipbound.errors import InputError, listing
from flipbound.evidence.audit.tally import Tally


class VoteClassifier(ClassifierMixin, BaseEstimator, ABC):
    """The class with the highest score wins, and a tie goes to the earlier one in ``classes_``."""

    classes_: np.ndarray

    @abstractmethod
    def _scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """A whole number for each row and class; and for each row, the score that stands for the whole vote."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Give each class's share of the vote.

        Parameters
        ----------
        X : array-like of n rows
            Rows like those of training.

        Returns
        -------
        ndarray of shape (n, classes) or (n,)
            With two classes, the lead of ``classes_[1]`` over ``classes_[0]``.
        """
        scores, totals = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / totals if scores.shape[1] == 2 else scores / totals[:, None]

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows. A tie goes to the earlier class in sorted order.

        Parameters
        ----------
        X : array-like of n rows
            Rows like those of training.

        Returns
        -------
        ndarray of shape (n,)
            A label for each row.
        """
        winners = self._scores(X)[0].argmax(axis=1)
        return self.classes_[winners]


def withstood(tallies: Iterable[Tally], classes: np.ndarray, most: int) -> np.ndarray:
    """For each tally, one less than the fewest turned voters that change its winner, but no more than ``most``."""
    if len(classes) == 1:
        raise InputError(f"y had only one class, {listing(classes.tolist())}. Add rows of a second class to certify.")
    return np.array([min(tally.closest()[0] - 1, most) for tally in tallies], np.int64)
