"""Label sanitisation by nearest neighbours (Paudice, Muñoz-González and Lupu, 2018)."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from flipbound.data.dataset import Dataset, numeric_columns
from flipbound.errors import InputError, counted, quoted
from flipbound.utils.matrices import Matrix
from flipbound.utils.scaling import centres_and_spreads
from flipbound.utils.storage import by_content, rescaled

NEIGHBOURS, THRESHOLD = 10, 0.7


def opposition(X: Matrix, y: np.ndarray, k: int, scaled: np.ndarray) -> np.ndarray:
    """For each row, the share of its k nearest other rows that have the other label.

    The columns ``scaled`` are taken in units of their robust spread.
    """
    if not isinstance(k, Integral) or not 1 <= k < len(y):
        raise InputError(f"The number of neighbours is {k!r}. Give a whole number from 1 to {len(y) - 1:,}.")
    # Distances come from dot products, in which a column far from 0 would drown the others.
    (centre, spread), unit = centres_and_spreads(X), np.ones(X.shape[1])
    unit[scaled] = spread[scaled]
    X = rescaled(by_content(X), centre, unit)
    nearest = NearestNeighbors(n_neighbors=int(k)).fit(X).kneighbors(return_distance=False)
    return (y[nearest] != y[:, None]).mean(axis=1)


def outvoted(shares: np.ndarray, threshold: float) -> np.ndarray:
    """The rows whose neighbours' majority is the other label, with a share that reaches the threshold."""
    if not isinstance(threshold, Real) or not 0.5 <= float(threshold) <= 1:
        raise InputError(f"The threshold is {threshold!r}. Give a share of the neighbours, from 0.5 to 1.")
    return np.flatnonzero((shares >= threshold) & (shares > 0.5))


@dataclass(frozen=True, eq=False, repr=False)
class Sanitized:
    """The labels after sanitisation, and what changed. Printing it gives a summary."""

    changed: np.ndarray  # positions in X
    shares: np.ndarray  # for each of those, the share of its neighbours with the new label
    dataset: Dataset

    @classmethod
    def of(cls, dataset: Dataset, k: int, threshold: float, scale: bool) -> Sanitized:
        shares = opposition(dataset.X, dataset.y, k, numeric_columns(dataset.encoding)[: None if scale else 0])
        changed = outvoted(shares, threshold)
        return cls(changed, shares[changed], dataset)

    @property
    def codes(self) -> np.ndarray:
        """Each row's new class, as a position in the sorted classes."""
        return ((self.dataset.y > 0) ^ np.isin(np.arange(len(self.dataset.y)), self.changed)).astype(int)

    @property
    def labels(self) -> np.ndarray:
        """A label for every row, in the order of X."""
        return np.asarray(pd.Series(self.dataset.classes))[self.codes]

    columns = ("id", "label", "new_label", "neighbours_agreeing")

    def rows(self) -> list[tuple[Any, ...]]:
        data = self.dataset
        return [
            (data.row_ids[i], *data.classes[:: -int(data.y[i])], share)
            for i, share in zip(self.changed.tolist(), self.shares.tolist(), strict=True)
        ]

    def to_frame(self) -> pd.DataFrame:
        """A row for each changed label."""
        return pd.DataFrame(self.rows(), columns=list(self.columns))

    def __repr__(self) -> str:
        y, classes = self.dataset.y, self.dataset.classes
        moves = [
            f"{(y[self.changed] == sign).sum():,} of the {(y == sign).sum():,} {quoted(classes[sign > 0])} became "
            f"{quoted(classes[sign < 0])}"
            for sign in (-1, 1)
        ]
        return f"Changed {counted(len(self.changed), 'label')}: {moves[0]}, and {moves[1]}."
