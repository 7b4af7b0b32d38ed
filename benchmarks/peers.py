"""What flipbound is measured against. Both work on standardised rows, one target at a time."""

import math
import warnings

import highspy
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier

FITS = 10
MARGIN = 1e-3  # with weights in [-1, 1]. The paper's 1e-10 is under HiGHS's tolerance, and lets w = 0 through


def recount(X: np.ndarray, y: np.ndarray, target: np.ndarray, desired: int, plane: np.ndarray) -> int | None:
    """The plane's errors, if it gives the target its class."""
    if desired * (target @ plane[:-1] + plane[-1]) <= 0:
        return None
    return int((y * (X @ plane[:-1] + plane[-1]) <= 0).sum())


def paper_upper(X: np.ndarray, y: np.ndarray, target: np.ndarray, desired: int) -> int | None:
    """RobustRange's Algorithm 1: the best of ten hinge-loss SGD fits, with m + 1 copies of the target added."""
    rows = np.vstack([X, np.tile(target, (len(y) + 1, 1))])
    labels = np.append(y, np.full(len(y) + 1, desired))
    counts = []
    for seed in range(FITS):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = SGDClassifier(loss="hinge", random_state=seed).fit(rows, labels)
        counts.append(recount(X, y, target, desired, np.append(model.coef_[0], model.intercept_)))
    return min((count for count in counts if count is not None), default=None)


def big_m(X: np.ndarray, y: np.ndarray, target: np.ndarray, desired: int, seconds: float) -> tuple[int, int | None]:
    """HiGHS's own lower bound, which nothing checks, and the recounted errors of its best plane."""
    m, k = len(y), X.shape[1] + 1
    rows = np.column_stack([np.vstack([X, target]), np.ones(m + 1)]) * np.append(y, desired)[:, None]
    switches = sparse.diags_array(np.abs(rows[:m]).sum(axis=1) + MARGIN, shape=(m + 1, m))  # the least valid M
    matrix = sparse.hstack([sparse.csc_array(rows), switches], format="csc")
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.col_cost_ = np.append(np.zeros(k), np.ones(m))
    lp.col_lower_, lp.col_upper_ = np.append(-np.ones(k), np.zeros(m)), np.ones(k + m)
    lp.row_lower_, lp.row_upper_ = np.full(m + 1, MARGIN), np.full(m + 1, np.inf)
    lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
    lp.integrality_ = [highspy.HighsVarType.kContinuous] * k + [highspy.HighsVarType.kInteger] * m
    highs = highspy.Highs()
    for name, value in {"output_flag": False, "threads": 1, "time_limit": seconds}.items():
        highs.setOptionValue(name, value)
    highs.passModel(lp)
    highs.run()
    solution = highs.getSolution()
    upper = recount(X, y, target, desired, np.array(solution.col_value[:k])) if solution.value_valid else None
    return math.ceil(max(highs.getInfo().mip_dual_bound, 0) - 1e-6), upper
