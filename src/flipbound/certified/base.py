"""What the certified classifiers share: scores that are whole numbers, and one rule for ties."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from flipbound.errors import InputError, listing, quoted
from flipbound.evidence.audit.tally import Tally

PARTS_TOUCHED = {"flip": 1, "insert": 1, "remove": 1, "replace": 2}


class Voting(ABC):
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
        return self._decided(X)[1]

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
        return self._decided(X)[0]

    def _decided(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        scores, totals = self._scores(X)
        shares = (scores[:, 1] - scores[:, 0]) / totals if scores.shape[1] == 2 else scores / totals[:, None]
        return self.classes_[scores.argmax(axis=1)], shares


class VotingParts(Voting):
    """Each part of the training rows has one vote."""

    @abstractmethod
    def _votes(self, X: Any) -> np.ndarray:
        """A position in the classes, or ABSTAINS, for each row and part."""

    def _scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        scores = np.array([Tally.of_parts(votes, len(self.classes_)).scores for votes in self._votes(X)])
        return scores, scores.sum(axis=1)

    def certify(self, X: Any, threat: str = "flip") -> np.ndarray:
        """Count the changes to the training rows that each prediction is proven to withstand.

        Parameters
        ----------
        X : array-like of n rows
            Rows like those of training.
        threat : {"flip", "insert", "remove", "replace"}, default="flip"
            The first three have the same count, which holds for any mix of them. A replaced row may get any features
            and label, and counts as two.

        Returns
        -------
        ndarray of int of shape (n,)
            A lower bound for each row: it may take many more changes to alter the prediction.
        """
        if not isinstance(threat, str) or threat not in PARTS_TOUCHED:
            raise InputError(f"The threat is {quoted(threat)}. Choose one of {listing(PARTS_TOUCHED)}.")
        votes = self._votes(X)
        tallies = (Tally.of_parts(each, len(self.classes_)) for each in votes)
        return withstood(tallies, self.classes_, votes.shape[1]) // PARTS_TOUCHED[threat]


def withstood(tallies: Iterable[Tally], classes: np.ndarray, most: int) -> np.ndarray:
    """For each tally, one less than the fewest turned voters that change its winner, but no more than ``most``."""
    if len(classes) == 1:
        raise InputError(f"y had only one class, {listing(classes.tolist())}. Add rows of a second class to certify.")
    return np.array([min(tally.closest()[0] - 1, most) for tally in tallies], np.int64)
