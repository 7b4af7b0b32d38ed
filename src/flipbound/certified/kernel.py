"""Ridge regression on a Gaussian kernel's features. It is linear in the labels, and so a vote, but not in the rows.

The features are the kernel's leading principal components, found from its values at a few hundred landmark rows
(Williams and Seeger, 2001). The kernel is wide, so the first components are nearly linear and the next nearly
quadratic. Nothing here sees a label. docs/reference/benchmarks.md says how the constants were chosen.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from flipbound.certified.projection import NEGLIGIBLE, Projection, principal_components, sample, whole
from flipbound.certified.ridge import whitening
from flipbound.evidence.audit.tally import exact_bits
from flipbound.utils.matrices import Matrix, dense, row_squares, with_ones

KNOTS = 128  # quantiles of a column, between which its scale is interpolated
INDICATOR = 1.4  # two categories are then as far apart as two standardised numbers usually are
FARTHEST = 3  # in standard deviations
LANDMARKS = 600
ANALYSED_ROWS = 20_000  # enough to find the components of the landmarks' features
COMPONENTS_PER_DEGREE = 2.5  # the penalty leaves later components almost no weight
MOST_CELLS = 120_000_000  # of the training rows' features: about a gigabyte
BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class RankScale:
    """A scale for each column, halfway between its ranks and its values, so that neither skew nor outliers dominate."""

    knots: np.ndarray  # (columns, KNOTS), rising
    levels: np.ndarray  # what each knot becomes

    @classmethod
    def fit(cls, X: np.ndarray) -> RankScale:
        knots, levels = zip(*map(_scale_of, X.T), strict=True)
        return cls(np.array(knots), np.array(levels))

    def __call__(self, X: Matrix) -> np.ndarray:
        scales = zip(dense(X).T, self.knots, self.levels, strict=True)
        with np.errstate(over="ignore"):
            return np.column_stack([np.interp(column, knots, levels) for column, knots, levels in scales])


def _scale_of(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, counts = np.unique(column, return_counts=True)
    ends = counts.cumsum()
    if len(values) <= 2:
        levels = INDICATOR * np.arange(len(values))
    else:
        ranks, sizes = ends - counts / 2, values / np.abs(values).max()
        levels = ((_standardised(ranks, counts) + _standardised(sizes, counts)) / 2).clip(-FARTHEST, FARTHEST)
    if len(values) <= KNOTS:
        places = np.arange(KNOTS).clip(max=len(values) - 1)
    else:  # half at even steps of rank, and half at even steps of level, which catches a rare tail
        steps = np.linspace(0, 1, KNOTS // 2)
        by_level = np.searchsorted(levels, levels[0] + steps * np.ptp(levels)).clip(max=len(values) - 1)
        places = np.sort(np.append(np.searchsorted(ends, steps * ends[-1]), by_level))
    return values[places], levels[places]


def _standardised(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    centred = values - np.average(values, weights=counts)
    return centred / np.sqrt(np.average(centred**2, weights=counts))


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """A training row's weight is the product of its features with the target's. The last ones give the intercept."""

    placement: RankScale | Projection  # to the points between which distances are measured
    landmarks: np.ndarray  # some training rows' points
    width: np.ndarray  # the one squared distance at which the kernel has fallen to 1/e
    projection: Projection  # from the kernel's values at the landmarks to a target's other features, if its last is 1
    rows: np.ndarray  # the training rows' features

    @classmethod
    def fit(cls, X: Matrix, robustness: float, scale: bool, n_classes: int) -> KernelFeatures:
        """The penalty leaves `degrees_of_freedom` over ``robustness``."""
        placement = RankScale.fit(X) if scale and isinstance(X, np.ndarray) else principal_components(X, scale)[0]
        m, points = X.shape[0], placement(X[sample(X.shape[0], ANALYSED_ROWS)])
        landmarks, variances = points[:LANDMARKS].copy(), points.var(axis=0)
        d = max(int(np.count_nonzero(variances)), 1)
        # Among many columns the landmarks are too few to show curvature, and a wider kernel is nearer to linear.
        width = np.array(2 * max(4, 0.6 * np.sqrt(d)) * variances.sum() or 1.0)

        def kernel(points: np.ndarray) -> np.ndarray:
            return _kernel(points, landmarks, points @ landmarks.T, width)

        sizes, axes = linalg.eigh(kernel(landmarks), driver="evd")
        kept = sizes > NEGLIGIBLE * sizes[-1]
        nystroem = axes[:, kept] / np.sqrt(sizes[kept])
        degrees = degrees_of_freedom(m, d, n_classes) / robustness
        count = max(min(int(COMPONENTS_PER_DEGREE * degrees) + 1, MOST_CELLS // m), 1)
        components, coordinates = principal_components(kernel(points) @ nystroem, scale=False, most=count)
        variances = np.maximum(np.mean(coordinates**2, axis=0), 1e-100)
        penalty = _penalty(variances, min(degrees, 0.9 * len(variances)))
        projection = Projection(nystroem @ components.matrix, components.offset).scaled(whitening(variances, penalty))

        rows = np.ones((m, len(variances) + 1))
        for block in _blocks(m):
            rows[block, :-1] = kernel(placement(X[block])) @ projection.matrix - projection.offset
        return cls(placement, landmarks, width, projection, whole(rows, exact_bits(*rows.shape), axis=None))

    def of(self, X: Matrix) -> np.ndarray:
        return np.vstack([self._of_block(X[block]) for block in _blocks(X.shape[0])])

    def _of_block(self, X: Matrix) -> np.ndarray:
        points = self.placement(X)
        products = Projection(np.ascontiguousarray(self.landmarks.T), np.zeros(len(self.landmarks)))(points)
        features = self.projection(_kernel(points, self.landmarks, products, self.width))
        return whole(with_ones(features), exact_bits(*self.rows.shape))


def degrees_of_freedom(n_rows: int, n_columns: int, n_classes: int) -> float:
    """More rows can afford a finer model, but even few rows need enough degrees to follow their columns."""
    of_columns = min(3 * n_columns, max(60, 4.5 * np.sqrt(n_columns))) * (n_classes - 1) ** (1 / 3)
    return max(1.3 * (n_rows * (n_classes - 1)) ** 0.4, min(of_columns, 0.35 * n_rows))


def cap(n_rows: int, n_classes: int) -> float:
    """Return the `VoteRule`'s cap. Where a class has few rows, a tight one would cost much and gain little."""
    return 1.1 * (1 + 100 * n_classes / n_rows)


def _kernel(points: np.ndarray, landmarks: np.ndarray, products: np.ndarray, width: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        squares = (points * points).sum(axis=1, keepdims=True) + row_squares(landmarks) - 2 * products
        return np.exp(-squares.clip(0) / width)


def _penalty(variances: np.ndarray, degrees: float) -> float:
    def excess(log_penalty: float) -> float:
        return np.sum(variances / (variances + np.exp(log_penalty))) - degrees

    return np.exp(optimize.brentq(excess, np.log(variances.min()) - 5, np.log(variances.sum() / degrees) + 1))


def _blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS)]
