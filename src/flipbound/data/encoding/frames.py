"""Tables to data frames, for a pipeline that does its own encoding."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from flipbound.data.cells import text
from flipbound.data.encoding.floats import EXACT_INTEGERS
from flipbound.data.encoding.reader import ColumnReader, settle_marks, shared_currency
from flipbound.data.encoding.sparse import lined_up
from flipbound.data.encoding.times import days_of, typed_kind
from flipbound.data.encoding.timetext import DAY
from flipbound.data.table import FEATURES, Table

NUMBERS = ("integer", "floating", "decimal", "boolean")


def as_frames(train: Table, targets: Table) -> list[pd.DataFrame]:
    """Convert tables to frames. Stored dtypes are kept; otherwise numbers are parsed, text stays, and gaps are NaN."""
    if FEATURES in train.columns:
        *matrices, indices = lined_up(train, targets)
        names = [f"x{j}" for j in indices]
        return [pd.DataFrame.sparse.from_spmatrix(X, columns=names).fillna(0) for X in matrices]
    if not train.reading.get("typed"):
        return _written_frames(train, targets, train.declared)
    first = _stored_frame(train)
    if targets.reading.get("typed"):
        return [first, _stored_frame(targets)]
    second = _written_frames(train, targets, [name for name in first if infer_dtype(first[name]) not in NUMBERS])[1]
    return [first, pd.DataFrame({name: _stored_like(first[name], second[name], targets) for name in first})]


def _stored_frame(table: Table) -> pd.DataFrame:
    frame = pd.DataFrame({name: pd.Series(cells, dtype=cells.dtype) for name, cells in table.columns.items()})
    # Integers with gaps were read as objects to keep their digits, where pandas gives floats.
    gappy = [name for name in frame if frame[name].dtype == object and infer_dtype(frame[name]) == "integer"]
    return frame.astype(dict.fromkeys(gappy, float))


def _stored_like(stored: pd.Series, written: pd.Series, table: Table) -> Any:
    """Give a column from a text file or a sheet the dtype of the training column, where that loses nothing."""
    dtype = stored.dtype
    if kind := typed_kind(stored.array):
        return _as_typed(days_of(table, stored.name, kind), dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        new = written.dropna()[lambda cells: ~cells.isin(dtype.categories)].unique()
        return pd.Categorical(written, [*dtype.categories, *new], dtype.ordered)
    if infer_dtype(stored) == "date":
        return _as_typed(days_of(table, stored.name, "date"), np.dtype("M8[us]")).date
    with suppress(ValueError, TypeError):  # gaps or fractions that the dtype cannot hold
        cast = written.astype(dtype)
        if dtype.kind not in "biu" or cast.astype(float).equals(written.astype(float)):
            return cast
    return written


def _as_typed(days: np.ndarray, dtype: Any) -> pd.Index:
    """Convert days to a pandas dtype for dates or durations, to the microsecond."""
    lengths = np.rint(days * (DAY // 1000)).astype("m8[us]")
    if dtype.kind == "m":
        return pd.TimedeltaIndex(lengths).astype(dtype)
    return pd.DatetimeIndex(lengths.view("M8[us]"), tz="UTC").tz_convert(getattr(dtype, "tz", None)).astype(dtype)


def _written_frames(train: Table, targets: Table, textual: Collection[str]) -> list[pd.DataFrame]:
    readers = ColumnReader(train, training=True), ColumnReader(targets)
    numeric = dict.fromkeys(n for n in train.columns if n not in textual and readers[0].kind(n) == "numeric")
    settle_marks(readers, numeric)
    for name in numeric:
        shared_currency(readers, name)

    def column(reader: ColumnReader, name: str) -> Any:
        if name not in numeric:
            return [cell if cell == "?" else text(cell) or np.nan for cell in reader.cells(name).rows()]
        if reader.is_typed(name) and isinstance(reader.table.columns[name], np.ndarray):
            return reader.table.columns[name]
        values = reader.numbers(name)
        # Whole numbers may be categories to the pipeline, or be turned into text by it.
        return values.astype(np.int64) if (np.abs(values) < EXACT_INTEGERS).all() and not (values % 1).any() else values

    return [pd.DataFrame({name: column(reader, name) for name in train.columns}) for reader in readers]
