"""Rows, labels and ids as they are given in memory, checked for shape and pairing."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.cells import plain, text
from flipbound.data.encoding.floats import EXACT_INTEGERS
from flipbound.errors import InputError, counted, listing, quoted


def as_rows(given: Any, name: str) -> Any:
    """Return the rows as a frame, a series, a sparse matrix or an array."""
    if hasattr(given, "to_pandas"):  # Polars and Arrow
        given = given.to_pandas()
    if isinstance(given, pd.DataFrame | pd.Series) or sparse.issparse(given):
        return given
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        return np.ma.filled(given if given.dtype.kind == "f" else given.astype(object), np.nan)
    try:
        array = np.asarray(given)
    except ValueError:
        lengths = [np.size(row) for row in given]
        row = next((i for i, length in enumerate(lengths) if length != lengths[0]), 0)
        raise InputError(
            f"{name}, row {row} has {counted(lengths[row], 'value')} and row 0 has {lengths[0]}. "
            "Give every row one value for each column, with None for a missing one."
        ) from None
    if array.dtype.names:
        return pd.DataFrame(array)
    # NumPy turns a list's numbers into text beside a string, and rounds its integers beside a float.
    if isinstance(given, list | tuple) and (
        array.dtype.kind in "US" or (array.dtype == float and (np.abs(array) >= EXACT_INTEGERS).any())
    ):
        return np.array(given, dtype=object)
    return array


def targets_like(given: Any, X: Any) -> Any:
    d = X.shape[1]
    targets = np.empty((0, d)) if given is None else as_rows(given, "targets")
    if isinstance(targets, pd.Series):
        named = isinstance(X, pd.DataFrame) and not isinstance(targets.index, pd.RangeIndex)
        if named or len(targets) == d:
            row = pd.DataFrame(
                [targets.to_numpy()],
                [0 if targets.name is None else targets.name],
                targets.index,
                targets.to_numpy().dtype,
            )
            targets = row.set_axis(X.columns, axis=1) if isinstance(X, pd.DataFrame) and not named else row
        else:
            targets = targets.to_frame() if d == 1 else targets.to_numpy()
    elif targets.ndim == 1 and not (d == 1 or targets.shape == (0,)):
        targets = targets.reshape(1, -1)
    elif targets.ndim == 1:
        targets = targets.reshape(-1, d)
    if not by_name(X, targets) and (targets.ndim != 2 or targets.shape[1] != d):
        raise InputError(f"targets has shape {targets.shape}, but X has {counted(d, 'column')}. Give it the same.")
    return targets


def by_name(X: Any, targets: Any) -> bool:
    return isinstance(X, pd.DataFrame) and isinstance(targets, pd.DataFrame)


def ids_of(rows: Any) -> tuple[Any, ...]:
    return tuple(map(plain, rows.index)) if _has_index(rows) else tuple(range(rows.shape[0]))


def one_each(given: Any, name: str, rows: Any, rows_name: str, noun: str) -> list[Any]:
    given = as_rows(given, name)
    if _has_index(given) and _has_index(rows):
        same_ids = len(given) == len(rows) and set(given.index) == set(rows.index)
        if same_ids and list(given.index) != list(rows.index):
            raise InputError(
                f"{name} has the index of {rows_name} in another order. Pass {name}.loc[{rows_name}.index] "
                f"to pair them by index, or {name}.to_numpy() to pair them by position."
            )
    n = rows.shape[0]
    if given.shape not in ((n,), (n, 1)) or sparse.issparse(given):
        raise InputError(
            f"{name} has shape {given.shape}, but {rows_name} has {counted(n, 'row')}. Give one {noun} for each row."
        )
    return np.asarray(given, dtype=object).ravel().tolist()


def labels_of(given: Any, name: str, rows: Any, rows_name: str) -> list[Any]:
    """Return one plain label for each row."""
    values = one_each(given, name, rows, rows_name, "label")
    for i, value in enumerate(values):
        if text(value) == "" or value in (np.inf, -np.inf):
            raise InputError(
                f"{name}, row {quoted(ids_of(rows)[i])}: the label is missing ({value!r}). Fill it in or drop the row."
            )
    return list(map(plain, values))


def desired_of(given: Any, targets: Any, classes: tuple[Any, ...]) -> list[Any]:
    n = targets.shape[0]
    if n == 0:
        return []
    if given is None:
        raise InputError(f"desired is missing. Give one of {listing(classes)}, or one label for each target.")
    wanted = labels_of(
        [plain(np.asarray(given).item())] * n if _is_one(given) else given, "desired", targets, "targets"
    )
    for label in wanted:
        if label not in classes:
            raise InputError(
                f"desired holds {quoted(label)}, which is not a class of y. Use one of {listing(classes)}."
            )
    return wanted


def _is_one(given: Any) -> bool:
    return isinstance(given, str | bytes) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0


def distinct_ids(targets: Any) -> tuple[Any, ...]:
    target_ids = ids_of(targets)
    repeated = [name for name, count in Counter(map(str, target_ids)).items() if count > 1]
    if repeated or len(set(target_ids)) < len(target_ids):
        raise InputError(
            f"The index of targets repeats {listing(repeated) or 'an id'}, and results are looked up by it. "
            "Give each target its own id, for example with targets.reset_index(drop=True)."
        )
    return target_ids


def _has_index(rows: Any) -> bool:
    return isinstance(rows, pd.Series | pd.DataFrame)
