"""Features in which a wide vote stays within one cluster: a diffusion map (Coifman and Lafon, 2006).

Thousands of nearest rows by plain distance reach into other classes. So each row is joined to its few nearest, and is
described by the slowest eigenvectors of a random walk on that graph, which vary little within a cluster. A target takes
the mean of its nearest rows' features. Nothing here sees a label.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh
from sklearn.neighbors import kneighbors_graph

from flipbound.certified.projection import SEEDED, Projection, principal_components, whole
from flipbound.evidence.audit.tally import exact_bits, greatest, products
from flipbound.utils.matrices import Matrix, unit

COMPONENTS, LINKS, EIGENVECTORS = 50, 10, 48
VOTING_SHARE = 0.075  # three quarters of a class, if there are ten of one size
DENSE_ROWS = 1000  # up to here the eigenvectors come from a dense matrix


@dataclass(frozen=True, eq=False)
class GraphFeatures:
    """The product of a training row's features with the target's grows with their cosine."""

    projection: Projection
    points: np.ndarray  # the training rows' projections, all of one length
    rows: np.ndarray  # the training rows' features, likewise

    @classmethod
    def fit(cls, X: Matrix, scale: bool) -> GraphFeatures:
        projection, coordinates = principal_components(X, scale, COMPONENTS)
        if coordinates.shape[1] < COMPONENTS:
            # With few columns a row's length matters too. A constant coordinate lets the cosine see it.
            height = np.sqrt(np.mean(coordinates**2) * coordinates.shape[1]) or 1.0
            matrix, offset = np.pad(projection.matrix, ((0, 0), (0, 1))), np.append(projection.offset, -height)
            projection = replace(projection, matrix=matrix, offset=offset)
            coordinates = np.column_stack([coordinates, np.full(len(coordinates), height)])
        points = unit(coordinates)
        features = unit(_diffusion_map(points))
        return cls(projection, *(whole(rows, exact_bits(*rows.shape), axis=None) for rows in (points, features)))

    def of(self, X: Matrix) -> np.ndarray:
        points, links = whole(self.projection(X), exact_bits(*self.points.shape)), _links(len(self.rows))
        sums = [self.rows[greatest(cosines, links)].sum(axis=0) for cosines in products(points, self.points)]
        return whole(np.array(sums), exact_bits(*self.rows.shape))


def voters(n_rows: int, robustness: float) -> int:
    """How many rows vote. It does not depend on the number of classes, which a flip could change."""
    return max(1, round(min(robustness * max(VOTING_SHARE * n_rows, math.sqrt(n_rows)), n_rows)))


def _links(n_rows: int) -> int:
    return min(LINKS, math.isqrt(n_rows), n_rows - 1)


def _diffusion_map(points: np.ndarray) -> np.ndarray:
    m, links = len(points), _links(len(points))
    graph = sparse.csr_array(kneighbors_graph(points.astype(np.float32), links))
    graph = graph.maximum(graph.T)
    scaling = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    walk, count = scaling @ graph @ scaling, min(EIGENVECTORS, max(2, m // links))
    if m <= DENSE_ROWS:
        values, vectors = linalg.eigh(walk.toarray())
        values, vectors = values[-count:], vectors[:, -count:]
    else:
        start = np.random.default_rng(0).standard_normal(m)
        values, vectors = eigsh(walk, count, which="LA", v0=start, tol=1e-4, **SEEDED)
    rates = 1 - values
    return scaling @ vectors * np.exp(-rates / max(rates.mean(), 1e-6))  # the walk runs until a mean one has faded by e
