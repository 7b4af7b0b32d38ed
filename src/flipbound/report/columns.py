"""Encoded rows in the user's own columns again: a category for its 0/1 features, a number in its own units.

A run folder holds only the encoded rows, and nothing is added to it for this. So a column that the model never sees
is never shown, and one that cannot be worked out from its features is shown as it was encoded.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from flipbound.report.content import EncodedRows
from flipbound.utils.matrices import Matrix, dense

if TYPE_CHECKING:
    import pandas as pd

Origins = Mapping[str, Sequence[int]]  # for a column by name, the positions of the features that give its value
GAP, OTHER_LEVEL = "(missing)", "(other)"
GIVEN_DIGITS = 7  # as many as float32 has; a value that was worked out gets one fewer


def bare(feature: str) -> str:
    """Return a feature's name without the prefixes of a pipeline's steps."""
    return feature.rpartition("__")[2]


def spelled(value: Any, digits: int = 6) -> str:
    from flipbound.data.cells import text  # here, so that verifying a run does not wait for pandas

    if isinstance(value, float) and np.isfinite(value):
        return f"{value:.{digits}g}" if abs(value) < 10**digits else f"{value:.0f}"
    return text(value) or GAP


@dataclass(frozen=True, eq=False)
class OwnColumns:
    data: EncodedRows
    units: np.ndarray | None = None  # (d, 2): a factor and an offset that give each feature in the user's units
    origins: Origins = field(default_factory=dict)  # for data that flipbound did not encode itself
    given: tuple[pd.DataFrame, pd.DataFrame] | None = None  # the training rows and the targets, while in memory

    def features(self, rows: Matrix, positions: Sequence[int] | slice = slice(None)) -> np.ndarray:
        """Return these rows with a model's scaling undone. A zero that comes back as a rounding error is zeroed."""
        if self.units is None:
            return dense(rows[:, positions])
        factor, offset = self.units[positions].T
        values = dense(rows[:, positions]) * factor + offset
        return np.where(np.abs(values) < 1e-6 * np.abs(offset), 0, values)

    @property
    def names(self) -> list[str]:
        return list(self.positions if self.given is None else map(str, self.given[0].columns))

    def of_targets(self, name: str) -> list[str]:
        """Return each target's cell in one of `names`."""
        if self.given is not None:
            return [spelled(cell, GIVEN_DIGITS) for cell in self.given[1].iloc[:, self.names.index(name)]]
        return self._decoded(name, self.features(self.data.targets, self.positions[name]))

    def side_by_side(self, target: list[int], rows: np.ndarray, most: int) -> tuple[list[tuple[str, list[str]]], int]:
        """Return up to ``most`` columns, each with any target's cell and then the rows'; and how many are left out."""
        if self.given is not None:
            train, targets = self.given
            cells = zip(self.names[:most], targets.iloc[target].items(), train.iloc[rows].items(), strict=False)
            table = [
                (name, [spelled(v, GIVEN_DIGITS) for v in (*own, *theirs)]) for name, (_, own), (_, theirs) in cells
            ]
            return table, len(self.names) - len(table)
        values = np.vstack([self.features(self.data.targets[target]), self.features(self.data.X[rows])])
        is_used, origins = np.count_nonzero(values, axis=0), self.positions
        # Of many columns, such as pixels or word counts, those that are zero all along say nothing.
        own = [name for name in origins if len(origins) <= most or is_used[origins[name]].any()]
        claimed = {j for positions in origins.values() for j in positions}
        rest = [j for j in np.flatnonzero(is_used).tolist() if j not in claimed]
        table = [(name, self._decoded(name, values[:, origins[name]])) for name in own[:most]]
        for j in rest[: most - len(table)]:
            table.append((f"{bare(self.data.feature_names[j])} (encoded)", [spelled(v) for v in values[:, j]]))
        return table, len(own) + len(rest) - len(table)

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """The features that give each of the user's columns."""
        if not self.data.encoding:
            return {name: list(positions) for name, positions in self.origins.items()}
        position, origins = {name: j for j, name in enumerate(self.data.feature_names)}, {}
        for name, column in self.data.encoding.items():  # by name, as a model may have put them in another order
            mark = ":" if column["kind"] == "text" else "="
            levels = [*column.get("levels", ()), *column.get("unseen", ())]
            features = [f"{name}{mark}{level}" for level in levels] or [name]
            if all(feature in position for feature in features):
                origins[name] = [position[feature] for feature in features]
        return origins

    def _decoded(self, name: str, values: np.ndarray) -> list[str]:
        """Turn one column's features back into its cells. ``values`` has a column for each feature."""
        from flipbound.data.encoding.times import spelled_days  # as in `spelled`

        kind = self.data.encoding.get(name, {}).get("kind")
        features = [self.data.feature_names[j] for j in self.positions[name]]
        features = features if kind else [bare(feature) for feature in features]
        if features == [name]:
            is_time = kind in ("date", "duration")
            return [spelled_days(value, str(kind)) if is_time else spelled(value) for value in values[:, 0].tolist()]
        levels = np.array([feature[len(name) + 1 :] for feature in features], object)
        if kind == "text":
            return [" ".join(levels[row != 0]) for row in values]
        levels[np.isin(levels, ("?", "nan", "None", "<NA>"))] = GAP
        return [", ".join(levels[row != 0]) or OTHER_LEVEL for row in values]  # an encoder may drop one level
