"""The SGD classifier that RobustRange uses both as attacker and as victim."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from flipbound.utils.matrices import Matrix, dense, largest_cells
from flipbound.utils.scaling import unscaled
from flipbound.utils.storage import by_content, mostly_filled, rescaled


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """Rows with their columns standardised.

    A large table that is mostly zeros stays sparse. Its columns with cells over 1 are standardised if they are
    mostly filled, and otherwise scaled down to 1.
    """

    rows: Matrix
    centre: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, X: Matrix) -> ScaledRows:
        X = by_content(X)
        scaler = StandardScaler(with_mean=False).fit(X)
        centre, unit = scaler.mean_, scaler.scale_
        if not isinstance(X, np.ndarray):
            largest = largest_cells(X)
            standardised = mostly_filled(X) & (largest > 1)
            centre, unit = centre * standardised, np.where(standardised, unit, np.maximum(largest, 1))
        return cls(rescaled(X, centre, unit), centre, unit)

    def apply(self, X: Matrix) -> Matrix:
        """Other rows, scaled and stored as these are."""
        return rescaled(dense(X) if isinstance(self.rows, np.ndarray) else sparse.csr_array(X), self.centre, self.unit)

    def in_original_units(self, hyperplane: np.ndarray) -> np.ndarray:
        return unscaled(hyperplane, self.centre, self.unit)

    def fit(self, rows: Matrix, y: np.ndarray, loss: str, seed: int) -> np.ndarray:
        """scikit-learn's defaults on scaled rows with labels ±1. The hyperplane is in the original units."""
        if (y == y[0]).all():
            return np.append(np.zeros(rows.shape[1]), y[0])
        model = SGDClassifier(loss=loss, random_state=seed).fit(rows, y)
        return self.in_original_units(np.append(model.coef_[0], model.intercept_))
