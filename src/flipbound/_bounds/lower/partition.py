"""Split many rows into blocks that each keep both classes but need fewer dimensions.

A conflict takes about as many rows as its block has dimensions. Splitting on a category or a mostly
constant column removes dimensions from both halves, which random blocks never do.

See docs/reference/methods.md, "`bounds`: lower bounds".
"""

import numpy as np

from flipbound._bounds.lower.tree import TREE_COLUMNS
from flipbound.evidence.bounds.problem import Problem
from flipbound.utils.matrices import dense, used_columns

WHOLE_ROWS = 1500  # up to here the rows stay together, as only then can a proof be exact
BLOCK_ROWS = 800  # larger blocks pack a little better, but the walk needs longer than in proportion
ROWS_PER_DIMENSION = 12  # below this, blocks of noisy rows come close to being separable; twice it for greedy packing
SAMPLE = 2000  # rows that judge a split
SMALLEST_SIDE = 0.15
COMMON = 0.25  # a column that varies on this share of the rows counts as a whole dimension


def partition(problem: Problem, rows: np.ndarray) -> list[np.ndarray]:
    """Blocks of the given rows, in their order."""
    return [rows] if len(rows) <= WHOLE_ROWS else _split(problem, rows)


def _split(problem: Problem, rows: np.ndarray) -> list[np.ndarray]:
    if len(rows) <= BLOCK_ROWS:
        return [rows]
    sampled = rows[:: -(-len(rows) // SAMPLE)]
    columns = used_columns(problem.X[sampled])
    sample = dense(problem.X[sampled][:, columns])
    median = np.sort(sample, axis=0)[len(sample) // 2]
    varies = (sample != median).astype(np.float32)
    two_valued = ((sample == sample.min(axis=0)) | (sample == sample.max(axis=0))).all(axis=0)
    positive = (problem.y[sampled] > 0).astype(np.float32)

    def dimensions(shares: np.ndarray) -> np.ndarray:
        return 2 + np.minimum(np.where(two_valued, np.minimum(shares, 1 - shares), shares) / COMMON, 1).sum(axis=-1)

    def worth(sides: np.ndarray) -> np.ndarray:
        """Mixed pairs over dimensions: roughly, the conflicts that each side can hold."""
        size, positives = sides.sum(axis=0) + 1e-9, positive @ sides
        return positives * (size - positives) / size / dimensions(sides.T @ varies / size[:, None])

    needed = dimensions(varies.mean(axis=0))
    if len(rows) <= needed * (ROWS_PER_DIMENSION if needed <= TREE_COLUMNS else 2 * ROWS_PER_DIMENSION):
        return [rows]
    sides = np.hstack([sample < median, sample > median]).astype(np.float32)
    splits = np.flatnonzero(np.abs(sides.mean(axis=0) - 0.5) < 0.5 - SMALLEST_SIDE)
    if len(splits):
        best = splits[np.argmax(worth(sides[:, splits]) + worth(1 - sides[:, splits]))]
        above, j = divmod(best, len(columns))
        values = dense(problem.X[rows][:, [columns[j]]])[:, 0]
        first = values > median[j] if above else values < median[j]
    else:
        first = np.arange(len(rows)) % 2 == 0
    return _split(problem, rows[first]) + _split(problem, rows[~first])
