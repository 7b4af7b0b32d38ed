"""Frames, arrays, lists and sparse matrices to a Dataset."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.dataset import Dataset
from flipbound.data.encoding.encoder import encoded
from flipbound.data.encoding.spellings import Spellings
from flipbound.data.labels import MISSING
from flipbound.data.roles import ROLES
from flipbound.data.rows import as_rows, by_name, desired_of, distinct_ids, ids_of, labels_of, one_each, targets_like
from flipbound.data.table import FEATURES, Table, align, frame_columns
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.utils.matrices import Matrix
from flipbound.utils.memory import require_memory
from flipbound.utils.storage import DENSE_BYTES, SMALLER


def from_memory(X: Any, y: Any, targets: Any = None, desired: Any = None) -> Dataset[Matrix]:
    """Encode training rows with two classes and, if given, targets with the classes desired for them."""
    return encode_memory(X, y, targets, desired, many=False).signed()


def encode_memory(X: Any, y: Any, targets: Any, desired: Any, many: bool) -> Dataset[Matrix]:
    """Encode rows with each class as its position. With ``many``, allow any number of classes.

    Two frames are matched by column name, anything else by position.
    """
    X = _feature_rows(X)
    data = read_memory(X, y, targets_like(targets, X), desired, for_model=many)
    return encoded(data.holding(*_tables(data.X, data.targets)))


def as_tables(X: Any, targets: Any) -> tuple[Table, Table]:
    """Turn training rows and targets into tables that are ready to be encoded."""
    X = _feature_rows(X)
    return _tables(X, targets_like(targets, X))


def _feature_rows(X: Any) -> Any:
    X = as_rows(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has shape {X.shape}. It needs rows and columns; for one feature use reshape(-1, 1).")
    if isinstance(X, np.ndarray):  # before anything is spent on each row or column
        require_memory(DENSE_BYTES * X.size, f"An array of {X.shape[0]:,} x {X.shape[1]:,}", SMALLER)
    return X


def read_memory(X: Any, y: Any, targets: Any, desired: Any, for_model: bool = False, **roles: Any) -> Dataset[Any]:
    """Pair rows, which stay as they are, with their labels and roles. A frame's index gives the ids.

    A model may have more than two classes, and needs no desired class: its own decisions stand in.
    """
    labels, ids = labels_of(y, "y", X, "X"), ids_of(X)
    classes = _classes(labels, many=for_model)
    codes = {label: code for code, label in enumerate(classes)}
    wanted = np.full(targets.shape[0], MISSING)
    if desired is not None or not for_model:
        wanted[:] = [codes[label] for label in desired_of(desired, targets, classes)]
    notes: list[str] = []
    columns = {name: _role(name, given, X, targets, notes) for name, given in roles.items() if given is not None}
    return Dataset(
        X=X,
        y=np.array([codes[label] for label in labels]),
        classes=classes,
        row_ids=ids,
        targets=targets,
        desired=wanted,
        target_ids=distinct_ids(targets),
        feature_names=(),
        notes=tuple(notes),
        encoding={},
        source=None,
        positions=np.arange(len(ids)),
        roles=columns,
    )


def as_table(rows: Any, columns: list[str]) -> Table:
    """Make a table of a frame under its own column names, or of anything else under these."""
    rows = as_rows(rows, "X")
    if isinstance(rows, pd.DataFrame):
        return _table(rows, "X")
    if rows.ndim != 2 or rows.shape[1] != len(columns):
        wanted = counted(len(columns), "column")
        raise InputError(f"X has shape {rows.shape}, but the model has {wanted}. Give it those.")
    if sparse.issparse(rows):
        rows = pd.DataFrame.sparse.from_spmatrix(rows).fillna(0)
    return _table(rows, "X").renamed(columns)


def _classes(labels: list[Any], many: bool) -> tuple[Any, ...]:
    found = list(dict.fromkeys(labels))
    if len(found) == 1:
        raise InputError(f"y has only one class, {quoted(found[0])}. Add training rows of a second class.")
    if len(found) > 2 and not many:
        raise InputError(
            f"y has {len(found):,} classes ({listing(found)}), and two are needed. Keep the rows of two "
            f"classes, or set one against the rest with y == {quoted(found[0])}."
        )
    return tuple(sorted(found, key=None if len({isinstance(label, str) for label in found}) == 1 else str))


def _role(name: str, given: Any, X: Any, targets: Any, notes: list[str]) -> np.ndarray:
    role = ROLES[name]
    rows, rows_name = (targets, "targets") if role.per_target else (X, "X")
    cells = one_each(given, role.argument, rows, rows_name, role.noun)
    values = role.column(cells, lambda row: f"{role.argument}, row {quoted(ids_of(rows)[row])}")
    if role.holds_names:
        values, merged = Spellings.of_argument(role.argument, given).merged(values.tolist())
        notes += merged
    return values


def _tables(X: Any, targets: Any) -> tuple[Table, Table]:
    if sparse.issparse(X):
        targets = targets if sparse.issparse(targets) else np.asarray(targets)
        train = Table("X", {FEATURES: X}, np.arange(X.shape[0]))
        return train, Table("targets", {FEATURES: targets}, np.arange(targets.shape[0]))
    if sparse.issparse(targets):
        require_memory(DENSE_BYTES * np.prod(targets.shape, dtype=float), "A dense copy of targets", SMALLER)
        targets = targets.toarray()
    train, wanted = _table(X, "X"), _table(targets, "targets")
    if not by_name(X, targets):
        return train, wanted.renamed(train.columns)
    wanted, extra = align(wanted, train.columns)
    if extra:
        raise InputError(f"targets has columns that X lacks: {listing(extra)}. Pass targets[X.columns].")
    return train, wanted


def _table(rows: Any, name: str) -> Table:
    if isinstance(rows, pd.DataFrame):
        return Table(name, frame_columns(name, rows), rows.index.to_numpy())
    return Table(name, {f"x{j}": column for j, column in enumerate(rows.T)}, np.arange(len(rows)))
