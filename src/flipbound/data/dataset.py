"""The one record of a problem: its rows, labels and ids, and where they came from."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

Rows = TypeVar("Rows")
Held = TypeVar("Held")
Encoding = dict[str, dict[str, Any]]  # for each column by name, its kind and its levels or fill value. Plain JSON


@dataclass(frozen=True, eq=False)
class Dataset(Generic[Rows]):
    """m training rows and n targets, held as a `Table` when read, as a `Matrix` once encoded, or as a model wants."""

    X: Rows  # as a matrix: C-ordered float64 or a canonical csr_array, finite and in the user's units
    y: np.ndarray  # (m,) positions in classes, or -1 and +1 after `signed`
    classes: tuple[Any, ...]  # the labels, sorted
    row_ids: tuple[Any, ...]
    targets: Rows  # n may be 0
    desired: np.ndarray  # (n,) as y; among positions, negative where nothing was asked
    target_ids: tuple[Any, ...]  # all different
    feature_names: tuple[str, ...]  # all different, such as column=level and column:word; empty until encoded
    notes: tuple[str, ...]  # sentences on how the input was read
    encoding: Encoding  # empty until encoded
    source: dict[str, Any] | None  # the files' hashes and how they were read, as plain JSON; None for data in memory
    positions: np.ndarray  # (m,) each training row's position among the data rows of its file
    roles: dict[str, np.ndarray] = field(default_factory=dict)  # the columns given for the roles in `roles.ROLES`

    def holding(self, X: Held, targets: Held) -> "Dataset[Held]":
        """Return the dataset with the same rows in another form."""
        kept = {entry.name: getattr(self, entry.name) for entry in fields(Dataset)}
        kept.update(X=X, targets=targets)
        return Dataset(**kept)

    def signed(self) -> Self:
        """Relabel two classes as -1 for the first and +1 for the second."""
        return replace(self, y=(2 * self.y - 1).astype(np.int8), desired=(2 * self.desired - 1).astype(np.int8))


def width(column: dict[str, Any]) -> int:
    """Count the features of one column of an encoding."""
    return len(column["levels"]) + len(column.get("unseen", ())) if "levels" in column else column.get("width", 1)


def numeric_columns(encoding: Encoding) -> np.ndarray:
    """Return the positions of the features that can take any value: numbers and embeddings."""
    columns = encoding.values()
    return np.flatnonzero(np.repeat(["levels" not in column for column in columns], list(map(width, columns))))
