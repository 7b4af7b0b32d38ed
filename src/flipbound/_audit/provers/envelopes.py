"""Each row's convex envelope, where the row may stay as it is, or be changed at a price. Compiled.

A row's function is φ(u) = f(u) - (w(u) - price)₊, for its tilted energy f and the work w = (c + μu)·δ of its change.
The envelope at u is φ itself, or else a chord between two other places. The relaxation then mixes those two, and so
changes the row in part. Everything here is for a weight of 1 and the label +1; the other label is its mirror image.
"""

from functools import cache

import numpy as np

from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.losses import Logistic, Loss
from flipbound.utils.jit import compiled, subroutine

TABLE_REACH, TABLE_CELLS = 24, 64  # the scores that a table covers either way, and its cells for each unit
# The scores at which φ is looked at. The outer ones stand for a box's ends.
KNOTS = np.array([-1e9, -12, *Logistic.knots, 1e9])
N_KNOTS = len(KNOTS)  # a constant that the compiler knows, and a multiple of its vectors' length
ROUNDS, SETTLED = 4, 0.003  # of improving a chord's ends; and by how little the last may move it
LONGEST_STEP = 1.5
NEGLIGIBLE = 1e-5  # by which φ may dip under a tangent; single precision cannot tell less
ZERO = np.float32(0)
WALL = 0.3  # the curvature outside a row's box, which keeps the search's minimum finite


def row_constants(terms: Terms, sides: np.ndarray, new_weights: np.ndarray) -> np.ndarray:
    """Tabulate what `row_envelopes` needs of each row, whose term has these sides and this weight once changed."""
    merged, (up, down) = terms.merged, sides[:, : terms.n_rows]
    scores, ends = merged.y * terms.scores, np.where(merged.y > 0, [-down, up], [-up, down])
    own, other = (merged.loss.derivatives(np.array(label), scores + ends)[0] for label in (1.0, -1.0))
    new_weights = new_weights / np.maximum(merged.weights, 1e-12)
    columns = [merged.y, merged.weights, scores, merged.y * terms.slopes, new_weights, *ends, *own, *other]
    return np.array(columns, np.float32).T.copy()


def row_envelopes(
    loss: Loss, rows: np.ndarray, moves: np.ndarray, shifts: np.ndarray, prices: np.ndarray, multiplier: float
) -> tuple[float, float, np.ndarray]:
    """Return the envelopes' sum at these moves, and what the changed rows supply there.

    Also return each row's slope and its q less its δ, both times its weight; and how much of it is changed.
    """
    scratch, parts = np.empty((2, N_KNOTS), np.float32), np.empty((3, len(moves)), np.float32)
    total, supply = _add_envelopes(*_tables(loss), rows, moves, shifts, prices, float(multiplier), scratch, parts)
    return total, supply, parts


@cache
def _tables(loss: Loss) -> tuple[np.ndarray, np.ndarray]:
    """Tabulate the slope and its two derivatives, for a row's own label and the other; and both slopes at the knots."""
    scores, labels = np.linspace(-TABLE_REACH, TABLE_REACH, 2 * TABLE_REACH * TABLE_CELLS + 1), np.array([[1.0], [-1]])
    curvatures = loss.curvature(labels, scores + 0 * labels)
    table = np.array([loss.slope(labels, scores), curvatures, np.gradient(curvatures, scores, axis=1)])
    return table.transpose(2, 1, 0).reshape(-1, 6).copy(), np.array([KNOTS, *loss.slope(labels, KNOTS)], np.float32)


@subroutine
def _cell(table: np.ndarray, score: float) -> tuple[int, float]:
    place = (score + TABLE_REACH) * TABLE_CELLS
    cell = int(min(place, len(table) - 2.0)) if place > 0 else 0  # so that a NaN stays inside the table too
    return cell, place - cell


@subroutine
def _read(table: np.ndarray, cell: int, share: float, column: int) -> float:
    return table[cell, column] + share * (table[cell + 1, column] - table[cell, column])


@subroutine
def _at(table: np.ndarray, row: tuple[float, ...], u: float) -> tuple[float, ...]:
    """Return u, φ and its two derivatives, q, and δ; the last is 0 unless changing the row pays."""
    score, clean_slope, shift, new_weight, multiplier, price = row
    cell, share = _cell(table, score + u)
    slope, curvature, bend = _read(table, cell, share, 0), _read(table, cell, share, 1), table[cell, 2]
    rise, lever, pull = slope - clean_slope, u + shift, shift + multiplier * u
    value, first, second = lever * rise, rise + lever * curvature, 2 * curvature + lever * bend
    drop = slope - new_weight * _read(table, cell, share, 3)
    if pull * drop <= price:
        return u, value, first, second, rise, 0.0
    curvature, bend = curvature - new_weight * _read(table, cell, share, 4), bend - new_weight * table[cell, 5]
    first, second = first - multiplier * drop - pull * curvature, second - 2 * multiplier * curvature - pull * bend
    return u, value - pull * drop + price, first, second, rise, drop


@subroutine
def _improved(
    table: np.ndarray,
    row: tuple[float, ...],
    end: tuple[float, ...],
    slope: float,
    low: float,
    high: float,
    places: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
) -> tuple[float, ...]:
    """Move a chord's end toward the least of φ - slope·u between low and high: to the best knot, then by Newton."""
    least, best = end[1] - slope * end[0] - NEGLIGIBLE, -1
    for knot in range(start, stop):
        if values[knot] - slope * places[knot] < least:
            least, best = values[knot] - slope * places[knot], knot
    if best >= 0:
        end = _at(table, row, min(max(np.float64(places[best]), low), high))
    step = min(max((slope - end[2]) / max(end[3], 1e-9), -LONGEST_STEP), LONGEST_STEP)
    step = min(max(end[0] + step, low), high) - end[0]
    for _ in range(2):
        if (slope - end[2]) * step < NEGLIGIBLE / 10:
            break
        trial = _at(table, row, end[0] + step)
        if trial[1] - slope * step < end[1]:
            return trial
        step /= 3
    return end


@subroutine
def _tabulate(
    at_knots: np.ndarray, constants: np.ndarray, row: tuple[float, ...], tangent: tuple[float, ...], scratch: np.ndarray
) -> tuple[int, int]:
    """Write the knots' u within the box, and φ there. Count those under the tangent, and those before its place.

    This runs for every row, so it is all in single precision and without branches, for the compiler to vectorise.
    """
    score, clean_slope, new_weight, low, high = constants[2], constants[3], constants[4], constants[5], constants[6]
    own_low, own_high, other_low, other_high = constants[7], constants[8], constants[9], constants[10]
    shift, multiplier, price = np.float32(row[2]), np.float32(row[4]), np.float32(row[5])
    place, height, slope = np.float32(tangent[0]), np.float32(tangent[1] - NEGLIGIBLE), np.float32(tangent[2])
    dips = before = np.int32(0)
    for knot in range(N_KNOTS):
        u, own, other = at_knots[0, knot] - score, at_knots[1, knot], at_knots[2, knot]
        own, other = (own_low if u < low else own), (other_low if u < low else other)
        own, other = (own_high if u > high else own), (other_high if u > high else other)
        u = min(max(u, low), high)
        excess = (shift + multiplier * u) * (own - new_weight * other) - price
        value = (u + shift) * (own - clean_slope) - max(excess, ZERO)
        scratch[0, knot], scratch[1, knot] = u, value
        dips = np.int32(dips + np.int32(value < height + slope * (u - place)))
        before = np.int32(before + np.int32(u < place))
    return int(dips), int(before)


@compiled
def _add_envelopes(
    table: np.ndarray,
    at_knots: np.ndarray,
    rows: np.ndarray,
    moves: np.ndarray,
    shifts: np.ndarray,
    prices: np.ndarray,
    multiplier: float,
    scratch: np.ndarray,
    parts: np.ndarray,
) -> tuple[float, float]:
    total = supply = 0.0
    for j in range(len(moves)):
        label, weight, score = np.float64(rows[j, 0]), np.float64(rows[j, 1]), np.float64(rows[j, 2])
        clean_slope, new_weight = np.float64(rows[j, 3]), np.float64(rows[j, 4])
        low, high, move = np.float64(rows[j, 5]), np.float64(rows[j, 6]), label * moves[j]
        row = (score, clean_slope, label * shifts[j], new_weight, multiplier, np.float64(prices[j]))
        left = right = _at(table, row, min(max(move, low), high))
        u, slope, share = left[0], left[2], 0.0
        dips, before = _tabulate(at_knots, rows[j], row, left, scratch)
        for _ in range(ROUNDS if dips else 0):
            left = _improved(table, row, left, slope, low, u, scratch[0], scratch[1], 0, before)
            right = _improved(table, row, right, slope, u, high, scratch[0], scratch[1], before, N_KNOTS)
            length = right[0] - left[0]
            if length < NEGLIGIBLE:
                break
            last, slope, share = slope, (right[1] - left[1]) / length, (u - left[0]) / length
            if abs(slope - last) * length < SETTLED:
                break
        outside = move - u
        total += weight * (left[1] + share * (right[1] - left[1]) + outside * (slope + WALL / 2 * outside))
        supply += weight * ((1 - share) * left[0] * left[5] + share * right[0] * right[5])
        parts[0, j] = label * weight * (slope + WALL * outside)
        parts[1, j] = label * weight * ((1 - share) * (left[4] - left[5]) + share * (right[4] - right[5]))
        parts[2, j] = (1 - share) * (left[5] != 0) + share * (right[5] != 0)
    return total, supply
