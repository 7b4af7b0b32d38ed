"""Frames, arrays, lists and sparse matrices to a Dataset."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.cells import plain, text
from flipbound.data.dataset import Dataset
from flipbound.data.errors import InputError, counted, listing, quoted
from flipbound.data.features import DENSE_BYTES, SMALLER, Features, encode
from flipbound.data.floats import EXACT_INTEGERS
from flipbound.data.matrices import encode_sparse
from flipbound.data.memory import require_memory
from flipbound.data.table import Table, align, frame_columns


def from_memory(X: Any, y: Any, targets: Any = None, desired: Any = None) -> Dataset:
    """Encode training rows with two classes and, if given, targets with the classes desired for them.

    Two frames are matched by column name, anything else by position. A frame's index gives the ids.
    """
    X = _rows(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has shape {X.shape}. It needs rows and columns; for one feature use reshape(-1, 1).")
    if isinstance(X, np.ndarray):  # before anything is spent on each row or column
        require_memory(DENSE_BYTES * X.size, f"An array of {X.shape[0]:,} x {X.shape[1]:,}", SMALLER)
    labels = _labels(y, "y", X, "X")
    classes = _two_classes(labels)
    targets = _targets(targets, X)
    wanted = _desired(desired, targets, classes)
    target_ids = _ids(targets)
    repeated = [name for name, count in Counter(map(str, target_ids)).items() if count > 1]
    if repeated or len(set(target_ids)) < len(target_ids):
        raise InputError(
            f"The index of targets repeats {listing(repeated) or 'an id'}, and results are looked up by it. "
            "Give each target its own id, for example with targets.reset_index(drop=True)."
        )
    features = _features(X, targets)
    return Dataset(
        X=features.X,
        y=_signs(labels, classes),
        classes=classes,
        row_ids=_ids(X),
        targets=features.targets,
        desired=_signs(wanted, classes),
        target_ids=target_ids,
        feature_names=features.names,
        notes=features.notes,
        encoding=features.encoding,
        source=None,
        positions=np.arange(X.shape[0]),
    )


def _rows(given: Any, name: str) -> Any:
    """A frame, a series, a sparse matrix or an array."""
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


def _targets(given: Any, X: Any) -> Any:
    d = X.shape[1]
    targets = np.empty((0, d)) if given is None else _rows(given, "targets")
    if isinstance(targets, pd.Series):
        by_name = isinstance(X, pd.DataFrame) and not isinstance(targets.index, pd.RangeIndex)
        if by_name or len(targets) == d:
            row = pd.DataFrame([targets.to_numpy()], [0 if targets.name is None else targets.name], targets.index)
            targets = row.set_axis(X.columns, axis=1) if isinstance(X, pd.DataFrame) and not by_name else row
        else:
            targets = targets.to_frame() if d == 1 else targets.to_numpy()
    elif targets.ndim == 1 and not (d == 1 or targets.shape == (0,)):
        targets = targets.reshape(1, -1)
    elif targets.ndim == 1:
        targets = targets.reshape(-1, d)
    if not _by_name(X, targets) and (targets.ndim != 2 or targets.shape[1] != d):
        raise InputError(f"targets has shape {targets.shape}, but X has {counted(d, 'column')}. Give it the same.")
    return targets


def _by_name(X: Any, targets: Any) -> bool:
    return isinstance(X, pd.DataFrame) and isinstance(targets, pd.DataFrame)


def _ids(rows: Any) -> tuple[Any, ...]:
    return tuple(map(plain, rows.index)) if isinstance(rows, pd.DataFrame) else tuple(range(rows.shape[0]))


def _labels(given: Any, name: str, rows: Any, rows_name: str) -> list[Any]:
    """One plain label for each row."""
    given = _rows(given, name)
    if isinstance(given, pd.Series | pd.DataFrame) and isinstance(rows, pd.DataFrame):
        same_ids = len(given) == len(rows) and set(given.index) == set(rows.index)
        if same_ids and list(given.index) != list(rows.index):
            raise InputError(
                f"{name} has the index of {rows_name} in another order. Pass {name}.loc[{rows_name}.index] "
                f"to pair them by index, or {name}.to_numpy() to pair them by position."
            )
    n = rows.shape[0]
    if given.shape not in ((n,), (n, 1)) or sparse.issparse(given):
        raise InputError(
            f"{name} has shape {given.shape}, but {rows_name} has {counted(n, 'row')}. Give one label for each row."
        )
    values = np.asarray(given, dtype=object).ravel().tolist()
    for i, value in enumerate(values):
        if text(value) == "" or value in (np.inf, -np.inf):
            raise InputError(
                f"{name}, row {quoted(_ids(rows)[i])}: the label is missing ({value!r}). Fill it in or drop the row."
            )
    return list(map(plain, values))


def _two_classes(labels: list[Any]) -> tuple[Any, Any]:
    found = list(dict.fromkeys(labels))
    if len(found) == 1:
        raise InputError(f"y has only one class, {quoted(found[0])}. Add training rows of a second class.")
    if len(found) > 2:
        raise InputError(
            f"y has {len(found):,} classes ({listing(found)}), and two are needed. Keep the rows of two "
            f"classes, or set one against the rest with y == {quoted(found[0])}."
        )
    first, second = sorted(found, key=None if len({isinstance(label, str) for label in found}) == 1 else str)
    return first, second


def _desired(given: Any, targets: Any, classes: tuple[Any, Any]) -> list[Any]:
    n = targets.shape[0]
    if n == 0:
        return []
    if given is None:
        raise InputError(f"desired is missing. Give one of {listing(classes)}, or one label for each target.")
    wanted = _labels([plain(np.asarray(given).item())] * n if _is_one(given) else given, "desired", targets, "targets")
    for label in wanted:
        if label not in classes:
            raise InputError(
                f"desired holds {quoted(label)}, which is not a class of y. Use one of {listing(classes)}."
            )
    return wanted


def _is_one(given: Any) -> bool:
    return isinstance(given, str | bytes) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0


def _signs(labels: list[Any], classes: tuple[Any, Any]) -> np.ndarray:
    return np.array([1 if label == classes[1] else -1 for label in labels], np.int8)


def _features(X: Any, targets: Any) -> Features:
    if sparse.issparse(X):
        return encode_sparse(X, targets if sparse.issparse(targets) else np.asarray(targets))
    if sparse.issparse(targets):
        require_memory(DENSE_BYTES * np.prod(targets.shape, dtype=float), "A dense copy of targets", SMALLER)
        targets = targets.toarray()
    train, wanted = _table(X, "X"), _table(targets, "targets")
    if not _by_name(X, targets):
        return encode(train, replace(wanted, columns=dict(zip(train.columns, wanted.columns.values(), strict=True))))
    wanted, extra = align(wanted, train.columns)
    if extra:
        raise InputError(f"targets has columns that X lacks: {listing(extra)}. Pass targets[X.columns].")
    return encode(train, wanted)


def _table(rows: Any, name: str) -> Table:
    if isinstance(rows, pd.DataFrame):
        return Table(name, frame_columns(name, rows), rows.index.to_numpy())
    return Table(name, {f"x{j}": column for j, column in enumerate(rows.T)}, np.arange(len(rows)))
