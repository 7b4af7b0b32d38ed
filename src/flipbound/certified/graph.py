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
from threadpoolctl import threadpool_limits

from flipbound.certified.projection import SEEDED, Projection, principal_components, sample, whole
from flipbound.evidence.audit.tally import exact_bits, greatest, products
from flipbound.utils.matrices import Matrix, unit

COMPONENTS, LINKS, EIGENVECTORS = 50, 10, 48
VOTING_SHARE = 0.075  # three quarters of a class, if there are ten of one size
FEW_CLASSES = 8  # up to here the share does not depend on them
EXACT_ROWS = 10_000  # beyond this the links come from an index, which finds nearly all of the nearest rows
CELLS, PROBED_CELLS = 256, 10  # of that index
GRAPH_ROWS = 65_536  # beyond this the graph is of a sample, and each other row is placed in it as a target is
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


def voters(n_rows: int, robustness: float, n_classes: int) -> int:
    """Count the rows that vote. Many classes are each smaller, and lie less far apart."""
    count = max(VOTING_SHARE * n_rows, math.sqrt(n_rows)) * min(FEW_CLASSES / n_classes, 1) ** 2.5
    of_class = n_rows / n_classes
    count = max(count, of_class / 10, math.sqrt(of_class))  # or a few dozen classes would leave one voter
    return max(1, round(min(robustness * count, n_rows)))


def _links(n_rows: int) -> int:
    return min(LINKS, math.isqrt(n_rows), n_rows - 1)


def _diffusion_map(points: np.ndarray) -> np.ndarray:
    m, points = len(points), points.astype(np.float32)
    if m <= EXACT_ROWS:
        return _eigenvectors(sparse.csr_array(kneighbors_graph(points, _links(m))))
    import faiss  # slow to import, and needed only here

    members = np.sort(sample(m, GRAPH_ROWS))
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(points.shape[1]), points.shape[1], CELLS)
    index.nprobe, index.cp.max_points_per_centroid = PROBED_CELLS, 64
    with threadpool_limits(1):  # again, since the import has brought thread pools of its own
        index.train(points[members])
        index.add(points[members])
        nearest = index.search(points, LINKS + 1)[1]  # a member finds itself too, and a miss is -1
    rows, places = np.nonzero(nearest >= 0)
    links = sparse.csr_array((np.ones(len(rows), np.float32), (rows, nearest[rows, places])), (m, len(members)))
    vectors = _eigenvectors(links[members])
    features = links @ vectors
    features[members] = vectors
    return features.astype(float)


def _eigenvectors(graph: sparse.csr_array) -> np.ndarray:
    m, links = graph.shape[0], _links(graph.shape[0])
    graph = graph.maximum(graph.T)
    scaling = sparse.diags_array(np.maximum(graph.sum(axis=1), 1) ** -0.5)
    walk, count = scaling @ graph @ scaling, min(EIGENVECTORS, max(2, m // links))
    if m <= DENSE_ROWS:
        values, vectors = linalg.eigh(walk.toarray())
        values, vectors = values[-count:], vectors[:, -count:]
    else:
        start = np.random.default_rng(0).standard_normal(m).astype(walk.dtype)
        values, vectors = eigsh(walk, count, which="LA", v0=start, tol=1e-4, **SEEDED)
    rates = 1 - values
    return scaling @ vectors * np.exp(-rates / max(rates.mean(), 1e-6))  # the walk runs until a mean one has faded by e
