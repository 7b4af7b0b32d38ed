"""Decide whether a list of members is a conflict. See docs/reference/evidence.md, "Lower bounds: proofs".

It is one if some λ >= 0, not all 0, has Σ λ_i z_i = 0, where z_i = y_i (x_i, 1). No hyperplane then scores all
members positive, as the scores weighted by λ add up to 0. There is an equation for the intercept and one for each
column, and a λ for each member.

Members are numbered as in the evidence files: i is the i-th training row, counting from 1, -i is that row with
its label flipped, and 0 is the target.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import flint
import numpy as np

from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.evidence.rounding import EPSILON, UNDERFLOW
from flipbound.utils.matrices import dense

TARGET = 0  # its number as a member
WIDE_EPSILON = float(np.finfo(np.longdouble).eps)
CELLS_AT_ONCE = 1 << 19  # conflicts x members x columns gathered in one piece


def are_conflicts(problem: Problem, target: Target | None, conflicts: Sequence[np.ndarray]) -> np.ndarray:
    """One verdict for each list of members. True is a proof; False may also mean that λ is not unique up to scale."""
    d = problem.X.shape[1]
    by_size = defaultdict(list)
    for index, members in enumerate(conflicts):
        by_size[len(members)].append(index)
    verdicts = np.zeros(len(conflicts), bool)
    for size, indices in by_size.items():
        if not 2 <= size <= d + 2:  # one member is never 0, and d + 1 equations cannot fix the ratios of more
            continue
        at_once = max(1, CELLS_AT_ONCE // (size * d))
        for start in range(0, len(indices), at_once):
            piece = np.array(indices[start : start + at_once])
            members = np.sort([conflicts[i] for i in piece], axis=1)
            valid = _exist_and_differ(problem, target, members)
            if valid.any():
                verdicts[piece[valid]] = _have_solutions(problem, target, members[valid])
    return verdicts


def _exist_and_differ(problem: Problem, target: Target | None, members: np.ndarray) -> np.ndarray:
    """For sorted lists of one size."""
    m = len(problem.y)
    exist = (members[:, 0] >= -m) & (members[:, -1] <= m)
    if target is None:
        exist &= (members != TARGET).all(axis=1)
    return exist & (np.diff(members) != 0).all(axis=1)


def _have_solutions(problem: Problem, target: Target | None, members: np.ndarray) -> np.ndarray:
    """For lists of one size: in floating point where that decides, and otherwise in integers."""
    n, size = members.shape
    x, signs, columns = _features_and_signs(problem, target, members)
    # A column that is constant on the members gives a multiple of the intercept's equation, and is dropped.
    varies = (x != x[:, :1]).any(axis=1)

    # The enclosure needs every remaining equation: a square part of a taller system proves nothing.
    square = np.flatnonzero(varies.sum(axis=1) == size - 2)
    equations = np.ones((len(square), size - 1, size))  # the first, which stays all ones, is the intercept's
    equations[:, 1:] = x[square].transpose(0, 2, 1)[varies[square]].reshape(len(square), size - 2, size)
    verdicts = np.zeros(n, bool)
    verdicts[square] = _enclose(equations * signs[square, None, :])

    for i in np.flatnonzero(~verdicts):
        kept = varies[i]
        verdicts[i] = _solve_exactly(problem, x[i][:, kept], columns[kept], signs[i], members[i] == TARGET)
    return verdicts


def _features_and_signs(
    problem: Problem, target: Target | None, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x of shape (lists, members, columns), each member's sign, and those columns: of sparse rows, the ones in use."""
    rows = np.abs(members) - 1  # the target reads the last row, and is written over below
    gathered = problem.X[rows.ravel()]
    if isinstance(gathered, np.ndarray):
        columns = np.arange(gathered.shape[1])
    else:
        columns = np.union1d(gathered.indices, np.flatnonzero(target.x) if target else []).astype(int)
        gathered = gathered[:, columns]
    x = dense(gathered).reshape(*members.shape, len(columns))
    signs = np.sign(members) * problem.y[rows]
    if target is not None:
        x[members == TARGET] = target.x[columns]
        signs[members == TARGET] = target.sign
    return x, signs, columns


def _enclose(equations: np.ndarray) -> np.ndarray:
    """Which systems of shape (k, k + 1) provably have a strictly positive solution.

    Fixing the last λ at 1 leaves a square system A λ = b. For any R and any guess, in the maximum norm,

        ‖I - RA‖ <= 1/2   gives   ‖λ - guess‖ <= 2 ‖R (b - A guess)‖.

    R is a computed inverse, and need not be accurate. Both norms are bounded with their rounding errors.
    """
    k = equations.shape[1]
    A, b = equations[:, :, :-1], -equations[:, :, -1:]
    with np.errstate(all="ignore"):
        singular = np.linalg.slogdet(A)[0] == 0
        R = np.linalg.inv(np.where(singular[:, None, None], np.eye(k), A))
        guess = R @ b
        guess += R @ (b - A @ guess)
        abs_R, abs_A = np.abs(R), np.abs(A)

        relative_error = (k + 3) * EPSILON  # twice what k products, a sum and the rounding of decimal cells can lose
        row_sums = np.abs(np.eye(k) - R @ A).sum(axis=2, keepdims=True)
        row_sums += relative_error * (abs_R @ abs_A.sum(axis=2, keepdims=True))
        contraction = row_sums.max(axis=(1, 2))  # ‖I - RA‖

        # The residual limits the enclosure, so it is summed in the widest type that the machine has.
        residual = np.abs(b - np.einsum("nij,njk->nik", A, guess, dtype=np.longdouble)).astype(float)
        residual += (EPSILON + (k + 3) * WIDE_EPSILON) * (np.abs(b) + abs_A @ np.abs(guess)) + UNDERFLOW
        correction = (abs_R @ residual).max(axis=(1, 2)) + UNDERFLOW  # ‖R (b - A guess)‖

        # 0.4 for 1/2 and 3 for 2 cover the rounding of these sums of non-negative terms. A NaN fails both tests.
        return (contraction < 0.4) & (guess.min(axis=(1, 2)) > 3 * correction)


def _solve_exactly(
    problem: Problem, x: np.ndarray, columns: np.ndarray, signs: np.ndarray, is_target: np.ndarray
) -> bool:
    """Solve in integers. Scaling an equation, or a member by a positive number, changes no sign of λ."""
    training = np.where(is_target[:, None], 0.0, x)
    equations, multipliers = _whole_equations(training, signs, problem.decimal_scale[columns])
    equations.append(signs.tolist())  # the intercept's

    # The target's cells may have finer digits than its columns, so it is scaled as a member until they are whole.
    for i in np.flatnonzero(is_target):
        cells = zip(problem.exact_values(x[i], columns), multipliers, strict=True)
        ratios = [(cell.numerator * top, cell.denominator * bottom) for cell, (top, bottom) in cells] + [(1, 1)]
        factor = int(signs[i]) * math.lcm(*(bottom // math.gcd(top, bottom) for top, bottom in ratios))
        for equation, (top, bottom) in zip(equations, ratios, strict=True):
            equation[i] = top * factor // bottom

    basis, nullity = flint.fmpz_mat(equations).nullspace()
    if nullity != 1:
        return False
    solution = [basis[i, 0] for i in range(len(signs))]
    return min(solution) >= 0 or max(solution) <= 0


def _whole_equations(
    x: np.ndarray, signs: np.ndarray, decimal_scale: np.ndarray
) -> tuple[list[list[int]], list[tuple[int, int]]]:
    """Each column's equation in whole numbers, and the numerator and denominator that it was multiplied by."""
    whole = np.rint(x * decimal_scale).astype(np.int64)
    divisors = np.maximum(np.gcd.reduce(whole, axis=0), 1)
    equations = (whole // divisors * signs[:, None]).T.tolist()
    multipliers = list(zip(map(int, decimal_scale), divisors.tolist(), strict=True))
    for j in np.flatnonzero(decimal_scale == 0):  # binary values, whose denominators are powers of two
        ratios = [value.as_integer_ratio() for value in (x[:, j] * signs).tolist()]
        power = max(bottom for _, bottom in ratios)
        equations[j] = [top * (power // bottom) for top, bottom in ratios]
        multipliers[j] = power, 1
    return equations, multipliers
