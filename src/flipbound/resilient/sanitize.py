"""Label sanitisation by nearest neighbours (Paudice, Muñoz-González and Lupu, 2018).

A flipped row usually lies among rows of its true class, so a row that its neighbours outvote gets their label.
"""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.neighbors import NearestNeighbors

from flipbound.data.arrays import from_memory
from flipbound.data.dataset import Dataset, numeric_columns
from flipbound.errors import InputError, counted, quoted
from flipbound.resilient import NEIGHBOURS, THRESHOLD
from flipbound.utils.matrices import Matrix
from flipbound.utils.scaling import centres_and_spreads
from flipbound.utils.storage import by_content, rescaled


@dataclass(frozen=True, eq=False, repr=False)
class Sanitized:
    """The labels after `sanitize`, and what changed. Printing it gives a summary.

    Attributes
    ----------
    changed : ndarray of int
        Positions in X of the rows that got the other label.
    shares : ndarray of float
        For each of those, the share of its neighbours that have the new label.
    dataset : Dataset
        The encoded rows, with their labels as they were given.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [10], [11], [12], [13]], [0, 1, 0, 0, 1, 1, 1, 1]
    >>> flipbound.sanitize(X, y, k=3).to_frame()
       id  label  new_label  neighbours_agreeing
    0   1      1          0                  1.0
    """

    changed: np.ndarray
    shares: np.ndarray
    dataset: Dataset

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
        """List the changed labels.

        Returns
        -------
        list of tuple
            The rows of `to_frame`.
        """
        data = self.dataset
        return [
            (data.row_ids[i], *data.classes[:: -int(data.y[i])], share)
            for i, share in zip(self.changed.tolist(), self.shares.tolist(), strict=True)
        ]

    def to_frame(self) -> pd.DataFrame:
        """Give the changed labels as a table.

        Returns
        -------
        pandas.DataFrame
            Each changed row's id, its old and new labels, and the share of its neighbours that agree with the new one.
        """
        return pd.DataFrame(self.rows(), columns=list(self.columns))

    def __repr__(self) -> str:
        y, classes = self.dataset.y, self.dataset.classes
        moves = [
            f"{(y[self.changed] == sign).sum():,} of the {(y == sign).sum():,} {quoted(classes[sign > 0])} became "
            f"{quoted(classes[sign < 0])}"
            for sign in (-1, 1)
        ]
        return f"Changed {counted(len(self.changed), 'label')}: {moves[0]}, and {moves[1]}."


def sanitize(X: Any, y: Any, k: int = NEIGHBOURS, threshold: float = THRESHOLD, *, scale: bool = True) -> Sanitized:
    """Relabel the rows that their nearest neighbours outvote.

    All rows are judged on the labels as they are given.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels of two classes: strings, numbers or booleans.
    k : int, default=10
        How many other rows vote.
    threshold : float, default=0.7
        The share of them, from 0.5 to 1, that it takes to change a label.
    scale : bool, default=True
        Whether numeric columns count in units of their robust spread.

    Returns
    -------
    Sanitized
        The new labels, and which rows changed.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [10], [11], [12], [13]], [0, 1, 0, 0, 1, 1, 1, 1]
    >>> flipbound.sanitize(X, y, k=3).labels.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """
    return run_sanitize(from_memory(X, y), k, threshold, scale)


def run_sanitize(dataset: Dataset, k: int = NEIGHBOURS, threshold: float = THRESHOLD, scale: bool = True) -> Sanitized:
    scaled = numeric_columns(dataset.encoding) if scale else np.arange(0)
    shares = opposition(dataset.X, dataset.y, k, scaled)
    changed = outvoted(shares, threshold)
    return Sanitized(changed, shares[changed], dataset)


def opposition(X: Matrix, y: np.ndarray, k: int, scaled: np.ndarray) -> np.ndarray:
    """Return, for each row, the share of its k nearest other rows that have the other label.

    The columns ``scaled`` are taken in units of their robust spread.
    """
    if not isinstance(k, Integral) or not 1 <= k < len(y):
        raise InputError(f"The number of neighbours is {k!r}. Give a whole number from 1 to {len(y) - 1:,}.")
    # Distances come from dot products, in which a column far from 0 would drown the others.
    (centre, spread), unit = centres_and_spreads(X), np.ones(X.shape[1])
    unit[scaled] = spread[scaled]
    X = rescaled(by_content(X), centre, unit)
    with config_context(working_memory=32):  # megabytes; by default, distances of sparse rows take a gigabyte at a time
        nearest = NearestNeighbors(n_neighbors=int(k)).fit(X).kneighbors(return_distance=False)
    return (y[nearest] != y[:, None]).mean(axis=1)


def outvoted(shares: np.ndarray, threshold: float) -> np.ndarray:
    """Return the rows whose neighbours' majority is the other label, with a share that reaches the threshold."""
    if not isinstance(threshold, Real) or not 0.5 <= float(threshold) <= 1:
        raise InputError(f"The threshold is {threshold!r}. Give a share of the neighbours, from 0.5 to 1.")
    return np.flatnonzero((shares >= threshold) & (shares > 0.5))
