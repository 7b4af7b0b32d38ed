"""Any classifier, as the search sees it: a function from labels to a fresh fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np


@dataclass(frozen=True, eq=False)
class Reading:
    """A model's decisions on some targets. Classes are numbered from 0, and have a column each."""

    predicted: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None

    def score(self, i: int, desired: int) -> float:
        """With two classes, the decision function. With more, the desired class's lead over its best rival."""
        row = self.scores[i]
        return float(row[1] - row[0] if len(row) == 2 else row[desired] - np.delete(row, desired).max())

    def probability(self, i: int, desired: int, positive: int) -> float | None:
        """Of the positive one of two classes; with more, of the desired one."""
        if self.probabilities is None:
            return None
        return float(self.probabilities[i, positive if self.scores.shape[1] == 2 else desired])


class Fit(Protocol):
    def read(self, targets: range) -> Reading: ...

    def training_scores(self) -> np.ndarray:
        """Shape (rows, classes)."""


Refit: TypeAlias = Callable[[np.ndarray], Fit | None]  # None: the model cannot be trained on these labels
