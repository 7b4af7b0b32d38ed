"""The two sides of Gordan's alternative: a direction that gets all rows right, or a conflict among them.

Exactly one of the two exists. So where a proof runs out of conflicts, there is a hyperplane that may be a better
witness. See docs/reference/methods.md, "`bounds`: upper bounds".
"""

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from flipbound._bounds.solvers.highs import maximise
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import unit

RESIDUAL = 1e-12  # unit rows that sum to less than this are taken to sum to zero
SMALLEST_SHARE = 1e-11  # a smaller λ is rounding noise


def separate(rows: np.ndarray, deadline: Deadline) -> np.ndarray | None:
    """The direction in the unit box with the widest margin, by LP; None if that margin is not positive."""
    n, k = rows.shape
    solution = maximise(
        np.eye(1, k + 1, k)[0],
        -np.ones(k + 1),
        np.ones(k + 1),
        np.hstack([-rows, np.ones((n, 1))]),
        np.zeros(n),
        deadline,
        presolve="off",
        primal_feasibility_tolerance=1e-10,  # the least that HiGHS allows: margins can be thin
        dual_feasibility_tolerance=1e-10,
        small_matrix_value=1e-12,
    )
    if solution is None or (margin := (rows @ solution[:k]).min()) <= 0:
        return None
    # An LP's hyperplane runs exactly midway between rows, which on a grid is right through other targets.
    return solution[:k] + 0.1 * margin * unit(np.sin(np.arange(1, k + 1)))


def find_conflict(rows: np.ndarray) -> np.ndarray | None:
    """Positions of rows that form an irreducible conflict, by non-negative least squares."""
    n, k = rows.shape
    if n == 0:  # SciPy's nnls corrupts memory on an empty matrix
        return None
    try:
        shares, residual = nnls(np.vstack([rows.T, np.ones(n)]), np.eye(1, k + 1, k)[0], maxiter=10 * (n + k))
    except RuntimeError:  # it cycled
        return None
    return np.flatnonzero(shares > SMALLEST_SHARE) if residual < RESIDUAL else None


def fit_hinge(rows: np.ndarray, start: np.ndarray, steps: int, deadline: Deadline) -> np.ndarray:
    """Minimise Σ max(0, 1 - z·θ)² by Newton's method, stopping once every row is right.

    With hundreds of columns this is far faster than an LP. If the rows cannot be separated, those that
    score under 1 at the minimum hold a conflict.
    """
    theta, scores = start, rows @ start
    for _ in range(steps):
        if scores.min() > 0 or deadline.passed:
            break
        active = scores < 1
        near = rows[active]
        curvature = near.T @ near + 1e-10 * np.eye(len(theta))
        step = linalg.cho_solve(linalg.cho_factor(curvature), near.T @ (1 - scores[active]))
        slopes, length = rows @ step, 1.0
        for _ in range(8):  # Newton again, on the piecewise quadratic along the step
            shortfall = np.maximum(1 - scores - length * slopes, 0)
            length += slopes @ shortfall / (slopes**2 @ (shortfall > 0) + 1e-300)
        theta, scores = theta + length * step, scores + length * slopes
        if ((scores < 1) == active).all():
            break
    return theta
