"""Look for cheap conflicts by walking the vertices of {λ >= 0 : Σ λ_i z_i = 0, Σ λ_i = 1}.

Each vertex is an irreducible conflict, and its true cost is the sum of its members' prices. That cost
is flat until a member leaves, and the LP's cost Σ price·λ does not care how many members there are.
The walk descends Σ price·√λ, which lies between the two and finds far cheaper conflicts than either.

The tableau has a column for each of the n rows, then λ, then λ slightly raised to break ties.

See docs/methods.md, "`bounds`: lower bounds".
"""

import numpy as np

from flipbound._bounds.solvers.jit import compiled
from flipbound._bounds.solvers.tableau import pivot

ZERO = 1e-9  # a smaller λ is not a member
SMALLEST_PIVOT = 1e-7
TIE_BREAK = 1e-7


@compiled
def open_at(
    columns: np.ndarray, conflict: np.ndarray, prices: np.ndarray, tableau: np.ndarray, basis: np.ndarray
) -> bool:
    """Set the tableau and basis to the vertex of a known conflict. False if rounding prevents it."""
    k, n = columns.shape
    for i in range(k):
        for j in range(n):
            tableau[i, j] = columns[i, j]
        tableau[i, n] = tableau[i, n + 1] = 0.0
    for j in range(n + 2):
        tableau[k, j] = 1.0
    for i in range(k + 1):
        basis[i] = -1
    for j in conflict:
        row, size = -1, ZERO
        for i in range(k + 1):
            if basis[i] < 0 and abs(tableau[i, j]) > size:
                row, size = i, abs(tableau[i, j])
        if row >= 0:
            pivot(tableau, row, j)
            basis[row] = j
    for i in range(k + 1):
        if basis[i] < 0:  # a small conflict: fill the basis with cheap rows, at λ = 0
            filler, merit = 0, 0.0
            for j in range(n):
                if abs(tableau[i, j]) > merit * (prices[j] + 0.01):
                    filler, merit = j, abs(tableau[i, j]) / (prices[j] + 0.01)
            if abs(tableau[i, n]) > ZERO or abs(tableau[i, filler]) < ZERO:
                return False
            tableau[i, n] = 0.0
            pivot(tableau, i, filler)
            basis[i] = filler
    for i in range(k + 1):
        if tableau[i, n] < -ZERO:
            return False
        tableau[i, n + 1] = max(tableau[i, n], 0.0) + TIE_BREAK * (1 + np.sqrt(2.0 + basis[i]) % 1)
    return True


@compiled
def move(tableau: np.ndarray, basis: np.ndarray, prices: np.ndarray, noise: np.ndarray, work: np.ndarray) -> bool:
    """Pivot to the neighbouring vertex of least cost plus noise. ``work`` is float32 of shape (k + 3, n)."""
    n, size = len(prices), len(basis)
    reach, costs = work[size], work[size + 1]
    for j in range(n):
        reach[j] = 1e-6
    for i in range(size):
        line, ratios, inverse = tableau[i], work[i], 1.0 / max(tableau[i, n + 1], 1e-12)
        for j in range(n):
            ratio, steepest = np.float32(line[j] * inverse), reach[j]
            ratios[j] = ratio
            reach[j] = ratio if ratio > steepest else steepest
    for j in range(n):
        reach[j] = np.float32(1) / reach[j]  # the λ that row j would enter with
        costs[j] = np.float32(prices[j]) * np.sqrt(reach[j]) + noise[j]
    for i in range(size):
        ratios, cost = work[i], np.float32(prices[basis[i]] * np.sqrt(max(tableau[i, n + 1], 0.0)))
        if cost > 0:
            for j in range(n):
                costs[j] += cost * np.sqrt(abs(np.float32(1) - reach[j] * ratios[j]))
    for j in basis:
        costs[j] = np.inf
    entering, lowest = -1, np.inf
    for j in range(n):
        if costs[j] < lowest:
            entering, lowest = j, costs[j]
    if entering < 0:
        return False

    leaving, top = -1, 0.0
    for i in range(size):
        slope = tableau[i, entering] / max(tableau[i, n + 1], 1e-12)
        if slope > top and tableau[i, entering] > SMALLEST_PIVOT:
            leaving, top = i, slope
    if leaving < 0:
        return False
    pivot(tableau, leaving, entering)
    basis[leaving] = entering
    return True
