"""The HiGHS adapter. A solution is a hint for the checker; no status is taken as proof."""

from dataclasses import dataclass

import highspy
import numpy as np
from scipy import sparse

from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix


def maximise(
    objective: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    matrix: Matrix,
    limit: np.ndarray,
    deadline: Deadline,
    **options: float | str,
) -> np.ndarray | None:
    """The x between ``lower`` and ``upper`` with ``matrix @ x <= limit`` that maximises ``gain @ x``."""
    highs = _run(-objective, lower, upper, matrix, limit, None, deadline, options)
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    return np.array(highs.getSolution().col_value)


@dataclass(frozen=True, eq=False)
class Incumbent:
    x: np.ndarray | None  # the best solution found, within the solver's tolerances
    bound: float  # the solver's own lower bound on the cost; infinite if it finds the program infeasible
    finished: bool


def minimise_mixed(
    cost: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    matrix: Matrix,
    limit: np.ndarray,
    whole: np.ndarray,
    deadline: Deadline,
    **options: float | str,
) -> Incumbent:
    """As `maximise`, but the variables marked ``whole`` are integers."""
    highs = _run(cost, lower, upper, matrix, limit, whole, deadline, options)
    solution, status = highs.getSolution(), highs.getModelStatus()
    if status == highspy.HighsModelStatus.kInfeasible:
        return Incumbent(None, np.inf, True)
    x = np.array(solution.col_value) if solution.value_valid else None
    return Incumbent(x, highs.getInfo().mip_dual_bound, status == highspy.HighsModelStatus.kOptimal)


def _run(
    cost: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    matrix: Matrix,
    limit: np.ndarray,
    whole: np.ndarray | None,
    deadline: Deadline,
    options: dict[str, float | str],
) -> highspy.Highs:
    columns = sparse.csc_array(matrix)
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = columns.shape
    lp.col_cost_, lp.col_lower_, lp.col_upper_ = cost, lower, upper
    lp.row_lower_, lp.row_upper_ = np.full(len(limit), -np.inf), limit
    lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = (
        columns.indptr,
        columns.indices,
        columns.data,
    )
    if whole is not None:
        lp.integrality_ = [highspy.HighsVarType(int(marked)) for marked in whole]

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
    return highs
