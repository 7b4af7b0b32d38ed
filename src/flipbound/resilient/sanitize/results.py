"""The results of `sanitize`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flipbound.data.dataset import Dataset
from flipbound.errors import counted, quoted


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
