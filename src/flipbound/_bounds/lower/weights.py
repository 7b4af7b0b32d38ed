"""Grow a fractional packing: coordinate ascent on the packing LP's augmented Lagrangian.

An LP's own duals jump between extremes and price poor conflicts. Here a row's price rises smoothly with
its load, and reacts at once to each conflict found, so one walk yields many that fit together.

Conflict c is ``members[c, :sizes[c]]``. A row that is known to be right has infinite capacity.

See docs/reference/methods.md, "`bounds`: lower bounds".
"""

from typing import NamedTuple

import numpy as np

from flipbound._bounds.lower.pricing import SHARES, ZERO, Vertex, move, open_at
from flipbound.utils.jit import compiled, subroutine

STIFFNESS = 0.5  # how far a row's price rises when its load rises by its whole capacity
HEAT = 0.004  # noise in the walk: enough to break ties; more finds worse conflicts
LEAST_REDUCED_COST = 0.04  # a conflict joins the pool if its members cost this much less than it is worth
SWEEPS = 3  # over the pool after each walk
SETTLE = 8  # rounds of reweighing after the last walk
# A walk is at least long enough to replace most members. Among many rows it keeps descending for longer, and may do
# so as long as there are moves for enough restarts.
SHORTEST_WALK, LONGEST_WALK = 2.5, 6  # times the rank
MOVES_PER_ROW, ENOUGH_WALKS = 0.1, 50
DAMPING = 0.3  # the share of a price's change that one walk hands on to the next: steady prices find better conflicts
NOISE = 1e-11  # rounding error in a λ that should be 0
STALE = 1.05  # an unused conflict whose members cost this much leaves the pool
UNBOUNDED = 1e9  # the weight of a conflict among free rows, which no hyperplane can get past


class RowState(NamedTuple):
    """One number of each kind for each row."""

    capacity: np.ndarray
    stiffness: np.ndarray  # the rise in price for each unit of load
    prices: np.ndarray  # the pressure, where that is positive
    multipliers: np.ndarray  # of the Lagrangian: the pressure on a row that is exactly full
    pressure: np.ndarray
    loads: np.ndarray


@subroutine
def _positive(value: float) -> float:
    return value if value > 0 else 0.0


@subroutine
def _reweigh(conflict: np.ndarray, weight: float, pressure: np.ndarray, stiffness: np.ndarray) -> float:
    """Move one weight towards the value at which its members cost 1."""
    cost = slope = 0.0
    for i in conflict:
        cost += _positive(pressure[i])
        slope += stiffness[i]
    change = _positive(weight + (1.0 - cost) / slope) - weight
    if change != 0:
        for i in conflict:
            pressure[i] += change * stiffness[i]
    return weight + change


@compiled
def loads_of(members: np.ndarray, sizes: np.ndarray, weights: np.ndarray, loads: np.ndarray) -> None:
    """Fill in ``loads``: the total weight on each row."""
    for i in range(len(loads)):
        loads[i] = 0.0
    for c in range(len(weights)):
        for a in range(sizes[c]):
            loads[members[c, a]] += weights[c]


@compiled
def fit_weights(
    members: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    capacity: np.ndarray,
    fitted: np.ndarray,
    loads: np.ndarray,
) -> float:
    """Fill in weights that overload no row, and return their total. ``loads`` is scratch space."""
    loads_of(members, sizes, weights, loads)
    for c in range(len(weights)):  # shrink each conflict as far as its most overloaded row demands
        fitted[c] = weights[c]
        for a in range(sizes[c]):
            i = members[c, a]
            if fitted[c] * loads[i] > weights[c] * capacity[i]:
                fitted[c] = weights[c] * capacity[i] / loads[i]
    loads_of(members, sizes, fitted[: len(weights)], loads)
    total = 0.0
    for c in range(len(weights)):  # and hand out the room that this leaves
        room = UNBOUNDED if weights[c] > 0 else 0.0
        for a in range(sizes[c]):
            left = capacity[members[c, a]] - loads[members[c, a]]
            room = left if left < room else room
        if room > 0:
            fitted[c] += room
            for a in range(sizes[c]):
                loads[members[c, a]] += room
        total += fitted[c]
    return total


def grow(
    columns: np.ndarray,
    capacity: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    count: int,
    prices: np.ndarray,
    goal: float,
    moves: int,
    rng: np.random.Generator,
) -> int:
    """Add conflicts to the first ``count`` and reweigh all, in place. Returns the new count.

    Stops after about ``moves`` moves, or once the total passes ``goal``.
    """
    k, n = columns.shape
    length = round(np.clip(min(MOVES_PER_ROW * n, moves / ENOUGH_WALKS), SHORTEST_WALK * k, LONGEST_WALK * k)) + 4
    noise = (HEAT / (k + 1) ** 1.5 * np.log(rng.standard_exponential(2 * n))).astype(np.float32)
    draws = rng.random((-(-moves // length), length + 1))
    rows = RowState(capacity, STIFFNESS / capacity, prices, prices.copy(), np.empty(n), np.empty(n))
    vertex, fitted = Vertex.among(columns), np.empty(len(sizes))
    return _grow(vertex, rows, members, sizes, weights, fitted, count, float(goal), noise - noise.min(), draws)


@compiled
def _grow(
    vertex: Vertex,
    rows: RowState,
    members: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    fitted: np.ndarray,
    count: int,
    goal: float,
    noise: np.ndarray,
    draws: np.ndarray,
) -> int:
    capacity, stiffness, prices, multipliers, pressure, loads = rows
    basis, inverse, n = vertex.basis, vertex.inverse, len(prices)
    for turn in range(len(draws) + SETTLE):
        loads_of(members, sizes, weights[:count], loads)
        for i in range(n):
            multipliers[i] += (DAMPING if turn < len(draws) else 1.0) * (prices[i] - multipliers[i])
            pressure[i] = multipliers[i] + stiffness[i] * loads[i] - STIFFNESS if stiffness[i] > 0 else 0.0
            prices[i] = _positive(pressure[i])

        start = int(draws[turn, 0] * count) if turn < len(draws) else -1
        if start >= 0 and open_at(vertex, members[start, : sizes[start]], prices):
            for step in range(1, draws.shape[1]):
                if count == len(sizes) or not move(vertex, prices, noise[int(draws[turn, step] * n) :]):
                    break
                size, cost, slope = 0, 0.0, 0.0
                for i in range(len(basis)):
                    if inverse[i, SHARES] > ZERO:
                        members[count, size] = basis[i]
                        size, cost, slope = size + 1, cost + prices[basis[i]], slope + stiffness[basis[i]]
                    elif inverse[i, SHARES] < -NOISE:  # only the tie-break keeps this vertex feasible
                        cost = np.inf
                if cost < 1 - LEAST_REDUCED_COST:
                    sizes[count] = size
                    if slope == 0:
                        weights[count] = UNBOUNDED
                        return count + 1
                    weights[count] = _reweigh(members[count, :size], np.float64(0), pressure, stiffness)
                    count += 1
                    for i in range(len(basis)):
                        prices[basis[i]] = _positive(pressure[basis[i]])

        total = 0.0
        for _ in range(SWEEPS):
            total = 0.0
            for c in range(count):
                weights[c] = _reweigh(members[c, : sizes[c]], weights[c], pressure, stiffness)
                total += weights[c]
        for i in range(n):
            prices[i] = _positive(pressure[i])
        count = _drop_stale(members, sizes, weights, count, prices)
        if total > goal and fit_weights(members, sizes, weights[:count], capacity, fitted, loads) > goal:
            break
    return count


@subroutine
def _drop_stale(members: np.ndarray, sizes: np.ndarray, weights: np.ndarray, count: int, prices: np.ndarray) -> int:
    kept = 0
    for c in range(count):
        cost = 0.0
        if weights[c] == 0:
            for a in range(sizes[c]):
                cost += prices[members[c, a]]
        if cost < STALE:
            for a in range(sizes[c]):
                members[kept, a] = members[c, a]
            sizes[kept], weights[kept] = sizes[c], weights[c]
            kept += 1
    return kept if kept else 1
