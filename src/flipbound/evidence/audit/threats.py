"""What an attacker may do to the training rows.

A threat says what a change does to a row, which sets of rows may be changed, and the most that k changes can add
up to. Searches and certificates take all three from here.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.objective import Labelling, Objective, balanced_weights, class_sizes


@dataclass(frozen=True, eq=False)
class Threat(ABC):
    name: ClassVar[str]
    noun: ClassVar[str]  # for one change, as users read it

    editable: np.ndarray  # which rows may be changed

    @abstractmethod
    def changed(self, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
        """The label that each row has once it is changed, and whether it still counts: 1 or 0."""

    def changed_weights(self, objective: Objective) -> np.ndarray:
        """Of each row once it is changed, apart from their `weight_drifts`."""
        labels, kept = self.changed(objective)
        return objective.weights_under(labels) * kept

    def weight_drifts(self, objective: Objective) -> np.ndarray:
        """For each k, a bound on how much k changes alter balanced class weights, as a share; 0 for fixed ones."""
        if objective.masses is None:
            return np.zeros(self.size + 1)
        moved, smaller = self.worst_sums(objective.masses), class_sizes(objective.y, objective.masses).min()
        followed = 2 * moved < smaller
        return np.divide(moved, smaller - moved, out=np.full_like(moved, np.inf), where=followed) + objective.rounding

    @property
    def size(self) -> int:
        """The most changes that can be made."""
        return int(self.editable.sum())

    def require_allowed(self, rows: np.ndarray) -> None:
        exist = ((rows >= 0) & (rows < len(self.editable))).all()
        if not exist or not self.editable[rows].all() or len(np.unique(rows)) < len(rows):
            raise VerificationError("a row does not exist, may not be edited or is named twice")

    def applied(self, objective: Objective, sets: Sequence[np.ndarray]) -> Labelling:
        """The training set after each of these sets of changes."""
        chosen = np.zeros((len(sets), len(objective.y)), bool)
        for mask, rows in zip(chosen, sets, strict=True):
            mask[rows] = True
        new_labels, still_kept = self.changed(objective)
        labels, kept = np.where(chosen, new_labels, objective.y), np.where(chosen, still_kept, 1.0)
        weights = objective.weights_under(labels) * kept
        if objective.masses is not None:
            negative, positive = balanced_weights(class_sizes(labels, objective.masses * kept))[..., None]
            weights = objective.sample_weights * kept * np.where(labels > 0, positive, negative)
        return Labelling(labels, weights, np.tile(objective.penalty, (len(sets), 1)))

    def slope_drops(self, objective: Objective, scores: np.ndarray | None = None) -> np.ndarray:
        """δ: by how much a change lowers each row's weighted slope, at these scores or else at 0."""
        labels, weights = self.changed(objective)[0], self.changed_weights(objective)
        scores = np.zeros(len(labels)) if scores is None else scores
        slope = objective.loss.slope
        return objective.weights * slope(objective.y, scores) - weights * slope(labels, scores)

    def ranking(self, values: np.ndarray) -> np.ndarray:
        """The rows that may be changed, from the greatest value down."""
        rows = np.flatnonzero(self.editable)
        return rows[np.argsort(-values[rows], kind="stable")]

    def worst_set(self, values: np.ndarray, k: int) -> np.ndarray:
        """The rows whose values make up `worst_sum`."""
        rows = np.flatnonzero(self.editable & (values > 0))
        return rows if len(rows) <= k else rows[np.argpartition(-values[rows], k)[:k]]

    def worst_sum(self, values: np.ndarray, k: int) -> np.ndarray:
        """The greatest sum of the rows' values, along the last axis, over k changes or fewer."""
        return self._ranked(values)[..., :k].sum(axis=-1)

    def worst_sums(self, values: np.ndarray) -> np.ndarray:
        """`worst_sum` of one vector, for each k from 0."""
        return np.append(0, self._ranked(values).cumsum())

    def _ranked(self, values: np.ndarray) -> np.ndarray:
        """The most that each change can add, from the greatest down. A NaN comes first, and so spoils every sum."""
        return np.sort(values.compress(self.editable, axis=-1))[..., ::-1].clip(0)


class Flip(Threat):
    """A row gets the other label."""

    name = "flip"
    noun = "flip"

    def changed(self, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
        return -objective.y, np.ones(len(objective.y))
