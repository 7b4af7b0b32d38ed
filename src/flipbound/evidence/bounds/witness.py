"""Upper bounds: count the rows that a hyperplane gets wrong.

A hyperplane is an array of d coefficients followed by the intercept.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.rounding import EPSILON, UNDERFLOW
from flipbound.utils.matrices import Matrix, dense

NEAR_OVERFLOW = 1e300
CELLS_AT_ONCE = 1 << 18  # rows x hyperplanes scored in one piece: stays in the cache


def _exact_side(problem: Problem, x: np.ndarray, hyperplane: np.ndarray) -> int:
    columns = np.flatnonzero(x)
    terms = zip(problem.exact(x[columns], columns), hyperplane[columns].tolist(), strict=True)
    score = sum((value * Fraction(weight) for value, weight in terms), Fraction(hyperplane[-1]))
    return (score > 0) - (score < 0)


def _sides(
    problem: Problem, X: Matrix, largest: np.ndarray, hyperplanes: np.ndarray, exactly: bool = True
) -> Iterator[np.ndarray]:
    """Exact signs of the scores, in pieces of shape (some rows, hyperplanes). ``largest`` bounds |X| by column.

    Unless ``exactly``, a score within rounding of 0 is reported as 0.
    """
    weights, intercepts = np.ascontiguousarray(hyperplanes[:, :-1].T), hyperplanes[:, -1]
    # Twice the textbook bound for a dot product in any order, plus the rounding of decimal cells.
    rounding = (X.shape[1] + 3) * EPSILON
    height = max(256, CELLS_AT_ONCE // len(hyperplanes))
    sizes = np.abs(weights)

    def decide(scores: np.ndarray, cells: Matrix) -> np.ndarray:
        error_bound = rounding * (cells @ sizes + np.abs(intercepts)) + UNDERFLOW
        error_bound[error_bound > rounding * NEAR_OVERFLOW] = np.inf
        return (scores > error_bound).view(np.int8) - (scores < -error_bound).view(np.int8)

    for start in range(0, X.shape[0], height):
        rows = X[start : start + height]
        with np.errstate(all="ignore"):  # an overflow makes the error bound infinite, which decides nothing
            scores = rows @ weights
            scores += intercepts
            signs = decide(scores, largest)
            if not signs.all():
                unsure = np.flatnonzero(~signs.all(axis=1))
                signs[unsure] = decide(scores[unsure], abs(rows[unsure]))
                for i, j in np.argwhere(signs == 0) if exactly else ():
                    signs[i, j] = _exact_side(problem, dense(rows[i : i + 1])[0], hyperplanes[j])
        yield signs


def sides(problem: Problem, X: Matrix, hyperplanes: np.ndarray) -> np.ndarray:
    """The side (+1, -1, or 0 for on it) of each finite hyperplane that each row of X lies on: (rows, hyperplanes)."""
    if X.shape[0] == 0:
        return np.zeros((0, len(hyperplanes)), np.int8)
    largest = dense(abs(X).max(axis=0)).ravel()
    return np.vstack(list(_sides(problem, X, largest, hyperplanes)))


def count_errors(problem: Problem, hyperplanes: Sequence[np.ndarray], exactly: bool = True) -> list[int]:
    """Wrong training rows for each hyperplane; -1 for a hyperplane that is not finite or has a row on it."""
    counts = np.full(len(hyperplanes), -1)
    finite = [index for index, hyperplane in enumerate(hyperplanes) if np.isfinite(hyperplane).all()]
    if finite:
        errors, strict, done = np.zeros(len(finite), np.int64), np.ones(len(finite), bool), 0
        for signs in _sides(problem, problem.X, problem.largest, np.array([hyperplanes[i] for i in finite]), exactly):
            errors += (signs != problem.y[done : done + len(signs), None]).sum(axis=0)
            strict &= signs.all(axis=0)
            done += len(signs)
        counts[finite] = np.where(strict, errors, -1)
    return counts.tolist()


def wrong_rows(problem: Problem, hyperplane: np.ndarray) -> np.ndarray:
    """Positions of the rows to relabel so that the hyperplane fits every label."""
    signs = np.vstack(list(_sides(problem, problem.X, problem.largest, hyperplane[None])))
    return np.flatnonzero(signs[:, 0] != problem.y)
