"""What the certified classifiers share: scores that are whole numbers, and one rule for ties."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flipbound.errors import InputError, listing, quoted
from flipbound.evidence.audit.tally import Tally

PARTS_TOUCHED = {"flip": 1, "insert": 1, "remove": 1, "replace": 2}


@dataclass(frozen=True, eq=False)
class Count:
    """The result of a vote on each of some rows."""

    scores: np.ndarray  # a whole number for each row and class
    totals: np.ndarray  # for each row, the score that stands for the whole vote
    withstood: np.ndarray | None  # the turned voters that each winner withstands, if that was asked

    @classmethod
    def joined(cls, counts: Sequence[Count]) -> Count:
        scores, totals, flips = zip(*((each.scores, each.totals, each.withstood) for each in counts), strict=True)
        return cls(np.vstack(scores), np.concatenate(totals), None if flips[0] is None else np.concatenate(flips))

    @property
    def winners(self) -> np.ndarray:
        return self.scores.argmax(axis=1)

    @property
    def class_shares(self) -> np.ndarray:
        return self.scores / self.totals[:, None]

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of the vote or, with two classes, the later one's lead."""
        if self.scores.shape[1] == 2:
            return (self.scores[:, 1] - self.scores[:, 0]) / self.totals
        return self.class_shares


class Voting(ABC):
    """The class with the highest score wins, and a tie goes to the earlier one in ``classes_``."""

    classes_: np.ndarray

    @abstractmethod
    def _count(self, X: Any, certify: bool = False) -> Count:
        """Count each row's vote. Predictions, scores and certificates all come from one such count."""

    def _certified(self, X: Any) -> np.ndarray:
        flips = self._count(X, certify=True).withstood
        if len(self.classes_) == 1:
            only = listing(self.classes_.tolist())
            raise InputError(f"y had only one class, {only}. Add rows of a second class to certify.")
        assert flips is not None
        return flips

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
        return self._count(X).shares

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
        winners = self._count(X).winners  # first, as it says if the model is not fitted
        return self.classes_[winners]


class VotingParts(Voting):
    """Each part of the training rows has one vote."""

    @abstractmethod
    def _votes(self, X: Any) -> np.ndarray:
        """A position in the classes, or ABSTAINS, for each row and part."""

    def _count(self, X: Any, certify: bool = False) -> Count:
        tallies = [Tally.of_parts(votes, len(self.classes_)) for votes in self._votes(X)]
        scores = np.array([tally.scores for tally in tallies])
        flips = np.array([withstood(tally, len(tally.votes)) for tally in tallies]) if certify else None
        return Count(scores, scores.sum(axis=1), flips)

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
        return self._certified(X) // PARTS_TOUCHED[threat]


def withstood(tally: Tally, most: int) -> int:
    """Return one less than the fewest turned voters that change the winner, but no more than ``most``."""
    return int(min(tally.closest()[0] - 1, most)) if len(tally.scores) > 1 else most
