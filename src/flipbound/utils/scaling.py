"""A centre and a unit for each column that a few far rows cannot move."""

import numpy as np
from scipy import sparse

from flipbound.utils.matrices import Matrix


def centres_and_spreads(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The lower median, and the lower median distance from it among the cells that differ; so 1 for 0/1 columns."""
    m, d = X.shape
    by_column = X.T if isinstance(X, np.ndarray) else sparse.csc_array(X)
    centres, spreads = np.zeros(d), np.ones(d)
    for j in range(d):
        cells = (
            by_column[j] if isinstance(by_column, np.ndarray) else by_column.data[slice(*by_column.indptr[j : j + 2])]
        )
        if 2 * len(cells) >= m:
            cells = np.append(cells, np.zeros(m - len(cells)))
            centres[j] = np.partition(cells, (m - 1) // 2)[(m - 1) // 2]
        if len(distances := np.abs(cells[cells != centres[j]] - centres[j])):
            spreads[j] = np.partition(distances, (len(distances) - 1) // 2)[(len(distances) - 1) // 2]
    return centres, spreads.clip(1e-290, 1e300)


def unscaled(hyperplane: np.ndarray, centre: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The hyperplane that scores X as this one scores ``(X - centre) / unit``."""
    weights = hyperplane[:-1] / unit
    return np.append(weights, hyperplane[-1] - weights @ centre)
