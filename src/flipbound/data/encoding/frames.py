"""Tables to data frames, for a pipeline that does its own encoding."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from flipbound.data.cells import text
from flipbound.data.encoding.floats import EXACT_INTEGERS
from flipbound.data.encoding.numerals import Numerals
from flipbound.data.encoding.quantities import decimal_marks, is_typed, numbers_in
from flipbound.data.encoding.times import as_typed, days_of, typed_kind, written_kind
from flipbound.data.formats.svmlight import is_svmlight, lined_up
from flipbound.data.table import Table

NUMBERS = ("integer", "floating", "decimal", "boolean")


def as_frames(
    train: Table, targets: Table, textual: Collection[str], decimal: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two tables with the same columns as frames, for a pipeline that does its own encoding.

    Parquet keeps its dtypes. From other files numbers come as numbers, text as it stands, and gaps as NaN.
    """
    if is_svmlight(train):
        *matrices, indices = lined_up(train, targets)
        names = [f"x{j}" for j in indices]
        first, second = (pd.DataFrame.sparse.from_spmatrix(X, columns=names).fillna(0) for X in matrices)
        return first, second
    if not _is_parquet(train):
        return _written_frames(train, targets, textual, decimal)
    first = _stored_frame(train)
    if _is_parquet(targets):
        return first, _stored_frame(targets)
    words = [name for name in first if infer_dtype(first[name]) not in NUMBERS]
    second = _written_frames(train, targets, words, decimal)[1]
    return first, pd.DataFrame({name: _stored_like(first[name], second[name], targets) for name in first})


def _is_parquet(table: Table) -> bool:
    return table.reading.get("format") == "parquet"


def _stored_frame(table: Table) -> pd.DataFrame:
    frame = pd.DataFrame({name: pd.Series(cells, dtype=cells.dtype) for name, cells in table.columns.items()})
    # Integers with gaps were read as objects to keep their digits, where pandas gives floats.
    gappy = [name for name in frame if frame[name].dtype == object and infer_dtype(frame[name]) == "integer"]
    return frame.astype(dict.fromkeys(gappy, float))


def _stored_like(stored: pd.Series, written: pd.Series, table: Table) -> Any:
    """A column from a text file or a sheet, in the dtype of the training column where that loses nothing."""
    dtype = stored.dtype
    if kind := typed_kind(stored.array):
        return as_typed(days_of(table, stored.name, kind), dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        new = written.dropna()[lambda cells: ~cells.isin(dtype.categories)].unique()
        return pd.Categorical(written, [*dtype.categories, *new], dtype.ordered)
    if infer_dtype(stored) == "date":
        return as_typed(days_of(table, stored.name, "date"), np.dtype("M8[us]")).date
    with suppress(ValueError, TypeError):  # gaps or fractions that the dtype cannot hold
        cast = written.astype(dtype)
        if dtype.kind not in "biu" or cast.astype(float).equals(written.astype(float)):
            return cast
    return written


def _written_frames(
    train: Table, targets: Table, textual: Collection[str], decimal: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    tables = train, targets
    numerals = [
        {name: Numerals.of(table.cells(name)) for name, column in table.columns.items() if not is_typed(column)}
        for table in tables
    ]
    words = set(textual)
    for name, numeral in numerals[0].items():
        declared = isinstance(train.columns[name].dtype, pd.CategoricalDtype)
        if declared or written_kind(numeral.cells) or not numeral.is_numeric():
            words.add(name)
    written = [{name: column for name, column in side.items() if name not in words} for side in numerals]
    marks = (decimal, decimal) if decimal else decimal_marks(train, written[0], targets, written[1])

    def column(side: int, name: str) -> Any:
        cells = tables[side].columns[name]
        if name in words:
            return [cell if cell == "?" else text(cell) or np.nan for cell in tables[side].cells(name).rows()]
        if name not in written[side] and isinstance(cells, np.ndarray):
            return cells
        values = numbers_in(tables[side], name, written[side], marks[side], training=side == 0)
        # Whole numbers may be categories to the pipeline, or be turned into text by it.
        return values.astype(np.int64) if (np.abs(values) < EXACT_INTEGERS).all() and not (values % 1).any() else values

    first, second = (pd.DataFrame({name: column(side, name) for name in train.columns}) for side in (0, 1))
    return first, second
