"""Ridge regression as a vote: a row's weight is the influence of its label on the target's score.

In whitened principal components z, that weight is 1/m + z_i·z(x). A strong penalty spreads it over many rows, but it
also shrinks every score toward the classes' shares, until the largest class always wins. So the slopes are stretched
back, by the one factor that best undoes the shrinkage of the features themselves, as the elastic net undoes its own
(Zou and Hastie, 2005). The strongest penalty then gives a rule on the class means, and not a constant.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flipbound.certified.projection import Projection, principal_components, whole
from flipbound.evidence.audit.tally import exact_bits
from flipbound.utils.matrices import Matrix, with_ones


@dataclass(frozen=True, eq=False)
class RidgeFeatures:
    """A training row's weight is the product of its features with the target's. The last ones give the intercept."""

    projection: Projection  # to a target's other features, if its last is 1
    rows: np.ndarray  # the training rows' features

    @classmethod
    def fit(cls, X: Matrix, robustness: float, scale: bool) -> RidgeFeatures:
        """The penalty is ``robustness`` times the mean variance of the components."""
        projection, coordinates = principal_components(X, scale)
        variances = np.maximum(np.mean(coordinates**2, axis=0), 1e-100)
        penalised = variances + robustness * variances.mean()
        kept = variances / penalised
        stretch = (variances @ kept) / (variances @ kept**2)
        whitening = np.sqrt(stretch / penalised)
        rows = with_ones(coordinates * whitening)
        return cls(projection.scaled(whitening), whole(rows, exact_bits(*rows.shape), axis=None))

    def of(self, X: Matrix) -> np.ndarray:
        return whole(with_ones(self.projection(X)), exact_bits(*self.rows.shape))

    def hyperplanes(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and intercepts of each class's share of the weight, from the sums of its rows' features."""
        slopes, shares = np.split(sums / self.rows[:, -1].sum(), [-1], axis=1)
        return slopes @ self.projection.matrix.T, shares[:, 0] - slopes @ self.projection.offset
