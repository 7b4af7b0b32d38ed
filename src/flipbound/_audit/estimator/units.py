"""The way back from a model's features to the user's own columns and units, for showing rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound._audit.estimator.examples import ModelInput, take
from flipbound.report.columns import bare
from flipbound.utils.matrices import Matrix, dense

SAMPLE = 500  # rows that a rescaling is recognised on
MOST_COLUMNS = 5000


@dataclass(frozen=True, eq=False)
class WayBack:
    units: np.ndarray  # for each feature a factor and an offset that undo its scaling; otherwise 1 and 0
    origins: dict[str, list[int]] = field(default_factory=dict)  # the features that give a column's number or level
    given: tuple[pd.DataFrame, pd.DataFrame] | None = None  # the rows and the targets, in the columns that are used


def way_back(examples: ModelInput, X: Matrix, names: Sequence[str]) -> WayBack:
    """Match features to the user's columns. A name suggests a column, and a sample of rows must bear that out."""
    units, step = np.tile([1.0, 0.0], (len(names), 1)), max(1, X.shape[0] // SAMPLE)
    is_table = isinstance(examples.X, pd.DataFrame | np.ndarray) or sparse.issparse(examples.X)
    if not is_table or examples.X.ndim != 2 or max(X.shape[1], examples.X.shape[1]) > MOST_COLUMNS:
        return WayBack(units)
    raw, features = take(examples.X, range(0, X.shape[0], step)), dense(X[::step])
    if not isinstance(raw, pd.DataFrame):
        raw = pd.DataFrame(dense(raw), columns=examples.columns or [f"x{j}" for j in range(raw.shape[1])])
    columns, used = {str(name): column for name, column in raw.items()}, set()
    origins: dict[str, list[int]] = {}
    for j, feature in enumerate(map(bare, names)):
        if (name := _column_of(feature, columns)) is None:
            continue
        used.add(name)
        level = None if feature == name else feature[len(name) + 1 :]
        if rescaling := _rescaling(features[:, j], _expected(columns[name], level)):
            units[j] = rescaling
            origins[name] = [j] if level is None else [*origins.get(name, []), j]
    if examples.encoding:  # which says where each feature comes from
        return WayBack(units)
    origins = {name: _one_kind(name, origins[name], names, features) for name in columns if name in origins}
    origins = {name: positions for name, positions in origins.items() if positions}
    if not isinstance(examples.X, pd.DataFrame) or not used:
        return WayBack(units, origins)
    is_used = [str(name) in used for name in examples.X.columns]
    return WayBack(units, origins, (examples.X.loc[:, is_used], examples.targets.loc[:, is_used]))


def _column_of(feature: str, columns: dict[str, pd.Series]) -> str | None:
    """Return the column of that name, or the longest one that it starts with, as purpose_car does with purpose."""
    starts = [feature[: mark.start()] for mark in re.finditer("[_=]", feature)]
    return next((name for name in (feature, *reversed(starts)) if name in columns), None)


def _expected(column: pd.Series, level: str | None) -> np.ndarray:
    """Return what a feature holds, but for its scale, if it stands for this level or else the column's number."""
    if level is not None:
        return np.array([str(cell) == level for cell in column], float)
    is_number = column.dtype.kind in "biuf"
    return column.to_numpy(float, na_value=np.nan) if is_number else np.full(len(column), np.nan)


def _rescaling(scaled: np.ndarray, values: np.ndarray) -> tuple[float, float] | None:
    scaled, values = scaled[np.isfinite(values)], values[np.isfinite(values)]
    if not len(values):
        return None
    factor = np.ptp(values) / np.ptp(scaled) if np.ptp(scaled) else 1.0
    offsets = values - factor * scaled
    return (factor, offsets[0]) if factor and np.ptp(offsets) <= 1e-4 * np.ptp(values) else None


def _one_kind(name: str, positions: list[int], names: Sequence[str], features: np.ndarray) -> list[int]:
    """Pick the feature with the column's own number, or else its levels, unless all only fit by being constant."""
    if number := [j for j in positions if bare(names[j]) == name]:
        return number[:1]
    return positions if np.ptp(features[:, positions], axis=0).any() else []
