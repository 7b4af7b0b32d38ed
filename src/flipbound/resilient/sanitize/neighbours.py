"""Label sanitisation by nearest neighbours (Paudice, Muñoz-González and Lupu, 2018).

A flipped row usually lies among rows of its true class, so a row that its neighbours outvote gets their label.
See docs/resilient.md, "Two other defences".
"""

from __future__ import annotations

from numbers import Integral, Real

import numpy as np
from sklearn import config_context
from sklearn.neighbors import NearestNeighbors

from flipbound.errors import InputError
from flipbound.utils.matrices import Matrix
from flipbound.utils.scaling import centres_and_spreads
from flipbound.utils.storage import by_content, rescaled


def opposition(X: Matrix, y: np.ndarray, k: int, scaled: np.ndarray) -> np.ndarray:
    """For each row, the share of its k nearest other rows that have the other label.

    The columns ``scaled`` are taken in units of their robust spread.
    """
    if not isinstance(k, Integral) or not 1 <= k < len(y):
        raise InputError(f"The number of neighbours is {k!r}. Give a whole number from 1 to {len(y) - 1:,}.")
    # Distances come from dot products, in which a column far from 0 would drown the others.
    (centre, spread), unit = centres_and_spreads(X), np.ones(X.shape[1])
    unit[scaled] = spread[scaled]
    X = rescaled(by_content(X), centre, unit)
    with config_context(working_memory=32):  # megabytes; by default, distances of sparse rows take a gigabyte at a time
        nearest = NearestNeighbors(n_neighbors=int(k)).fit(X).kneighbors(return_distance=False)
    return (y[nearest] != y[:, None]).mean(axis=1)


def outvoted(shares: np.ndarray, threshold: float) -> np.ndarray:
    """The rows whose neighbours' majority is the other label, with a share that reaches the threshold."""
    if not isinstance(threshold, Real) or not 0.5 <= float(threshold) <= 1:
        raise InputError(f"The threshold is {threshold!r}. Give a share of the neighbours, from 0.5 to 1.")
    return np.flatnonzero((shares >= threshold) & (shares > 0.5))
