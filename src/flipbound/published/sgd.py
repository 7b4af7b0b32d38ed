"""The SGD classifier that RobustRange uses both as attacker and as victim."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from ..data.features import compact
from ..solvers.matrices import Matrix, dense


@dataclass(frozen=True, eq=False)
class Scaled:
    """Dense rows standardised. In sparse ones only columns with cells over 1 are scaled, down to 1."""

    rows: Matrix
    centre: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, X: Matrix) -> Scaled:
        if isinstance(X, np.ndarray):
            scaler = StandardScaler().fit(X)
            return cls(scaler.transform(X), scaler.mean_, scaler.scale_)
        blank = cls(X, np.zeros(X.shape[1]), np.maximum(dense(abs(X).max(axis=0)).ravel(), 1))
        return cls(blank.apply(X), blank.centre, blank.unit)

    def apply(self, X: Matrix) -> Matrix:
        if isinstance(self.rows, np.ndarray):
            return (dense(X) - self.centre) / self.unit
        return compact(sparse.csr_array(X) @ sparse.diags_array(1 / self.unit, format="csr"))

    def in_original_units(self, plane: np.ndarray) -> np.ndarray:
        weights = plane[:-1] / self.unit
        return np.append(weights, plane[-1] - weights @ self.centre)

    def fit(self, rows: Matrix, y: np.ndarray, loss: str, seed: int) -> np.ndarray:
        """scikit-learn's defaults on scaled rows with labels ±1. The plane is in the original units."""
        if (y == y[0]).all():
            return np.append(np.zeros(rows.shape[1]), y[0])
        model = SGDClassifier(loss=loss, random_state=seed).fit(rows, y)
        return self.in_original_units(np.append(model.coef_[0], model.intercept_))
