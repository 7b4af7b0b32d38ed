"""Rows as the user's own model takes them, from memory or from files."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from flipbound._audit.estimator.samples import indexed, targets_for
from flipbound.data.cells import meaning, plain, text
from flipbound.data.encoding.features import as_frames, numbers_of
from flipbound.data.labels import MISSING
from flipbound.data.parts import Parts
from flipbound.data.rows import desired_of, distinct_ids, ids_of, labels_of, one_each
from flipbound.errors import InputError, listing, quoted

ANSWERS = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}


@dataclass(frozen=True, eq=False)
class Examples:
    """``y`` and ``desired`` are positions in ``classes``; ``desired`` is negative where nothing was asked.

    ``classes`` are the labels as the user wrote them, and ``labels`` the same as the model is given them.
    """

    X: Any
    targets: Any
    classes: tuple[Any, ...]
    labels: np.ndarray
    y: np.ndarray
    desired: np.ndarray
    weights: np.ndarray | None
    flippable: np.ndarray
    row_ids: tuple[Any, ...]
    target_ids: tuple[Any, ...]
    positions: np.ndarray
    notes: tuple[str, ...] = ()
    encoding: dict[str, Any] = field(default_factory=dict)
    source: dict[str, Any] | None = None
    columns: tuple[str, ...] | None = None  # names for an X that has none of its own
    series: pd.Series | None = None  # y, if it was given as one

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


def in_memory(X: Any, y: Any, targets: Any, desired: Any, sample_weight: Any, flippable: Any) -> Examples:
    """X is kept as it is, for the model to judge."""
    rows = indexed(X, "X")
    targets = targets_for(X, targets)
    target_rows, ids = indexed(targets, "targets"), ids_of(rows)
    try:
        labels, codes = np.unique(np.asarray(pd.Series(labels_of(y, "y", rows, "X"))), return_inverse=True)
    except TypeError:
        raise InputError("y mixes text and numbers. Convert it, for example with y.astype(str).") from None
    classes = tuple(labels.tolist())
    if len(classes) == 1:
        raise InputError(f"y has only one class, {quoted(classes[0])}. Add training rows of a second class.")
    wanted = np.full(len(target_rows), MISSING)
    if desired is not None:
        wanted = np.array([classes.index(label) for label in desired_of(desired, target_rows, classes)])
    weights, mask = None, np.ones(len(codes), bool)
    if sample_weight is not None:
        values = one_each(sample_weight, "sample_weight", rows, "X", "weight")
        weights = _weights(values, lambda row: f"sample_weight, row {quoted(ids[row])}")
    if flippable is not None:
        values = one_each(flippable, "flippable", rows, "X", "True or False")
        mask = _mask(values, lambda row: f"flippable, row {quoted(ids[row])}")
    return Examples(
        X=X,
        targets=targets,
        classes=classes,
        labels=labels,
        y=codes,
        desired=wanted,
        weights=weights,
        flippable=mask,
        row_ids=ids,
        target_ids=distinct_ids(target_rows),
        positions=np.arange(len(codes)),
        series=y if isinstance(y, pd.Series) else None,
    )


def encoded(parts: Parts) -> Examples:
    """With categories one-hot and gaps filled."""
    features = parts.encoded()
    examples = _from_parts(parts, features.X, features.targets, None)
    return replace(examples, notes=examples.notes + features.notes, encoding=features.encoding, columns=features.names)


def as_written(parts: Parts, known: Any) -> Examples:
    """As frames of numbers and text, for a pipeline that does its own encoding. ``known`` are its classes."""
    return _from_parts(
        parts, *as_frames(parts.rows, parts.targets, [*parts.categorical, *parts.prose], parts.options.decimal), known
    )


def _from_parts(parts: Parts, X: Any, targets: Any, known: Any) -> Examples:
    table, options, weights, mask = parts.whole, parts.options, None, np.ones(len(parts.y), bool)
    if options.weight is not None:
        weight = table.require(options.weight, "--weight")
        values = numbers_of(table, [weight], options.decimal)[weight]
        weights = _weights(values.tolist(), lambda row: table.at(row, weight))
    if options.flippable is not None:
        flippable = table.require(options.flippable, "--flippable")
        mask = _mask(table.cells(flippable).rows(), lambda row: table.at(row, flippable))
    return Examples(
        X, targets, parts.classes, _typed(parts, known), parts.y, parts.desired, weights, mask,
        parts.row_ids, parts.target_ids, parts.positions, parts.notes, source=parts.source,
    )  # fmt: skip


def _typed(parts: Parts, known: Any) -> np.ndarray:
    """A file's labels are text, but a model's settings and classes may hold numbers or booleans."""
    meant = [meaning(name) for name in parts.classes]
    if known is not None:
        by_meaning = {meaning(text(plain(label))): label for label in known}
        if set(by_meaning) != set(meant):
            raise InputError(
                f"The model was fitted on the classes {listing(map(plain, known))}, but {parts.rows.name} has "
                f"{listing(parts.classes)}. Give the file that it was trained on, with the labels it was given."
            )
        return np.array([by_meaning[name] for name in meant], np.asarray(known).dtype)
    if all(isinstance(name, Decimal) and name == int(name) for name in meant):
        return np.array([int(name) for name in meant])
    if set(meant) == {"false", "true"}:
        return np.array([name == "true" for name in meant])
    return np.array(parts.classes, object)


def _weights(values: list[Any], place: Any) -> np.ndarray:
    for row, value in enumerate(values):
        if not isinstance(value, Real | np.bool_) or not 0 <= float(value) < np.inf:
            raise InputError(f"{place(row)}: {quoted(plain(value))} is no weight. Give a finite number, 0 or more.")
    return np.array(values, float)


def _mask(values: list[Any], place: Any) -> np.ndarray:
    answers = [ANSWERS.get(text(value).lower().removesuffix(".0")) for value in values]
    if None in answers:
        row = answers.index(None)
        raise InputError(
            f"{place(row)}: {quoted(plain(values[row]))} does not say whether the row can be edited. "
            "Give true or false, yes or no, or 1 or 0."
        )
    return np.array(answers, bool)
