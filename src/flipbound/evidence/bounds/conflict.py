"""Decide whether a list of members is a conflict: whether some λ >= 0, not all 0, has Σ λ_i z_i = 0.

Members are numbered as in the evidence files: i is the i-th training row, counting from 1,
-i is that row with its label flipped, and 0 is the target.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import flint
import numpy as np

from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.evidence.rounding import EPSILON, UNDERFLOW
from flipbound.utils.matrices import dense

WIDE_EPSILON = float(np.finfo(np.longdouble).eps)
CELLS_AT_ONCE = 1 << 19  # conflicts x members x columns gathered in one piece


def are_conflicts(problem: Problem, target: Target | None, conflicts: Sequence[np.ndarray]) -> np.ndarray:
    """One verdict for each list of members. True is a proof; False may also mean a reducible list."""
    m, d = problem.X.shape
    by_size = defaultdict(list)
    for index, members in enumerate(conflicts):
        by_size[len(members)].append(index)
    verdicts = np.zeros(len(conflicts), bool)
    for size, indices in by_size.items():
        if not 2 <= size <= d + 2:
            continue
        at_once = max(1, CELLS_AT_ONCE // (size * d))
        for start in range(0, len(indices), at_once):
            piece = np.array(indices[start : start + at_once])
            members = np.sort([conflicts[i] for i in piece], axis=1)
            sound = (members[:, 0] >= -m) & (members[:, -1] <= m) & np.diff(members).all(axis=1)
            if target is None:
                sound &= members.all(axis=1)
            if sound.any():
                verdicts[piece[sound]] = _same_size(problem, target, members[sound])
    return verdicts


def _same_size(problem: Problem, target: Target | None, members: np.ndarray) -> np.ndarray:
    n, size = members.shape
    rows = np.abs(members) - 1
    gathered = problem.X[rows.ravel()]
    if isinstance(gathered, np.ndarray):
        columns = np.arange(gathered.shape[1])
    else:
        columns = np.union1d(gathered.indices, np.flatnonzero(target.x) if target else []).astype(int)
        gathered = gathered[:, columns]
    x = dense(gathered).reshape(n, size, len(columns))
    signs = np.sign(members) * problem.y[rows]
    if target is not None:
        x[members == 0], signs[members == 0] = target.x[columns], target.sign

    # A column with one value on all members gives a multiple of the intercept's equation.
    varies = (x != x[:, :1]).any(axis=1)
    # The enclosure needs every remaining equation: a square part of a taller system proves nothing.
    square = np.flatnonzero(varies.sum(axis=1) == size - 2)
    verdicts = np.zeros(n, bool)
    equations = np.ones((len(square), size - 1, size))
    equations[:, 1:] = x[square].transpose(0, 2, 1)[varies[square]].reshape(len(square), size - 2, size)
    verdicts[square] = _enclose(equations * signs[square, None, :])
    for i in np.flatnonzero(~verdicts):
        kept = varies[i]
        verdicts[i] = _solve_exactly(problem, x[i][:, kept], columns[kept], signs[i], members[i] == 0)
    return verdicts


def _enclose(equations: np.ndarray) -> np.ndarray:
    """Which systems of shape (k, k + 1) provably have a positive solution, with the last λ fixed at 1."""
    k = equations.shape[1]
    A, b = equations[:, :, :-1], -equations[:, :, -1:]
    rounding = (k + 3) * EPSILON  # twice what k products, a sum and the rounding of decimal cells can lose
    with np.errstate(all="ignore"):
        singular = np.linalg.slogdet(A)[0] == 0
        R = np.linalg.inv(np.where(singular[:, None, None], np.eye(k), A))
        solution = R @ b
        solution += R @ (b - A @ solution)
        size_R, size_A = np.abs(R), np.abs(A)
        contraction = np.abs(np.eye(k) - R @ A).sum(axis=2, keepdims=True)
        contraction += rounding * (size_R @ size_A.sum(axis=2, keepdims=True))
        # The residual limits the enclosure, so it is summed in the widest type that the machine has.
        residual = np.abs(b - np.einsum("nij,njk->nik", A, solution, dtype=np.longdouble)).astype(float)
        residual += (EPSILON + (k + 3) * WIDE_EPSILON) * (np.abs(b) + size_A @ np.abs(solution)) + UNDERFLOW
        distance = (size_R @ residual).max(axis=(1, 2)) + UNDERFLOW
        # With ‖I - RA‖ <= 1/2 the true λ is within twice `distance`. The margins, 0.4 and 3, cover
        # the rounding of these sums of non-negative terms. A NaN fails both comparisons.
        return (contraction.max(axis=(1, 2)) < 0.4) & (solution.min(axis=(1, 2)) > 3 * distance)


def _solve_exactly(
    problem: Problem, x: np.ndarray, columns: np.ndarray, signs: np.ndarray, is_target: np.ndarray
) -> bool:
    """Solve in integers. Scaling an equation, or a member by a positive number, changes no sign."""
    scale = problem.decimal_scale[columns]
    training = np.where(is_target[:, None], 0.0, x)
    whole = np.rint(training * scale).astype(np.int64)
    common = np.maximum(np.gcd.reduce(whole, axis=0), 1)
    equations = (whole // common * signs[:, None]).T.tolist()
    units = list(zip(map(int, scale), common.tolist(), strict=True))  # a cell is multiplied by a / b
    for j in np.flatnonzero(scale == 0):
        ratios = [value.as_integer_ratio() for value in (training[:, j] * signs).tolist()]
        power = max(denominator for _, denominator in ratios)
        equations[j] = [numerator * (power // denominator) for numerator, denominator in ratios]
        units[j] = power, 1
    equations.append(signs.tolist())

    for i in np.flatnonzero(is_target):
        cells = zip(problem.exact(x[i], columns), units, strict=True)
        ratios = [(cell.numerator * a, cell.denominator * b) for cell, (a, b) in cells] + [(1, 1)]
        factor = int(signs[i]) * math.lcm(*(b // math.gcd(a, b) for a, b in ratios))
        for equation, (a, b) in zip(equations, ratios, strict=True):
            equation[i] = a * factor // b

    basis, nullity = flint.fmpz_mat(equations).nullspace()
    if nullity != 1:
        return False
    solution = [basis[i, 0] for i in range(len(signs))]
    return min(solution) >= 0 or max(solution) <= 0
