"""The results of `sanitize`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flipbound.data.dataset import Dataset
from flipbound.errors import counted, quoted


@dataclass(frozen=True, eq=False, repr=False)
class Sanitized:
    """The labels after sanitisation, and what changed. Printing it gives a summary."""

    changed: np.ndarray  # positions in X
    shares: np.ndarray  # for each of those, the share of its neighbours with the new label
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
