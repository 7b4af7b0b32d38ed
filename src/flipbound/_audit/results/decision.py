"""One target's result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flipbound._audit.audited import AuditedModel
from flipbound.evidence.audit.threats import REMOVED

PROVED, TRIVIAL, OF_MINIMISER = "proved", "trivial", "proved of the exact minimiser"
SETTLED = ("impossible", "withstands")  # the statuses of a target for which there is no set to look for
CONFIRMED, BOTH = "confirmed by refit", "proved and confirmed by refit"


class ChangedRows:
    """A set of training rows to change, in the user's own terms."""

    _rows: np.ndarray  # positions in the run's own rows
    new_labels: list[Any]
    _audited: AuditedModel

    @property
    def flips(self) -> np.ndarray:
        """The positions in X of the rows to relabel or remove."""
        return self._audited.positions_in_X(self._rows)

    def _changed_labels(self) -> np.ndarray:
        """Return each of the run's rows' class after the changes, as its position, with -1 for a removed row."""
        labels, classes = self._audited.y.copy(), self._audited.classes
        labels[self._rows] = [REMOVED if label is None else classes.index(label) for label in self.new_labels]
        return labels

    @property
    def flip_ids(self) -> list[Any]:
        """The ids of the rows to change."""
        return [self._audited.row_ids[i] for i in self._rows]

    @property
    def old_labels(self) -> list[Any]:
        """The label that each row to change has now."""
        return [self._audited.classes[code] for code in self._audited.y[self._rows]]

    @property
    def flip_sources(self) -> list[Any]:
        """The source of each row to change; empty unless the audit counts sources."""
        audited = self._audited
        return [] if audited.sources is None else [audited.source_ids[code] for code in audited.sources[self._rows]]

    @property
    def sources(self) -> list[Any]:
        """The ids of the sources that those rows come from; empty unless the audit counts sources."""
        audited = self._audited
        return (
            []
            if audited.sources is None
            else [audited.source_ids[code] for code in np.unique(audited.sources[self._rows])]
        )


@dataclass(frozen=True, eq=False)
class Decision(ChangedRows):
    """Bounds on the changes that give one target its desired class when the model is trained again.

    A change is a flipped label, a removed row or a whole source, as the audit was asked. In an audit of coefficients
    the target is a feature, its score is its coefficient, and its classes are "negative" and "positive". In one of
    significance they are "significant" and "not significant", and its probability is its p-value.

    Attributes
    ----------
    id, desired : object
        The target's id and the label desired for it.
    lower : int
        No fewer changes will do, in any fit that the model's solver brings to convergence.
    lower_converged : int
        The same bound for the objective's exact minimiser. It is never under ``lower``.
    upper : int or None
        This many changes are enough; None if no way was found.
    status : str
        One of "exact", "bounded", "impossible", "withstands", "not found", "cut short" and "not reproduced".
    prediction : object
        The model's decision on the clean labels.
    score, score_after : float
        The score of the positive class before and after the changes: the decision function, with its sign reversed
        if ``pos_label`` is the earlier class. With more than two classes, the desired class's lead over its best rival.
    probability, probability_after : float or None
        Of the same class as the score; None if the model gives none.
    lower_basis, upper_basis : str
        What each bound rests on.
    reason : str
        Why ``lower`` is trivial, under ``lower_converged`` or under a third of ``upper``; and what would raise it.
    failed_refits : int
        How many fits raised an exception in the search for this target's flips.
    fresh_seeds, fresh_seeds_worked : int
        For a model whose ``random_state`` is not set: the seeds that the set was tried on after it was chosen, and
        how many of them it worked on. Otherwise 0.
    new_labels : list
        The label that each of those rows gets; None for a row that is removed.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> decision = flipbound.audit(RidgeClassifier(), X, y, [[0.5]])[0]
    >>> decision.status, decision.flip_ids, decision.old_labels, decision.new_labels
    ('exact', [0, 1], ['yes', 'yes'], ['no', 'no'])
    """

    id: Any
    desired: Any
    lower: int
    lower_converged: int
    upper: int | None
    status: str
    prediction: Any
    score: float
    score_after: float | None
    probability: float | None
    probability_after: float | None
    lower_basis: str
    upper_basis: str
    reason: str
    failed_refits: int
    fresh_seeds: int
    fresh_seeds_worked: int
    _rows: np.ndarray = field(repr=False)
    new_labels: list[Any] = field(repr=False)
    _audited: AuditedModel = field(repr=False)

    @property
    def exact(self) -> bool:
        """Whether the two bounds are equal."""
        return self.lower == self.upper

    @property
    def weight(self) -> float | None:
        """The total weight of the rows to change, such as the subjects that they stand for; None without a set."""
        return None if self.upper is None else float(self._audited.weights[self._rows].sum())
