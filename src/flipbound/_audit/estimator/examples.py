"""Rows as the user's own model takes them, from memory or from files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from flipbound._audit.estimator.samples import indexed, targets_for
from flipbound.data.arrays import read_memory
from flipbound.data.cells import meaning, plain, text
from flipbound.data.dataset import Dataset
from flipbound.data.encoding.spellings import position_among
from flipbound.data.labels import MISSING
from flipbound.data.roles import TARGET_LABELS
from flipbound.data.rows import ids_of, one_each
from flipbound.errors import InputError, listing, quoted


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples(Dataset[Any]):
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
        """With only the rows of this label and of these sources open to change, as the command line names them."""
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
        """These positions in the classes as labels. A Series stays one, as a model may pair it with X by index."""
        if self.series is None:
            return self.labels[y]
        return pd.Series(self.labels[y], self.series.index, name=self.series.name).astype(self.series.dtype)

    def label(self, name: str, option: str) -> Any:
        """The model's label for a class named on the command line."""
        for known, label in zip(self.classes, self.labels.tolist(), strict=True):
            if meaning(text(known)) == meaning(text(name)):
                return label
        raise InputError(f"{option} {quoted(name)} is not a class. Use one of {listing(self.classes)}.")


def in_memory(X: Any, y: Any, targets: Any, desired: Any, target_labels: Any = None, **roles: Any) -> Examples:
    """X is kept as it is, for the model to judge. ``roles`` are by their keys in `ROLES`."""
    rows, targets = indexed(X, "X"), targets_for(X, targets)
    target_rows = indexed(targets, "targets")
    data = read_memory(rows, y, target_rows, desired, for_model=True, **roles)
    if len({isinstance(label, str) for label in data.classes}) > 1:
        raise InputError("y mixes text and numbers. Convert it, for example with y.astype(str).")
    if target_labels is not None:
        data.roles[TARGET_LABELS] = _true_classes(target_labels, target_rows, data.classes)
    labels = np.array(pd.Series(data.classes))
    data = replace(data, X=X, targets=targets, classes=tuple(labels.tolist()))
    return Examples(**vars(data), labels=labels, series=y if isinstance(y, pd.Series) else None)


def _true_classes(given: Any, targets: Any, classes: tuple[Any, ...]) -> np.ndarray:
    """Positions in the classes, with MISSING for a gap."""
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
    """A file's labels as the ``known`` classes of a fitted model."""
    by_meaning = {meaning(text(plain(label))): label for label in known}
    if set(by_meaning) != set(map(meaning, classes)):
        raise InputError(
            f"The model was fitted on the classes {listing(map(plain, known))}, but {file} has "
            f"{listing(classes)}. Give the file that it was trained on, with the labels it was given."
        )
    return np.array([by_meaning[meaning(name)] for name in classes], np.asarray(known).dtype)


def typed(classes: tuple[str, ...]) -> np.ndarray:
    """A file's labels are text, but a model's settings may name them as numbers or booleans."""
    meant = [meaning(name) for name in classes]
    if all(isinstance(name, Decimal) and name == int(name) for name in meant):
        return np.array([int(name) for name in meant])
    if set(meant) == {"false", "true"}:
        return np.array([name == "true" for name in meant])
    return np.array(classes)  # not as objects, which every fit would take ten times as long to sort
