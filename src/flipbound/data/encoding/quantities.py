"""A table's numeric columns as floats, whether they are typed or written as text."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from flipbound.data.cells import Column
from flipbound.data.encoding.floats import checked
from flipbound.data.encoding.numerals import Numerals, default_mark, evident_mark
from flipbound.data.table import Table
from flipbound.errors import InputError


def numbers_of(table: Table, names: Collection[str], decimal: str | None) -> dict[str, np.ndarray]:
    """Columns that must be numeric, with NaN for a gap."""
    written = {name: Numerals.of(table.cells(name)) for name in names if not is_typed(table.columns[name])}
    mark = decimal or evident_mark(written) or default_mark(table, written)
    return {name: numbers_in(table, name, written, mark) for name in names}


def is_typed(column: Column) -> bool:
    return column.dtype.kind in "biuf"


def decimal_marks(
    train: Table, ours: dict[str, Numerals], targets: Table, theirs: dict[str, Numerals]
) -> tuple[str, str]:
    first, second = evident_mark(ours), evident_mark(theirs)
    if train.reading.get("separator") == targets.reading.get("separator"):  # saved alike, so each tells of both
        first, second = first or second, second or first
    return first or default_mark(train, ours), second or default_mark(targets, theirs)


def numbers_in(table: Table, name: str, written: dict[str, Numerals], mark: str, training: bool = False) -> np.ndarray:
    if name in written:
        return written[name].values(mark, table, name, training)
    column = table.columns[name]
    if isinstance(column, np.ndarray) or isinstance(column.dtype, pd.SparseDtype):
        return checked(np.array(column), lambda row: table.at(row, name))
    # A nullable column would pass through float64, and lose digits unseen, if its gaps were left in.
    dtype = column.dtype.numpy_dtype
    values = column.to_numpy(dtype, na_value=dtype.type(0).item())
    return np.where(column.isna(), np.nan, checked(values, lambda row: table.at(row, name)))


def refuse_bare_percentages(name: str, sides: list[tuple[Table, np.ndarray, dict[str, Numerals]]]) -> None:
    """Beside 12%, a bare 0.15 is 15%, but a bare 15 has probably lost its sign."""
    signed = [
        np.array(["%" in str(value) for value in written[name].cells.values], bool)[written[name].cells.codes]
        if name in written and any(isinstance(value, str) and "%" in value for value in written[name].cells.values)
        else np.zeros(len(values), bool)
        for _, values, written in sides
    ]
    percentages = np.concatenate([values[rows] for (_, values, _), rows in zip(sides, signed, strict=True)])
    for table, values, _ in sides if len(percentages) else ():
        for row in np.flatnonzero(np.abs(values) > max(1, 10 * np.abs(percentages).max()))[:1].tolist():
            raise InputError(
                f"{table.at(row, name)}: {values[row]:g} has no percent sign, but other cells of this column "
                "have one. Write the sign in every cell or in none, in the training rows and the targets."
            )
