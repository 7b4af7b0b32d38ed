"""The HiGHS adapter. A solution is a hint for the checker; any status but "optimal" gives None."""

import highspy
import numpy as np
from scipy import sparse

from .deadline import Deadline
from .matrices import Matrix


def maximise(
    gain: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    matrix: Matrix,
    limit: np.ndarray,
    deadline: Deadline,
    **options: float | str,
) -> np.ndarray | None:
    """The x between ``lower`` and ``upper`` with ``matrix @ x <= limit`` that maximises ``gain @ x``."""
    columns = sparse.csc_array(matrix)
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = columns.shape
    lp.col_cost_, lp.col_lower_, lp.col_upper_ = -gain, lower, upper
    lp.row_lower_, lp.row_upper_ = np.full(len(limit), -np.inf), limit
    lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = (
        columns.indptr,
        columns.indices,
        columns.data,
    )

    highs = highspy.Highs()
    for name, value in {
        "output_flag": False,
        "threads": 1,
        "time_limit": deadline.remaining,
        **options,
    }.items():
        if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise ValueError(f"HiGHS does not accept {name}={value!r}")
    highs.passModel(lp)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    return np.array(highs.getSolution().col_value)
