"""The signs of a linear model's coefficients, as the targets of an audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from flipbound.errors import InputError, listing, quoted

SIGNS = ("negative", "positive")  # in place of the two classes


@dataclass(frozen=True)
class Features:
    """Those whose coefficients a user asks about, by name or position; None for all."""

    asked: Any = None

    def positions(self, names: Sequence[str]) -> list[int]:
        if len(set(names)) < len(names):
            raise InputError("Two of the model's features have the same name. Give each column its own.")
        if self.asked is None:
            return list(range(len(names)))
        asked = [self.asked] if isinstance(self.asked, str | Integral) else list(self.asked)
        if not asked:
            raise InputError("features is empty. Name some, or leave it out to audit every coefficient.")
        return list(dict.fromkeys(_position(feature, names) for feature in asked))


def _position(feature: Any, names: Sequence[str]) -> int:
    """A ColumnTransformer puts its step's name before a column's, which users need not repeat."""
    found = [j for j, name in enumerate(names) if name == str(feature)]
    found = found or [j for j, name in enumerate(names) if name.rpartition("__")[2] == str(feature)]
    if len(found) == 1:
        return found[0]
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    near = [name for name in names if str(feature) in name] or names
    raise InputError(f"{quoted(feature)} is not one feature of the model. Choose from {listing(near)}.")


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A refit may have other columns than the clean fit, so a coefficient is found by its feature's name."""

    features: tuple[str, ...]  # all of the clean fit's
    positions: Sequence[int]  # of those that are audited
    signs: np.ndarray  # their clean ones, as positions in SIGNS

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.features[j] for j in self.positions)

    def read(self, hyperplane: np.ndarray, features: tuple[str, ...] | None) -> tuple[np.ndarray, np.ndarray]:
        """Their values in a fit, and their signs. One that is 0, or that the fit lacks, has not been reversed."""
        by_name = dict(zip(features or self.features, hyperplane[:-1].tolist(), strict=True))
        values = np.array([by_name.get(name, 0.0) for name in self.names])
        return values, np.where(values == 0, self.signs, values > 0)
