"""`Envelope`'s sum over the rows for the logistic loss, compiled, for many points on rows that are mostly zeros.

One-hot tables spend most of a proof here. One pass over the stored cells serves all points, and is several times as
fast as two dense products with NumPy's passes in between. It takes longer to load than a small table takes in all.
"""

import numpy as np
from scipy import sparse

from flipbound.utils.jit import aligned, compiled, padded, subroutine

ONE, FURTHEST = np.float32(1), np.float32(20)  # beyond this margin a slope is 0 or 1 in single precision
SQUARINGS = 4
# Taylor's series for the 16th root of exp, from its highest power down.
SERIES = tuple(np.float32(2.0 ** (-SQUARINGS * n) / np.prod(np.arange(1, n + 1))) for n in range(9, -1, -1))
BLOCK = 512  # rows that are added up in single precision


def row_totals(X: sparse.csr_array, rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' part of the energy at each point, and of its gradient. ``rows`` are the envelope's."""
    n, d = points.shape
    across, gradients, scratch = aligned(d, padded(n)), aligned(d, padded(n)), aligned(2, padded(n))
    across[:, :n], totals = points.T, np.zeros(padded(n))
    _add_rows(X.indptr, X.indices, X.data, rows, across, scratch[0], scratch[1], totals, gradients)
    return totals[:n], gradients.T[:n]


@subroutine
def _exp(x: np.float32) -> np.float32:
    """The compiler cannot vectorise the library's own."""
    x, root = min(max(x, -FURTHEST), FURTHEST), SERIES[0]
    for coefficient in SERIES[1:]:
        root = root * x + coefficient
    for _ in range(SQUARINGS):
        root *= root
    return root


@compiled
def _add_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    moves: np.ndarray,
    values: np.ndarray,
    totals: np.ndarray,
    gradients: np.ndarray,
) -> None:
    n, m = len(moves), len(starts) - 1
    for row in range(m):
        low, high, label, score = rows[0, row], rows[1, row], rows[2, row], rows[3, row]
        clean_slope, weight = rows[4, row], rows[5, row]
        for i in range(n):
            moves[i] = 0
        for place in range(starts[row], starts[row + 1]):
            cell, column = cells[place], points[columns[place]]
            for i in range(n):
                moves[i] += cell * column[i]
        for i in range(n):
            u = moves[i]
            touching = min(max(u, low), high)
            misfit = ONE / (ONE + _exp(label * (score + touching)))
            rise = -label * misfit - clean_slope
            slope = rise + touching * misfit * (ONE - misfit)
            values[i] += weight * (touching * rise + slope * (u - touching))
            moves[i] = weight * slope
        for place in range(starts[row], starts[row + 1]):
            cell, column = cells[place], gradients[columns[place]]
            for i in range(n):
                column[i] += cell * moves[i]
        if row % BLOCK == BLOCK - 1 or row == m - 1:
            for i in range(n):
                totals[i] += values[i]
                values[i] = 0
