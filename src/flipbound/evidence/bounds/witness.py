"""Upper bounds: count the rows that a hyperplane gets wrong. See docs/reference/evidence.md, "Upper bounds: witnesses".

A hyperplane is an array of d coefficients followed by the intercept. Each score is taken in floating point
with an error bound, and exactly where that does not decide its sign.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.evidence.rounding import EPSILON, UNDERFLOW
from flipbound.utils.matrices import Matrix, dense, largest_cells

NEAR_OVERFLOW = 1e300
CELLS_AT_ONCE = 1 << 18  # rows x hyperplanes scored in one piece: stays in the cache
REJECTED = -1  # in place of a number of errors


def count_errors(problem: Problem, hyperplanes: Sequence[np.ndarray], exactly: bool = True) -> list[int]:
    """Each hyperplane's wrong training rows; `REJECTED` if it is not finite or has a row on it.

    Unless ``exactly``, a row within the error bound of a hyperplane counts as on it.
    """
    counts = np.full(len(hyperplanes), REJECTED)
    finite = [index for index, hyperplane in enumerate(hyperplanes) if np.isfinite(hyperplane).all()]
    if not finite:
        return counts.tolist()
    stacked = np.array([hyperplanes[i] for i in finite])
    errors, has_no_row_on_it, done = np.zeros(len(finite), np.int64), np.ones(len(finite), bool), 0
    for signs in _sides_in_pieces(problem, problem.X, problem.largest, stacked, exactly):
        errors += (signs != problem.y[done : done + len(signs), None]).sum(axis=0)
        has_no_row_on_it &= signs.all(axis=0)
        done += len(signs)
    counts[finite] = np.where(has_no_row_on_it, errors, REJECTED)
    return counts.tolist()


def wrong_rows(problem: Problem, hyperplane: np.ndarray) -> np.ndarray:
    """Positions of the rows to relabel so that the hyperplane fits every label."""
    signs = np.vstack(list(_sides_in_pieces(problem, problem.X, problem.largest, hyperplane[None])))
    return np.flatnonzero(signs[:, 0] != problem.y)


def gives_desired_class(problem: Problem, hyperplane: np.ndarray, target: Target) -> bool:
    """Whether t·θ > 0."""
    return bool(sides(problem, target.x[None], hyperplane[None])[0, 0] == target.sign)


def sides(problem: Problem, X: Matrix, hyperplanes: np.ndarray) -> np.ndarray:
    """The side (+1, -1, or 0 for on it) of each finite hyperplane that each row of X lies on: (rows, hyperplanes)."""
    if X.shape[0] == 0:
        return np.zeros((0, len(hyperplanes)), np.int8)
    largest = largest_cells(X)
    return np.vstack(list(_sides_in_pieces(problem, X, largest, hyperplanes)))


def _sides_in_pieces(
    problem: Problem, X: Matrix, largest: np.ndarray, hyperplanes: np.ndarray, exactly: bool = True
) -> Iterator[np.ndarray]:
    """Signs of the scores, in pieces of shape (some rows, hyperplanes). ``largest`` bounds |X| by column.

    A sign is settled by the first of three tests that can: an error bound for all rows at once, one for the row
    itself and, if ``exactly``, rational arithmetic. A sign that none of them settles is 0.
    """
    weights, intercepts = np.ascontiguousarray(hyperplanes[:, :-1].T), hyperplanes[:, -1]
    abs_weights = np.abs(weights)
    # Twice the textbook bound for a dot product in any order, plus the rounding of decimal cells.
    # The intercept needs none: it is added last, and one rounding changes no sign.
    relative_error = (X.shape[1] + 3) * EPSILON

    def certain_signs(scores: np.ndarray, abs_cells: Matrix) -> np.ndarray:
        error_bound = relative_error * (abs_cells @ abs_weights) + UNDERFLOW
        error_bound[error_bound > relative_error * NEAR_OVERFLOW] = np.inf
        return (scores > error_bound).view(np.int8) - (scores < -error_bound).view(np.int8)

    rows_at_once = max(256, CELLS_AT_ONCE // len(hyperplanes))
    for start in range(0, X.shape[0], rows_at_once):
        rows = X[start : start + rows_at_once]
        with np.errstate(all="ignore"):  # an overflow makes the error bound infinite, which decides nothing
            scores = rows @ weights
            scores += intercepts
            signs = certain_signs(scores, largest)
            if not signs.all():
                undecided = np.flatnonzero(~signs.all(axis=1))
                signs[undecided] = certain_signs(scores[undecided], abs(rows[undecided]))
                if exactly:
                    for i, j in np.argwhere(signs == 0):
                        signs[i, j] = _exact_side(problem, dense(rows[i : i + 1])[0], hyperplanes[j])
        yield signs


def _exact_side(problem: Problem, x: np.ndarray, hyperplane: np.ndarray) -> int:
    columns = np.flatnonzero(x)
    terms = zip(problem.exact_values(x[columns], columns), hyperplane[columns].tolist(), strict=True)
    score = sum((value * Fraction(weight) for value, weight in terms), Fraction(hyperplane[-1]))
    return (score > 0) - (score < 0)
