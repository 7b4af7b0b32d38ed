"""What each column of a table holds, and its numbers, whether they are typed or written as text."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import pandas as pd

from flipbound.data.encoding.floats import checked
from flipbound.data.encoding.numerals import Numerals, default_mark, evident_mark
from flipbound.data.encoding.times import typed_kind, written_kind
from flipbound.data.table import Table


class ColumnReader:
    """A reader that parses a column's text once, for the column's kind, the decimal mark and the values."""

    def __init__(self, table: Table, training: bool = False) -> None:
        self.table, self.training, self.mark = table, training, "."
        self.cells = cells = cache(table.cells)
        self.numerals = cache(lambda name: Numerals.of(cells(name)))

    def is_typed(self, name: str) -> bool:
        return self.table.columns[name].dtype.kind in "biuf"

    def kind(self, name: str) -> str:
        """Classify a column as "numeric", "date", "duration" or "categorical"."""
        column = self.table.columns[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            return "categorical"
        if self.is_typed(name):
            return "numeric"
        times = typed_kind(column) or written_kind(self.cells(name))
        return times or ("numeric" if self.numerals(name).is_numeric() else "categorical")

    def numbers(self, name: str) -> np.ndarray:
        """Read a column that must be numeric, with NaN for a gap."""
        if not self.is_typed(name):
            return self.numerals(name).values(self.mark, self.training)
        column = self.table.columns[name]
        if isinstance(column, np.ndarray) or isinstance(column.dtype, pd.SparseDtype):
            return checked(np.array(column), lambda row: self.table.at(row, name))
        # A nullable column would pass through float64, and lose digits unseen, if its gaps were left in.
        dtype = column.dtype.numpy_dtype
        values = column.to_numpy(dtype, na_value=dtype.type(0).item())
        return np.where(column.isna(), np.nan, checked(values, lambda row: self.table.at(row, name)))


def shared_currency(readers: Sequence[ColumnReader], name: str, known: str | None = None) -> str | None:
    """Return the one currency that a numeric column names in these tables, if it names any."""
    for reader in readers:
        known = known if reader.is_typed(name) else reader.numerals(name).currency(known)
    return known


def settle_marks(readers: Sequence[ColumnReader], numeric: Collection[str]) -> None:
    """Give each reader the decimal mark that the user names, or else the one that these columns show."""
    written = [[reader.numerals(name) for name in numeric if not reader.is_typed(name)] for reader in readers]
    evident = list(map(evident_mark, written))
    saved_alike = len({reader.table.reading.get("separator") for reader in readers}) == 1
    shared = next(filter(None, evident), None) if saved_alike else None
    for reader, columns, own in zip(readers, written, evident, strict=True):
        reader.mark = reader.table.reading.get("decimal") or own or shared or default_mark(reader.table, columns)
