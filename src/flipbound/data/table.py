"""Named columns from any source, and the words that point a user to one of their cells."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from flipbound.data.cells import Cells, Column, plain, text
from flipbound.errors import InputError, listing, quoted

LABEL = "y"  # the labels' column in the formats that give it no name


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. ``places`` is each row's line number or index label, for messages."""

    name: str
    columns: dict[str, Column]
    places: np.ndarray
    unit: str = "row"
    notes: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)  # how a file was read; empty for data in memory
    origin: "Table | None" = None  # the whole file, whose other rows and columns show how these are written

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: np.ndarray) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, places=self.places[rows])

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs from it in letter case alone."""
        if name in self.columns:
            return name
        alike = [other for other in self.columns if other.casefold() == text(name).casefold()]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, flag: str) -> str:
        found = self.find(name)
        if found is None:
            unsplit = len(self.columns) == 1 and "separator" in self.reading
            raise InputError(
                f"{self.name} has no column {quoted(name)} ({flag}). Its columns are {listing(self.columns)}."
                + (" Name the character between its cells with --separator." if unsplit else "")
            )
        return found

    def cells(self, name: str) -> Cells:
        if self.columns[name].dtype.kind == "c":
            raise InputError(f"{self.name}, column {quoted(name)} is complex. Give its two parts a column each.")
        try:
            return Cells.of(self.columns[name])
        except TypeError:
            raise InputError(
                f"{self.name}, column {quoted(name)}: its cells hold lists or records. "
                f"Give each value a column of its own, or {self.leave_out(name)}."
            ) from None

    def at(self, row: int, column: str) -> str:
        return f"{self.name}, {self.unit} {quoted(plain(self.places[row]))}, column {quoted(column)}"

    def leave_out(self, column: str) -> str:
        return f"leave it out with --ignore {quoted(column)}" if self.reading else "drop the column"

    def make_categorical(self, column: str) -> str:
        return f"pass --categorical {quoted(column)}" if self.reading else "give it pandas' category dtype"


def named(source: str, names: Sequence[str], columns: Iterable[Column]) -> dict[str, Column]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{source} has more than one column named {listing(repeated)}. Rename or remove one.")
    return dict(zip(names, columns, strict=True))


def frame_columns(source: str, frame: pd.DataFrame) -> dict[str, Column]:
    columns = (
        series.to_numpy() if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM" else series.array
        for _, series in frame.items()
    )
    return named(source, [text(name) or str(name) for name in frame.columns], columns)


def by_position(targets: Table, names: Sequence[str], label: str) -> Table:
    """A table without a header under the training file's names, all of them or all but the label's."""
    for these in (names, [name for name in names if name != label]):
        if len(these) == len(targets.columns):
            return replace(targets, columns=dict(zip(these, targets.columns.values(), strict=True)))
    raise InputError(
        f"{targets.name} has {len(targets.columns):,} columns, and the training file {len(names):,}. Without a "
        "header they are matched by position: give it the same columns, with or without the label."
    )


def align(targets: Table, names: Collection[str], others: Collection[str] = ()) -> tuple[Table, list[str]]:
    """The targets with exactly these columns, in this order, and the names of the columns left over.

    ``others`` holds, in lower case, names that have another use and so are neither matched nor left over.
    """
    taken = set(names)
    spare = {k: v for k, v in targets.columns.items() if k not in taken and k.casefold() not in others}
    rest = replace(targets, columns=spare)
    found = {name: name if name in targets.columns else rest.find(name) for name in names}
    used = set(found.values())
    extra = [name for name in spare if name not in used]
    absent = [name for name, other in found.items() if other is None]
    if absent:
        instead = f" (it has {listing(extra)})" if extra else ""
        raise InputError(
            f"{targets.name} lacks the training columns {listing(absent)}{instead}. "
            f"Add or rename them, or leave them out{' with --ignore' if targets.reading else ' of X'}."
        )
    columns = {name: targets.columns[other] for name, other in found.items() if other is not None}
    return replace(targets, columns=columns), extra
