"""Rows as the user's own model takes them, from memory or from files. They are never converted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from flipbound.data.arrays import read_memory
from flipbound.data.cells import meaning, plain, text
from flipbound.data.dataset import Dataset
from flipbound.data.encoding.spellings import position_among
from flipbound.data.labels import MISSING
from flipbound.data.roles import TARGET_LABELS
from flipbound.data.rows import by_name, ids_of, one_each, targets_like
from flipbound.errors import InputError, listing, quoted


def count(rows: Any, name: str) -> int:
    try:
        n = rows.shape[0] if hasattr(rows, "shape") else 0 if isinstance(rows, str | Mapping) else len(rows)
    except (TypeError, IndexError):
        n = 0
    if n == 0:
        raise InputError(f"{name} is {type(rows).__name__} with no rows. Give a frame, an array or a list of rows.")
    return n


def indexed(rows: Any, name: str) -> Any:
    """Return what pairs labels with these rows and gives their ids: the rows if indexed, or else their number."""
    n = count(rows, name)
    return rows if isinstance(rows, pd.DataFrame | pd.Series) else np.empty((n, 0))


def has_rows(value: Any, n: int) -> bool:
    """Say whether a parameter of ``fit`` has an entry for each of n rows, as scikit-learn's cross-validation does."""
    return len(value) == n if isinstance(value, list | tuple) else getattr(value, "shape", ())[:1] == (n,)


def take(rows: Any, positions: Sequence[int] | np.ndarray) -> Any:
    if isinstance(rows, np.ndarray) or sparse.issparse(rows):
        return (rows.tocsr() if sparse.issparse(rows) else rows)[np.asarray(positions, int)]
    return _safe_indexing(rows, np.asarray(positions, int))


def first_row(X: Any) -> Any:
    count(X, "X")
    return take(X, [0])


def targets_for(X: Any, given: Any) -> Any:
    """Put the targets in a container like X's. One may stand alone, as a vector, a Series, a dict or a text."""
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
    """Count how often the value can be indexed before a number, a text or a record comes out."""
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
    """Restore a column's type, which a row that stood alone has lost, if that changes no value."""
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


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelInput(Dataset[Any]):
    """A dataset with its labels in the types that the model is given."""

    labels: np.ndarray  # for each of the classes, which are as the user wrote them
    series: pd.Series | None = None  # y, if it was given as one

    @property
    def weights(self) -> np.ndarray | None:
        return self.roles.get("weight")

    @property
    def flippable(self) -> np.ndarray:
        return self.roles.get("flippable", np.ones(len(self.y), bool))

    @cached_property
    def sources(self) -> tuple[np.ndarray | None, tuple[Any, ...]]:
        """Each row's source as a position among the sources' ids; and those ids."""
        if "sources" not in self.roles:
            return None, ()
        codes, ids = pd.factorize(self.roles["sources"])
        return codes.astype(np.int64), tuple(ids)

    def only(self, label: str | None, sources: Sequence[str]) -> Self:
        """Leave only the rows of this label and of these sources open to change, as the command line names them."""
        editable, (codes, ids) = self.flippable.copy(), self.sources
        if label is not None:
            editable &= self.labels[self.y] == self.label(label, "--only-from")
        if sources:
            if codes is None:
                raise InputError("--only-source needs the column of sources. Name it with --sources.")
            for name in sources:
                if position_among(name, ids) is None:
                    raise InputError(f"--only-source {quoted(name)} is not a source. Use one of {listing(ids)}.")
            editable &= np.isin(codes, np.array([position_among(name, ids) for name in sources]))
        return replace(self, roles=self.roles | {"flippable": editable})

    @property
    def columns(self) -> tuple[str, ...] | None:
        """Names for an X that has none of its own."""
        return self.feature_names or None

    def as_given(self, y: np.ndarray) -> Any:
        """Turn positions in the classes into labels. A Series stays one, as a model may pair it with X by index."""
        if self.series is None:
            return self.labels[y]
        return pd.Series(self.labels[y], self.series.index, name=self.series.name).astype(self.series.dtype)

    def label(self, name: str, option: str) -> Any:
        """Return the model's label for a class named on the command line."""
        for known, label in zip(self.classes, self.labels.tolist(), strict=True):
            if meaning(text(known)) == meaning(text(name)):
                return label
        raise InputError(f"{option} {quoted(name)} is not a class. Use one of {listing(self.classes)}.")


def in_memory(X: Any, y: Any, targets: Any, desired: Any, target_labels: Any = None, **roles: Any) -> ModelInput:
    """Take rows given in Python. X is kept as it is, for the model to judge. ``roles`` are keyed as in `ROLES`."""
    rows, targets = indexed(X, "X"), targets_for(X, targets)
    target_rows = indexed(targets, "targets")
    data = read_memory(rows, y, target_rows, desired, for_model=True, **roles)
    if len({isinstance(label, str) for label in data.classes}) > 1:
        raise InputError("y mixes text and numbers. Convert it, for example with y.astype(str).")
    if target_labels is not None:
        data.roles[TARGET_LABELS] = _true_classes(target_labels, target_rows, data.classes)
    labels = np.array(pd.Series(data.classes))
    data = replace(data, X=X, targets=targets, classes=tuple(labels.tolist()))
    return ModelInput(**vars(data), labels=labels, series=y if isinstance(y, pd.Series) else None)


def _true_classes(given: Any, targets: Any, classes: tuple[Any, ...]) -> np.ndarray:
    """Return the targets' true labels as positions in the classes, with MISSING for a gap."""
    codes, cells = [], one_each(given, "target_labels", targets, "targets", "label")
    for id, cell in zip(ids_of(targets), cells, strict=True):
        if text(cell) and plain(cell) not in classes:
            raise InputError(
                f"target_labels, row {quoted(id)}: {quoted(plain(cell))} is not a class of y. Use one of "
                f"{listing(classes)}, or None if the label is not known."
            )
        codes.append(classes.index(plain(cell)) if text(cell) else MISSING)
    if max(codes) == MISSING:
        raise InputError("target_labels holds no label. Give some, or leave it out.")
    return np.array(codes, np.int64)


def typed_like(known: Any, classes: tuple[str, ...], file: str) -> np.ndarray:
    """Convert a file's labels to the ``known`` classes of a fitted model."""
    by_meaning = {meaning(text(plain(label))): label for label in known}
    if set(by_meaning) != set(map(meaning, classes)):
        raise InputError(
            f"The model was fitted on the classes {listing(map(plain, known))}, but {file} has "
            f"{listing(classes)}. Give the file that it was trained on, with the labels it was given."
        )
    return np.array([by_meaning[meaning(name)] for name in classes], np.asarray(known).dtype)


def typed(classes: tuple[str, ...]) -> np.ndarray:
    """Convert a file's labels from text to numbers or booleans if they are such, as a model's settings name them."""
    meant = [meaning(name) for name in classes]
    if all(isinstance(name, Decimal) and name == int(name) for name in meant):
        return np.array([int(name) for name in meant])
    if set(meant) == {"false", "true"}:
        return np.array([name == "true" for name in meant])
    return np.array(classes)  # not as objects, which every fit would take ten times as long to sort
