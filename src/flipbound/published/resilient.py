"""The three programs of "Resilient Linear Classification", on HiGHS. They are references for small tables.

Each finds h and e >= 0 with y (x, 1)·h >= 1 - e. The SVM minimises Σe. The 0-1 programs minimise Σz, with z
binary and e <= δz; the majority one also caps Σz in each class. Rows are taken as they are, unscaled.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from flipbound._bounds.solvers.highs import maximise, minimise_mixed
from flipbound.resilient.guarantees import majority_cap
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix, signed_rows

DELTA = 1e3  # the paper's big M


@dataclass(frozen=True, eq=False)
class Solved:
    plane: np.ndarray | None  # coefficients, then the intercept; None if the solver found none
    finished: bool  # whether the solver claims optimality, or infeasibility. Nothing checks that


def svm(X: Matrix, y: np.ndarray, time_limit: float | None = None) -> Solved:
    """x"""
    m, k = len(y), X.shape[1] + 1
    x = maximise(  # over h, then e
        objective=np.append(np.zeros(k), -np.ones(m)),
        lower=np.append(np.full(k, -np.inf), np.zeros(m)),
        upper=np.full(k + m, np.inf),
        matrix=-sparse.hstack([signed_rows(X, y), sparse.eye_array(m)]),
        limit=-np.ones(m),
        deadline=Deadline.after(time_limit),
    )
    return Solved(None if x is None else x[:k], x is not None)


def zero_one(X: Matrix, y: np.ndarray, time_limit: float | None = None, delta: float = DELTA) -> Solved:
    return _program(X, y, [(y == sign).sum() for sign in (-1, 1)], time_limit, delta)


def majority(X: Matrix, y: np.ndarray, time_limit: float | None = None, delta: float = DELTA) -> Solved:
    return _program(X, y, [majority_cap((y == sign).sum()) for sign in (-1, 1)], time_limit, delta)


def _program(X: Matrix, y: np.ndarray, caps: list[int], time_limit: float | None, delta: float) -> Solved:
    (m, k), eye = (len(y), X.shape[1] + 1), sparse.eye_array(len(y))
    classes = sparse.csr_array(np.array([y < 0, y > 0], float))
    matrix = sparse.block_array([[-signed_rows(X, y), -eye, None], [None, eye, -delta * eye], [None, None, classes]])
    whole = np.arange(k + 2 * m) >= k + m
    found = minimise_mixed(  # over h, then e, then z
        cost=whole.astype(float),
        lower=np.append(np.full(k, -np.inf), np.zeros(2 * m)),
        upper=np.where(whole, 1, np.inf),
        matrix=matrix,
        limit=np.concatenate([-np.ones(m), np.zeros(m), caps]),
        whole=whole,
        deadline=Deadline.after(time_limit),
    )
    return Solved(None if found.x is None else found.x[:k], found.finished)
