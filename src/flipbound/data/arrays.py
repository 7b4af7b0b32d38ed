"""Frames, arrays, lists and sparse matrices to a Dataset."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.dataset import Dataset
from flipbound.data.encoding.features import DENSE_BYTES, SMALLER, Features, encode
from flipbound.data.encoding.matrices import encode_sparse
from flipbound.data.rows import as_rows, by_name, desired_of, distinct_ids, ids_of, labels_of, targets_like
from flipbound.data.table import Table, align, frame_columns
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.utils.memory import require_memory


def from_memory(X: Any, y: Any, targets: Any = None, desired: Any = None) -> Dataset:
    """Encode training rows with two classes and, if given, targets with the classes desired for them.

    Two frames are matched by column name, anything else by position. A frame's index gives the ids.
    """
    X = as_rows(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has shape {X.shape}. It needs rows and columns; for one feature use reshape(-1, 1).")
    if isinstance(X, np.ndarray):  # before anything is spent on each row or column
        require_memory(DENSE_BYTES * X.size, f"An array of {X.shape[0]:,} x {X.shape[1]:,}", SMALLER)
    labels = labels_of(y, "y", X, "X")
    classes = _two_classes(labels)
    targets = targets_like(targets, X)
    wanted = desired_of(desired, targets, classes)
    target_ids = distinct_ids(targets)
    features = _features(X, targets)
    return Dataset(
        X=features.X,
        y=_signs(labels, classes),
        classes=classes,
        row_ids=ids_of(X),
        targets=features.targets,
        desired=_signs(wanted, classes),
        target_ids=target_ids,
        feature_names=features.names,
        notes=features.notes,
        encoding=features.encoding,
        source=None,
        positions=np.arange(X.shape[0]),
    )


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


def _signs(labels: list[Any], classes: tuple[Any, Any]) -> np.ndarray:
    return np.array([1 if label == classes[1] else -1 for label in labels], np.int8)


def _features(X: Any, targets: Any) -> Features:
    if sparse.issparse(X):
        return encode_sparse(X, targets if sparse.issparse(targets) else np.asarray(targets))
    if sparse.issparse(targets):
        require_memory(DENSE_BYTES * np.prod(targets.shape, dtype=float), "A dense copy of targets", SMALLER)
        targets = targets.toarray()
    train, wanted = _table(X, "X"), _table(targets, "targets")
    if not by_name(X, targets):
        return encode(train, replace(wanted, columns=dict(zip(train.columns, wanted.columns.values(), strict=True))))
    wanted, extra = align(wanted, train.columns)
    if extra:
        raise InputError(f"targets has columns that X lacks: {listing(extra)}. Pass targets[X.columns].")
    return encode(train, wanted)


def as_table(rows: Any, columns: list[str]) -> Table:
    """A frame under its own column names, or anything else under these."""
    rows = as_rows(rows, "X")
    if isinstance(rows, pd.DataFrame):
        return _table(rows, "X")
    if rows.ndim != 2 or rows.shape[1] != len(columns):
        raise InputError(
            f"X has shape {rows.shape}, but the model has {counted(len(columns), 'column')}. Give it those."
        )
    if sparse.issparse(rows):
        return _table(pd.DataFrame.sparse.from_spmatrix(rows, columns=columns).fillna(0), "X")
    return Table("X", dict(zip(columns, rows.T, strict=True)), np.arange(len(rows)))


def _table(rows: Any, name: str) -> Table:
    if isinstance(rows, pd.DataFrame):
        return Table(name, frame_columns(name, rows), rows.index.to_numpy())
    return Table(name, {f"x{j}": column for j, column in enumerate(rows.T)}, np.arange(len(rows)))
