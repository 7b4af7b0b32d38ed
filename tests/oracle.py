"""Brute force in exact arithmetic, and tiny problems to try it on. Shares no code with the package."""

import itertools
import math
from fractions import Fraction

import numpy as np


def signed(x, sign):
    """The row sign * (x, 1) in integers, reading 0.1 as one tenth."""
    cells = [Fraction(repr(float(value))) for value in x] + [Fraction(1)]
    scale = math.lcm(*(cell.denominator for cell in cells))
    return tuple(int(cell * scale) * int(sign) for cell in cells)


def determinant(rows):
    if not rows:
        return 1
    return sum(
        (-1) ** j * value * determinant([row[:j] + row[j + 1 :] for row in rows[1:]])
        for j, value in enumerate(rows[0])
        if value
    )


def independent_columns(rows):
    rows, pivots = [list(row) for row in rows], []
    for j in range(len(rows[0])):
        source = next((row for row in rows if row[j]), None)
        if source:
            pivots.append(j)
            rows = [[a * source[j] - b * row[j] for a, b in zip(row, source, strict=True)] for row in rows]
    return pivots


def rays(rows):
    """The rows' scores on each ray of their arrangement. The rows have full column rank."""
    k = len(rows[0])
    for tight in itertools.combinations(set(rows), k - 1):
        ray = [(-1) ** j * determinant([row[:j] + row[j + 1 :] for row in tight]) for j in range(k)]
        if any(ray):
            yield [sum(a * b for a, b in zip(row, ray, strict=True)) for row in rows]


def cells(rows):
    """For every cell of the arrangement, the positions of the rows that it gets wrong."""
    if not rows:
        return {frozenset()}
    columns, found = independent_columns(rows), set()
    for scores in rays([tuple(row[j] for j in columns) for row in rows]):
        on = [i for i, score in enumerate(scores) if score == 0]
        for inner, side in itertools.product(cells([rows[i] for i in on]), (1, -1)):
            found.add(frozenset([*(i for i, s in enumerate(scores) if s * side > 0), *(on[i] for i in inner)]))
    return found


def least_cost(rows, costs):
    """Every cell of the arrangement touches a ray; the rows that hold the ray are settled one rank lower."""
    if not rows:
        return 0
    columns = independent_columns(rows)
    if len(columns) == len(rows):
        return 0
    rows = [tuple(row[j] for j in columns) for row in rows]
    best = math.inf
    for scores in rays(rows):
        cost = min(sum(c for c, s in zip(costs, scores, strict=True) if s * side > 0) for side in (1, -1))
        if cost < best:
            on = [i for i, score in enumerate(scores) if score == 0]
            best = min(best, cost + least_cost([rows[i] for i in on], [costs[i] for i in on]))
    return best


def robustness(X, y, target=None, desired=None):
    """For labels +1 and -1; without a target, the fewest errors."""
    rows, costs = [signed(x, sign) for x, sign in zip(X, y, strict=True)], [1] * len(y)
    if target is not None:
        rows, costs = [*rows, signed(target, desired)], [*costs, len(y) + 1]
    return least_cost(rows, costs)


KINDS = ("grid", "duplicates", "collinear", "decimals", "one-hot", "floats", "offset")


def tiny_problem(seed):
    """Rows, labels, two targets (the first equal to a row) and their desired classes."""
    rng = np.random.default_rng(seed)
    kind, m, d = KINDS[seed % len(KINDS)], rng.integers(3, 15), rng.integers(1, 4)
    X = rng.integers(-2, 3, (m + 1, d)).astype(float)
    if kind == "duplicates":
        X = X[rng.integers(0, max(2, m // 2), m + 1)]
    elif kind == "collinear":
        X[::2] = np.outer(rng.integers(-3, 4, len(X[::2])), rng.integers(1, 4, d))
    elif kind == "decimals":
        X = X * rng.integers(1, 4, (m + 1, 1)) * rng.choice([1, 3, 7], d) / rng.choice([10, 100], d)
    elif kind == "one-hot":
        X = np.column_stack([np.eye(3)[rng.integers(0, 3, m + 1)], X[:, 0]])
    elif kind == "floats":
        X = rng.standard_normal((m + 1, d)) * 10.0 ** rng.integers(-6, 7, d)
    elif kind == "offset":
        X += rng.choice([2000, 10**9], d)
    y = rng.choice([-1, 1], m)
    y[:2] = -1, 1
    return X[:m], y, X[[rng.integers(m), m]], rng.choice([-1, 1], 2)


def assert_witness(item, X, y, target=None, desired=None):
    """What a user would check, in plain floating point, for labels +1 and -1."""
    scores = X @ item.coef + item.intercept
    assert (scores != 0).all()
    assert np.flatnonzero(np.sign(scores) != y).tolist() == item.flips.tolist()
    assert len(item.flips) == item.upper
    if target is not None:
        assert np.sign(target @ item.coef + item.intercept) == desired
