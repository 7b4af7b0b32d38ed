"""The encoded problem, with what it takes to speak of the user's own rows and labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flipbound.utils.matrices import Matrix


@dataclass(frozen=True, eq=False)
class Dataset:
    """m training rows and n targets over d features.

    Attributes
    ----------
    X : (m, d) C-ordered float64 array or canonical ``csr_array``; finite and in the user's units.
    y : (m,) int8; +1 stands for ``classes[1]`` and -1 for ``classes[0]``.
    classes : the two labels, sorted.
    row_ids : the training rows' ids.
    targets : (n, d), of the same kind as ``X``; n may be 0.
    desired : (n,) int8, +1 or -1.
    target_ids : the targets' ids, all different.
    feature_names : all different; ``column=level`` for a category and ``column:word`` for text.
    notes : sentences on how the input was read.
    encoding : for each column by name, its kind and its levels or fill value. Plain JSON.
    source : the files' hashes and how they were read, or None for data in memory. Plain JSON.
    positions : (m,) each training row's position among the data rows of its file.
    """

    X: Matrix
    y: np.ndarray
    classes: tuple[Any, Any]
    row_ids: tuple[Any, ...]
    targets: Matrix
    desired: np.ndarray
    target_ids: tuple[Any, ...]
    feature_names: tuple[str, ...]
    notes: tuple[str, ...]
    encoding: dict[str, Any]
    source: dict[str, Any] | None
    positions: np.ndarray


def width(column: dict[str, Any]) -> int:
    """The number of features of one column of an encoding."""
    return len(column["levels"]) + len(column.get("unseen", ())) if "levels" in column else column.get("width", 1)


def numeric_columns(encoding: dict[str, Any]) -> np.ndarray:
    """The positions of the features that can take any value: numbers and embeddings."""
    columns = encoding.values()
    return np.flatnonzero(np.repeat(["levels" not in column for column in columns], list(map(width, columns))))
