"""A fitted classifier together with the encoding of its table."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flipbound.certified.classifier import CertifiedClassifier
from flipbound.data.arrays import as_table
from flipbound.data.dataset import Encoding
from flipbound.data.encoding.encoder import Encoder
from flipbound.data.table import Table
from flipbound.errors import InputError, counted, quoted
from flipbound.resilient.guarantees import Guarantee
from flipbound.saved.file import Voter, write_model
from flipbound.utils.matrices import Matrix
from flipbound.utils.phrases import bound_percent, class_medians


class TablePredictions(NamedTuple):
    classes: np.ndarray  # positions in the model's classes
    scores: np.ndarray  # among many classes, the winner's share
    certified: np.ndarray | None
    notes: tuple[str, ...]  # on gaps, categories that training did not have, and certificates that stop short

    def by_class(self, labels: Sequence[Any]) -> str:
        """Say what each class's predictions withstand. The rarer class's are often far weaker than the whole."""
        assert self.certified is not None
        medians = {labels[c]: float(np.median(self.certified[self.classes == c])) for c in np.unique(self.classes)}
        return f"Median flips withstood, by predicted class: {class_medians(medians)}."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """A fitted classifier with its encoding. Printing it gives a summary.

    The learners "majority" and "zero-one" give a hyperplane, which has a `guarantee`. The others give a vote, which
    can `certify` each prediction, and whose ``errors``, ``optimum``, ``feature_names``, ``coef`` and ``intercept``
    are None.

    Attributes
    ----------
    learner : str
        Which classifier it is, as `fit` names it. A `CertifiedClassifier` holds the training rows, transformed, and
        their labels.
    classes : tuple
        The labels, sorted. Of two, a positive score means the second.
    class_count, errors : tuple of int
        Training rows, and those that it gets wrong, in the order of ``classes``.
    optimum : (int, int or None)
        A proven interval on the fewest errors that this learner could reach.
    feature_names, coef : tuple
        The encoded columns and their coefficients.
    intercept : float
        The score of a row of zeros.
    encoding : dict
        How each column of a table becomes features.
    settings : dict
        How it was trained, and how its training file was laid out.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> model = flipbound.fit(X, y)
    >>> model.errors, model.predict([[1]]).tolist()
    ((0, 0), ['yes'])
    >>> flipbound.fit([[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"], "certified").save("model.json")
    >>> flipbound.load_model("model.json").certify([[5], [18]]).tolist()
    [2, 1]
    """

    learner: str
    classes: tuple[Any, ...]
    class_count: tuple[int, ...]
    errors: tuple[int, int] | None = None
    optimum: tuple[int, int | None] | None = None
    feature_names: tuple[str, ...] | None = None
    coef: tuple[float, ...] | None = None
    intercept: float | None = None
    encoding: Encoding
    settings: dict[str, Any]
    _voter: Voter | None = None  # its classes are positions in ``classes``

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows by the hyperplane, or by each class's share of the vote.

        Parameters
        ----------
        X : array or data frame of n rows
            A frame is matched by column name, and an array by position.

        Returns
        -------
        ndarray of shape (n,) or (n, classes)
            With two classes, one score for each row, which is positive for ``classes[1]``.
        """
        return self._decided(self._encoded(X))[1]

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows.

        Parameters
        ----------
        X : array or data frame of n rows
            A frame is matched by column name, and an array by position.

        Returns
        -------
        ndarray of shape (n,)
            A label for each row.
        """
        return np.array(self.classes)[self._decided(self._encoded(X))[0]]

    def certify(self, X: Any) -> np.ndarray:
        """Count the flipped training labels that each prediction is proven to withstand.

        Parameters
        ----------
        X : array or data frame of n rows
            A frame is matched by column name, and an array by position.

        Returns
        -------
        ndarray of int of shape (n,)
            A count for each row.
        """
        if self._voter is None:
            raise InputError(f"The {self.learner} learner cannot certify. Call guarantee, or fit 'certified'.")
        return self._voter.certify(self._encoded(X))

    def guarantee(self, tampered_pos: int, tampered_neg: int, relabelled: bool = False) -> Guarantee:
        """Bound the error rates among the clean training rows, if some rows were tampered with.

        It needs neither separable rows nor an optimal fit. The positive class is the second in sorted order.

        Parameters
        ----------
        tampered_pos, tampered_neg : int
            The most rows of each class that may have been tampered with.
        relabelled : bool, default=False
            Whether those had their labels flipped, and not their features replaced.

        Returns
        -------
        Guarantee
            The bound for each class.
        """
        if self.errors is None:
            raise InputError(f"The {self.learner} learner has no such guarantee. Call certify, or fit 'majority'.")
        neg, pos = self.class_count
        return Guarantee.of((neg, pos), self.errors, tampered_pos, tampered_neg, relabelled)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. For a `CertifiedClassifier`, the file is as sensitive as the training rows.

        Parameters
        ----------
        path : path-like
            A file that does not exist yet.
        """
        fields = {name: value for name, value in vars(self).items() if value is not None and name != "_voter"}
        write_model(Path(path), fields, self._voter)

    def _encoded(self, X: Any) -> Matrix:
        return Encoder(self.encoding).transform(as_table(X, list(self.encoding)))

    def _decided(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return each encoded row's position in ``classes``, and its scores."""
        if self._voter is not None:
            count = self._voter._count(X)
            return count.winners, count.shares
        scores = X @ np.array(self.coef) + self.intercept
        return (scores > 0).astype(int), scores

    def _predictions(self, table: Table, threads: int) -> TablePredictions:
        """Predict and certify for the command, which shows its progress."""
        encoder, voter = Encoder(self.encoding), self._voter
        X = encoder.transform(table)
        if isinstance(voter, CertifiedClassifier):
            voter = copy(voter).set_params(n_jobs=threads, verbose=True)
        notes = list(encoder.notes)
        if voter is None:
            (classes, scores), certified = self._decided(X), None
        else:
            count = voter._count(X, certify=True)
            classes, scores, certified = count.winners, count.shares, count.withstood
            assert certified is not None
            if isinstance(voter, CertifiedClassifier) and voter.ballot_.is_held_down(certified).any():
                notes.append(voter.ballot_.why_held_down)
        winners = scores if scores.ndim == 1 else scores.max(axis=1)
        return TablePredictions(classes, winners, certified, tuple(notes))

    def __repr__(self) -> str:
        return self._hyperplane_summary() if self._voter is None else self._vote_summary()

    def _hyperplane_summary(self) -> str:
        assert self.errors and self.optimum
        (lower, upper), names = self.optimum, list(map(quoted, self.classes))
        wrong = [f"{e:,} of {n:,} {name}" for e, n, name in zip(self.errors, self.class_count, names, strict=True)]
        lines = [
            "Question: how do I train when rows may have been tampered with?",
            f"The {self.learner} classifier gets {wrong[0]} and {wrong[1]} wrong in training.",
        ]
        if upper is None:
            lines.append("No plane was found that gets more than half of each class right; this one comes nearest.")
        elif lower == upper:
            lines.append(f"That is proven optimal: no plane makes fewer than {counted(lower, 'error')}.")
        else:
            lines.append(f"The optimum is proven to lie between {lower:,} and {upper:,} errors.")
        lines += [
            "",
            "If rows had their features replaced, this plane gets at most these shares of the clean rows wrong:",
        ]
        budgets = {tuple(math.ceil(share * n) for n in self.class_count) for share in (0, 0.01, 0.05, 0.1, 0.25)}
        for neg, pos in sorted(budgets):
            bound = self.guarantee(pos, neg)
            lines.append(
                f"  {neg:,} {names[0]} and {pos:,} {names[1]} tampered with:  "
                f"{bound_percent(bound.error_neg, 1)} of {names[0]}, {bound_percent(bound.error_pos, 1)} of {names[1]}"
            )
        return "\n".join(lines)

    def _vote_summary(self) -> str:
        rows = f"{counted(sum(self.class_count), 'training row')} of {len(self.classes):,} classes"
        if not isinstance(self._voter, CertifiedClassifier):
            lines = [
                f"Logistic regression is fitted to {counted(self.settings['n_partitions'], 'part')} of the {rows}.",
                "They vote, and each prediction comes with a number of flipped labels that it is proven to withstand.",
            ]
        else:
            lines = [
                f"The {rows} vote, by {self._voter.method_} at robustness {self.settings['robustness']:g}.",
                "Each prediction comes with the number of flipped labels that it withstands.",
                "The model holds the training rows, transformed, and their labels. Keep it as private as they are.",
            ]
        return "\n".join(["Question: how do I train so that each prediction withstands flipped labels?", *lines])
