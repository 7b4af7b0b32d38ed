"""Named columns from any source, and the words that point a user to one of their cells."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from flipbound.data.cells import Column, plain, text
from flipbound.data.dataset import Encoding
from flipbound.errors import InputError, listing, quoted

LABEL = "y"  # the labels' column in the formats that give it no name
FEATURES = "(features)"  # the one entry that holds all the features of sparse input, as a matrix
ROW_NAMES = "(unnamed)"  # a first column without a name, in which pandas and R write their index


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
    declared: Encoding = field(default_factory=dict)  # the kinds that the user has given some columns

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: np.ndarray, names: Iterable[str] | None = None) -> "Table":
        columns = {name: self.columns[name][rows] for name in names or self.columns}
        return replace(self, columns=columns, places=self.places[rows])

    def renamed(self, names: Iterable[str]) -> "Table":
        return replace(self, columns=dict(zip(names, self.columns.values(), strict=True)))

    def find(self, name: str) -> str | None:
        """Return the column of this name, or else the only one that differs from it in letter case alone."""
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

    def cells(self, name: str) -> "Cells":
        column = self.columns[name]
        if column.dtype.kind == "c":
            raise InputError(f"{self.name}, column {quoted(name)} is complex. Give its two parts a column each.")
        if column.dtype.kind in "mM":  # NumPy would turn nanoseconds into plain integers
            column = pd.Index(column).array
        try:
            values, codes = _factorized(np.asarray(column, dtype=object).tolist())
        except TypeError:
            cure = f"Give each value a column of its own, or {self.leave_out(name)}."
            raise self.error(name, f"its cells hold lists or records. {cure}") from None
        if str(column.dtype).lower() in ("float16", "float32"):  # so that float32's 0.1 is spelled 0.1
            narrow = np.dtype(str(column.dtype).lower()).type
            values = [narrow(value) if isinstance(value, float) else value for value in values]
        return Cells(self, name, values, codes)

    def texts(self, name: str) -> "Cells":
        return self.cells(name).as_text()

    def error(self, column: str, fault: str) -> InputError:
        return InputError(f"{self.name}, column {quoted(column)}: {fault}")

    def at(self, row: int, column: str) -> str:
        return f"{self.name}, {self.unit} {quoted(plain(self.places[row]))}, column {quoted(column)}"

    def leave_out(self, column: str) -> str:
        return f"leave it out with --ignore {quoted(column)}" if self.reading else "drop the column"

    def make_categorical(self, column: str) -> str:
        return f"pass --categorical {quoted(column)}" if self.reading else "give it pandas' category dtype"


@dataclass(frozen=True, eq=False)
class Cells:
    """A column as its distinct values, so that each is examined once. Row i holds ``values[codes[i]]``."""

    table: Table
    name: str
    values: list[Any]  # in the order of their first rows
    codes: np.ndarray

    def as_text(self) -> "Cells":
        """Return the same cells as distinct texts; a missing cell is the empty text."""
        values, codes = _factorized(list(map(text, self.values)))
        return replace(self, values=values, codes=codes[self.codes])

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    def rows(self) -> list[Any]:
        return [self.values[code] for code in self.codes.tolist()]

    def at(self, code: int) -> str:
        return self.table.at(self.first_row(code), self.name)

    def refusal(self, code: int, fault: str) -> InputError:
        return InputError(f"{self.at(code)}: {quoted(text(self.values[code]))} {fault}")


def _factorized(items: list[Any]) -> tuple[list[Any], np.ndarray]:
    index = {value: code for code, value in enumerate(dict.fromkeys(items))}
    return list(index), np.fromiter(map(index.__getitem__, items), np.intp, len(items))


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
    """Give a table without a header the training file's names, all of them or all but the label's."""
    for these in (names, [name for name in names if name != label]):
        if len(these) == len(targets.columns):
            return targets.renamed(these)
    raise InputError(
        f"{targets.name} has {len(targets.columns):,} columns, and the training file {len(names):,}. Without a "
        "header they are matched by position: give it the same columns, with or without the label."
    )


def align(
    targets: Table, names: Collection[str], others: Collection[str] = (), fitted: bool = False
) -> tuple[Table, list[str]]:
    """Return the targets with exactly these columns, in this order, and the names of the columns left over.

    ``others`` holds, in lower case, names that have another use and so are neither matched nor left over.
    The columns of a model that is ``fitted`` can no longer be left out.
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
        leave_out = "" if fitted else f", or leave them out{' with --ignore' if targets.reading else ' of X'}"
        raise InputError(
            f"{targets.name} lacks the training columns {listing(absent)}{instead}. Add or rename them{leave_out}."
        )
    columns = {name: targets.columns[other] for name, other in found.items() if other is not None}
    return replace(targets, columns=columns), extra
