"""Rows in whatever container the user's model takes: counted, picked from, and never converted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from flipbound.data.rows import by_name, targets_like
from flipbound.errors import InputError, listing


def count(rows: Any, name: str) -> int:
    try:
        n = rows.shape[0] if hasattr(rows, "shape") else 0 if isinstance(rows, str | Mapping) else len(rows)
    except (TypeError, IndexError):
        n = 0
    if n == 0:
        raise InputError(f"{name} is {type(rows).__name__} with no rows. Give a frame, an array or a list of rows.")
    return n


def indexed(rows: Any, name: str) -> Any:
    """What pairs labels with these rows and gives their ids: the rows if they have an index, or their number."""
    n = count(rows, name)
    return rows if isinstance(rows, pd.DataFrame | pd.Series) else np.empty((n, 0))


def has_rows(value: Any, n: int) -> bool:
    """Whether a parameter of ``fit`` has an entry for each of n rows, as scikit-learn's cross-validation decides it."""
    return len(value) == n if isinstance(value, list | tuple) else getattr(value, "shape", ())[:1] == (n,)


def take(rows: Any, positions: Sequence[int] | np.ndarray) -> Any:
    if isinstance(rows, np.ndarray) or sparse.issparse(rows):
        return (rows.tocsr() if sparse.issparse(rows) else rows)[np.asarray(positions, int)]
    return _safe_indexing(rows, np.asarray(positions, int))


def first_row(X: Any) -> Any:
    count(X, "X")
    return take(X, [0])


def targets_for(X: Any, given: Any) -> Any:
    """The targets in a container like X's. One target may stand alone, as a vector, a Series, a dict or a text."""
    if given is None:
        raise InputError("targets is None. Give the rows whose decisions are to be audited.")
    if hasattr(X, "columns") and _holds_records(given):
        records = given if not isinstance(given, Mapping) or _depth(next(iter(given.values()), 0)) else [given]
        given = type(X)(records)
    if isinstance(X, pd.DataFrame):
        return _frame_like(X, targets_like(given, X))
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2):
        targets = targets_like(given, X)
        return targets.tocsr() if sparse.issparse(targets) else targets
    if _depth(given) == _depth(X) - 1:
        return given[None] if isinstance(given, np.ndarray) and _is_one_array(X) else [given]
    return given


def _holds_records(given: Any) -> bool:
    return isinstance(given, Mapping) or (isinstance(given, list) and bool(given) and isinstance(given[0], Mapping))


def _is_one_array(rows: Any) -> bool:
    return isinstance(rows, np.ndarray) and rows.dtype != object


def _depth(value: Any) -> int:
    """How many times it can be indexed before a number, a text or a record comes out."""
    if isinstance(value, pd.Series) or (isinstance(value, np.ndarray) and value.dtype == object):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return 1 + (_depth(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))


def _frame_like(X: pd.DataFrame, targets: Any) -> pd.DataFrame:
    if not by_name(X, targets):
        targets = targets.toarray() if sparse.issparse(targets) else targets
        targets = pd.DataFrame(targets, columns=X.columns, dtype=targets.dtype)
    if absent := [name for name in X.columns if name not in targets.columns]:
        raise InputError(f"targets lacks the training columns {listing(absent)}. Add or rename them.")
    targets = targets[X.columns].copy()
    for j, dtype in enumerate(X.dtypes):
        targets.isetitem(j, _typed_like(targets.iloc[:, j], dtype))
    return targets


def _typed_like(column: pd.Series, dtype: Any) -> pd.Series:
    """A row that stood alone has lost its columns' types. They are given back where that changes no value."""
    if isinstance(dtype, pd.CategoricalDtype) and not isinstance(column.dtype, pd.CategoricalDtype):
        unseen = pd.Index(column.dropna().unique()).difference(dtype.categories)
        return column.astype(pd.CategoricalDtype([*dtype.categories, *unseen], dtype.ordered) if len(unseen) else dtype)
    if column.dtype == object or column.isna().all():
        with suppress(TypeError, ValueError):
            typed = column.astype(dtype)
            if typed.isna().equals(column.isna()) and typed.dropna().tolist() == column.dropna().tolist():
                return typed
        return column.infer_objects()
    return column
