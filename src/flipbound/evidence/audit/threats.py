"""What an attacker may do to the training rows.

A threat says what a change does to a row, which sets of rows may be changed, and the most that k changes can add
up to. Searches and certificates take all three from here. One *change* is a row or, if the rows have sources, any
number of one source's rows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import FORMULA_ERROR
from flipbound.evidence.audit.objective import Labelling, Objective, balanced_weights, class_sizes

REMOVED = -1  # in place of a row's class


@dataclass(frozen=True, eq=False)
class Threat(ABC):
    name: ClassVar[str]

    editable: np.ndarray  # which rows may be changed
    sources: np.ndarray | None = None  # each row's, numbered from 0

    @abstractmethod
    def changed(self, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
        """Return the label that each row has once it is changed, and whether it still counts: 1 or 0."""

    @abstractmethod
    def new_classes(self, wanted: np.ndarray) -> np.ndarray:
        """Return what becomes of changed rows, if the attacker would like them to have these classes."""

    def changed_weights(self, objective: Objective) -> np.ndarray:
        """Return each row's weight once it is changed, apart from the `weight_drifts`."""
        labels, kept = self.changed(objective)
        return objective.weights_under(labels) * kept

    def weight_drifts(self, objective: Objective) -> np.ndarray:
        """Bound the share by which k changes alter balanced class weights, for each k. It is 0 for fixed weights."""
        if objective.masses is None:
            return np.zeros(self.size + 1)
        moved, smaller = self.worst_sums(objective.masses), class_sizes(objective.y, objective.masses).min()
        followed = 2 * moved < smaller
        return np.divide(moved, smaller - moved, out=np.full_like(moved, np.inf), where=followed) + objective.rounding

    def drift_rates(self, objective: Objective) -> np.ndarray:
        """Return the share by which changing each row raises each class's balanced weight, to first order: (2, m)."""
        assert objective.masses is not None
        (labels, kept), classes = self.changed(objective), np.array([[-1], [1]])
        gained = objective.masses * (kept * (labels == classes) - (objective.y == classes))
        sizes = class_sizes(objective.y, objective.masses)
        return gained.sum(axis=0) / sizes.sum() - gained / sizes[:, None]

    def applied(self, objective: Objective, sets: Sequence[np.ndarray]) -> Labelling:
        """Return the training set after each of these sets of rows is changed."""
        chosen = np.zeros((len(sets), len(objective.y)), bool)
        for mask, rows in zip(chosen, sets, strict=True):
            mask[rows] = True
        new_labels, still_kept = self.changed(objective)
        labels, kept = np.where(chosen, new_labels, objective.y), np.where(chosen, still_kept, 1.0)
        weights = objective.weights_under(labels) * kept
        if objective.masses is not None:
            negative, positive = balanced_weights(class_sizes(labels, objective.masses * kept))[..., None]
            weights = objective.sample_weights * kept * np.where(labels > 0, positive, negative)
        return Labelling(labels, weights, objective.penalties(kept))

    def slope_drops(self, objective: Objective, scores: np.ndarray | None = None) -> np.ndarray:
        """Return δ, by which a change lowers each row's weighted slope, at these scores or else at 0."""
        labels, weights = self.changed(objective)[0], self.changed_weights(objective)
        scores = np.zeros(len(labels)) if scores is None else scores
        slope = objective.loss.slope
        return objective.weights * slope(objective.y, scores) - weights * slope(labels, scores)

    def count(self, rows: np.ndarray) -> int:
        """Count the changes that these rows take."""
        return len(rows if self.sources is None else np.unique(self.sources[rows]))

    @cached_property
    def size(self) -> int:
        """The most changes that can be made."""
        return self.count(np.flatnonzero(self.editable))

    @cached_property
    def most_rows(self) -> np.ndarray:
        """The most rows that k changes can touch, for each k from 0."""
        return self.worst_sums(np.ones(len(self.editable)))

    def require_allowed(self, rows: np.ndarray) -> None:
        exist = ((rows >= 0) & (rows < len(self.editable))).all()
        if not exist or not self.editable[rows].all() or len(np.unique(rows)) < len(rows):
            raise VerificationError("a row does not exist, may not be edited or is named twice")

    def random_set(self, rng: np.random.Generator, k: int) -> np.ndarray:
        """Draw k changes at random, and return their rows. A source takes all of its rows that may be changed."""
        rows = np.flatnonzero(self.editable)
        changes = rows if self.sources is None else self.sources[rows]
        return rows[np.isin(changes, rng.choice(np.unique(changes), k, replace=False))]

    def ranking(self, values: np.ndarray) -> np.ndarray:
        """Sort the editable rows from the greatest value down. A source's rows follow each other, if positive."""
        rows = np.flatnonzero(self.editable)
        rows = rows[np.argsort(-values[rows], kind="stable")]
        if self.sources is None:
            return rows
        rows = rows[values[rows] > 0]
        sources = self.sources[rows]
        return rows[np.lexsort((sources, -np.bincount(sources, values[rows])[sources]))]

    def prefixes(self, ranking: np.ndarray) -> np.ndarray:
        """Count the rows of a `ranking` that belong to its first change, its first two, and so on."""
        return np.flatnonzero(np.diff(ranking if self.sources is None else self.sources[ranking], append=-1)) + 1

    def worst_set(self, values: np.ndarray, k: int) -> np.ndarray:
        """Return the rows whose values make up `worst_sum`."""
        rows = self.ranking(values)[: (self.editable & (values > 0)).sum()]
        return rows[: self.prefixes(rows)[:k].max(initial=0)]

    def worst_sum(self, values: np.ndarray, k: int) -> np.ndarray:
        """Return the greatest sum of the rows' values, along the last axis, over k changes or fewer."""
        return self.ranked(values.compress(self.editable, axis=-1))[..., :k].sum(axis=-1)

    def worst_sums(self, values: np.ndarray) -> np.ndarray:
        """Return the `worst_sum` of one vector for each k from 0."""
        return np.append(0, self.ranked(values[self.editable]).cumsum())

    def ranked(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """List the most that each change can add, from the greatest down. A NaN comes first, and spoils every sum.

        The last axis of ``values`` is for these rows; by default, the editable ones.
        """
        if self.sources is not None:
            values = values.clip(0) @ self._membership[self.editable if rows is None else rows]
        return np.sort(values)[..., ::-1].clip(0)

    @cached_property
    def _membership(self) -> sparse.csr_array:
        """A matrix that marks each editable row's source: (rows, changes)."""
        assert self.sources is not None
        rows = np.flatnonzero(self.editable)
        changes = np.unique(self.sources[rows], return_inverse=True)[1]
        return sparse.csr_array((np.ones(len(rows)), (rows, changes)), shape=(len(self.editable), self.size))


class Flip(Threat):
    """A row gets another label."""

    name = "flip"

    def changed(self, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
        return -objective.y, np.ones(len(objective.y))

    def new_classes(self, wanted: np.ndarray) -> np.ndarray:
        return wanted


class Removal(Threat):
    """A row is left out of training."""

    name = "remove"

    def changed(self, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
        return objective.y, np.zeros(len(objective.y))

    def new_classes(self, wanted: np.ndarray) -> np.ndarray:
        return np.full_like(wanted, REMOVED)


THREATS: dict[str, type[Threat]] = {threat.name: threat for threat in (Flip, Removal)}


@dataclass(frozen=True, eq=False)
class Drops:
    """For each training row, bounds on δ: by how much a change lowers its weighted slope."""

    least: np.ndarray
    greatest: np.ndarray
    sizes: np.ndarray  # the two slopes that δ is the difference of, added; they scale a drift in the weights

    @classmethod
    def between(cls, objective: Objective, threat: Threat, ends: np.ndarray) -> Drops:
        """Bound δ over a range of scores. ``ends`` has each row's lowest score, and its highest."""
        scores = np.array([*ends, *(np.clip(kink, *ends) for kink in objective.loss.kinks)])
        new_weights = threat.changed_weights(objective)
        old = objective.weights * objective.loss.derivatives(objective.y, scores)[0]
        new = new_weights * objective.loss.derivatives(threat.changed(objective)[0], scores)[0]
        error = FORMULA_ERROR * (objective.weights + new_weights) * (1 + np.abs(ends).max(axis=0))
        sizes = np.abs(old).max(axis=0) + np.abs(new).max(axis=0) + error
        return cls((old - new).min(axis=0) - error, (old - new).max(axis=0) + error, sizes)

    def times(self, factors: np.ndarray) -> np.ndarray:
        """Return a bound on each factor times δ."""
        return np.maximum(factors * self.least, factors * self.greatest)
