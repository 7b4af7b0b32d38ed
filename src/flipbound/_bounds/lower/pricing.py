"""Look for cheap conflicts by walking the vertices of {λ >= 0 : Σ λ_i z_i = 0, Σ u_i λ_i = 1}.

Each vertex is an irreducible conflict, and its true cost is the sum of its members' prices. That cost
is flat until a member leaves, and the LP's cost Σ price·λ does not care how many members there are.
The walk descends Σ price·√λ, which lies between the two and finds far cheaper conflicts than either.
The u_i rise with the price, or else the walk would only shift λ to the rows that cost nothing.

Nearly all the time goes into the tableau, which has a column for each row. It only chooses the row to enter, so it
is kept in float32. The vertex itself comes from the basis's inverse, which is small and kept in float64.

See docs/reference/methods.md, "`bounds`: lower bounds".
"""

from typing import NamedTuple

import numpy as np

from flipbound._bounds.solvers.tableau import pivot
from flipbound.utils.jit import aligned, padded, subroutine

ZERO = 1e-9  # a smaller λ is not a member
SMALLEST_PIVOT = 1e-7
TIE_BREAK = 1e-7
TABLEAU_NOISE = np.float32(2e-5)  # a smaller entry may be a rounded 0, which must not block a move
PRICE_EMPHASIS = 30.0  # u = 1 + this * price
# The last columns of `Vertex.inverse`. λ is the true inverse's last column, since only the last equation is not 0.
SHARES, RAISED, ENTERING = -3, -2, -1  # λ; λ slightly raised to break ties; the row about to enter


class Vertex(NamedTuple):
    """The state of a walk among n rows in k dimensions. The float32 arrays are padded beyond n."""

    rows: np.ndarray  # (n, k + 1): z_i, then u_i
    columns: np.ndarray  # (k, n): the z_i in float32
    basis: np.ndarray  # (k + 1,) positions of rows
    inverse: np.ndarray  # (k + 1, k + 3)
    tableau: np.ndarray  # (k + 1, n)
    reach: np.ndarray  # (n,): the λ that each row would enter with
    scratch: np.ndarray  # (n,)
    scratch_bits: np.ndarray  # the same memory, as integers

    @classmethod
    def among(cls, columns: np.ndarray) -> "Vertex":
        """Room for a walk among the unit columns, of shape (k, n). `open_at` starts one."""
        k, n = columns.shape
        rows, single, scratch = np.ones((n, k + 1)), aligned(k, padded(n)), aligned(padded(n))
        rows[:, :k], single[:, :n] = columns.T, columns
        basis, inverse, tableau = np.empty(k + 1, np.int64), np.empty((k + 1, k + 3)), aligned(k + 1, padded(n))
        return cls(rows, single, basis, inverse, tableau, aligned(padded(n)), scratch, scratch.view(np.int32))


@subroutine
def open_at(vertex: Vertex, conflict: np.ndarray, prices: np.ndarray) -> bool:
    """Go to the vertex of a known conflict. False if rounding prevents it."""
    rows, basis, inverse, tableau = vertex.rows, vertex.basis, vertex.inverse, vertex.tableau
    n, size = rows.shape
    for i in range(size - 1):
        for j in range(n):
            tableau[i, j] = vertex.columns[i, j]
    for j in range(n):
        rows[j, size - 1] = tableau[size - 1, j] = 1 + PRICE_EMPHASIS * prices[j]
    for i in range(size):
        basis[i] = -1
        for j in range(size + 2):
            inverse[i, j] = i == j

    for member in conflict:
        _express(vertex, np.int64(member))
        slot, largest = -1, ZERO
        for i in range(size):
            if basis[i] < 0 and abs(inverse[i, ENTERING]) > largest:
                slot, largest = i, abs(inverse[i, ENTERING])
        if slot >= 0:
            _exchange(vertex, slot, np.int64(member))
    for i in range(size):
        if basis[i] < 0:  # a small conflict: fill the basis with cheap rows, at λ = 0
            filler, merit = 0, 0.0
            for j in range(n):
                if abs(tableau[i, j]) > merit * (prices[j] + 0.01):
                    filler, merit = j, abs(tableau[i, j]) / (prices[j] + 0.01)
            _express(vertex, filler)
            if abs(inverse[i, SHARES]) > ZERO or abs(inverse[i, ENTERING]) < ZERO:
                return False
            inverse[i, SHARES] = 0.0
            _exchange(vertex, i, filler)
    for i in range(size):
        if inverse[i, SHARES] < -ZERO:
            return False
        inverse[i, RAISED] = abs(inverse[i, SHARES]) + TIE_BREAK * (1 + np.sqrt(2.0 + basis[i]) % 1)
    return True


@subroutine
def move(vertex: Vertex, prices: np.ndarray, noise: np.ndarray) -> bool:
    """Pivot to the neighbouring vertex of least cost plus noise, which is float32 and not negative."""
    basis, inverse, tableau, costs = vertex.basis, vertex.inverse, vertex.tableau, vertex.scratch
    size, one = len(basis), np.float32(1)
    reach = vertex.reach
    for j in range(len(reach)):
        reach[j] = 1e-6
    for i in range(size):
        line, scale = tableau[i], np.float32(1 / (abs(inverse[i, RAISED]) + 1e-12))
        for j in range(len(reach)):
            slope, steepest = (line[j] - TABLEAU_NOISE) * scale, reach[j]
            reach[j] = slope if slope > steepest else steepest
    for j in range(len(prices)):
        reach[j] = one / reach[j]
        costs[j] = np.float32(prices[j]) * np.sqrt(reach[j]) + noise[j]
    for i in range(size):
        share = abs(inverse[i, RAISED]) + 1e-12
        line, scale, cost = tableau[i], np.float32(1 / share), np.float32(prices[basis[i]] * np.sqrt(share))
        if cost > 0:
            for j in range(len(reach)):
                costs[j] += cost * np.sqrt(abs(one - reach[j] * ((line[j] - TABLEAU_NOISE) * scale)))
    for i in range(size):
        costs[basis[i]] = np.inf

    # Positive floats are ordered as their bits are, and only a minimum of integers is vectorised.
    lowest = np.int64(1 << 62)
    for j in range(len(prices)):
        key = (np.int64(vertex.scratch_bits[j]) << 32) + j
        lowest = key if key < lowest else lowest
    row = lowest & 0xFFFFFFFF
    if not costs[row] < np.inf:
        return False

    _express(vertex, row)
    leaving, top = -1, 0.0
    for i in range(size):
        steepness = inverse[i, ENTERING] / (abs(inverse[i, RAISED]) + 1e-12)
        if steepness > top and inverse[i, ENTERING] > SMALLEST_PIVOT:
            leaving, top = i, steepness
    if leaving >= 0:
        _exchange(vertex, leaving, row)
    return leaving >= 0


@subroutine
def _express(vertex: Vertex, row: int) -> None:
    """Write the row, in terms of the basis, into the inverse's last column."""
    inverse, size = vertex.inverse, len(vertex.basis)
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += inverse[i, j] * vertex.rows[row, j]
        inverse[i, ENTERING] = total


@subroutine
def _exchange(vertex: Vertex, slot: int, row: int) -> None:
    """Put the row that was last expressed into the basis. The tableau follows the inverse's more exact factors."""
    inverse, tableau, source = vertex.inverse, vertex.tableau, vertex.scratch
    scale = np.float32(1 / inverse[slot, ENTERING])
    for j in range(len(source)):
        source[j] = tableau[slot, j] = tableau[slot, j] * scale
    for i in range(len(tableau)):
        line, factor = tableau[i], np.float32(inverse[i, ENTERING])
        if i != slot and factor != 0:
            for j in range(len(source)):
                line[j] -= factor * source[j]
    pivot(inverse, slot, inverse.shape[1] + ENTERING)
    vertex.basis[slot] = row
