"""The share certificate, for rows with many columns. See docs/reference/evidence.md, "Lower bounds: shares".

A hyperplane's deficit N is the sum of -a_j·φ over its wrong rows. If a_i = Σ_j P_ij a_j with 0 <= P_ij <= s, then
-a_i·φ <= s·N: row i can carry no more than the share s of the deficit. The wrong rows carry all of it, so their
shares add up to at least 1.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.whitening import WhitenedRows

SLACK = 1e-6  # covers the rounding of sums of terms that are not negative, up to a billion of them
ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class ShareBlock:
    """Some rows, and the number of errors that every hyperplane is claimed to make among them."""

    rows: np.ndarray  # counting from 1
    weights: np.ndarray
    balance: np.ndarray
    relations: np.ndarray  # hyperplanes that hold all the rows
    directions: np.ndarray  # a hyperplane for each row, in whitened coordinates and half precision
    bound: int


@dataclass(frozen=True, eq=False)
class ShareProof:
    """Blocks on different rows, so their bounds add up. It uses no target."""

    blocks: tuple[ShareBlock, ...]

    @property
    def bound(self) -> int:
        """The sum of the bounds that the blocks claim."""
        return sum(block.bound for block in self.blocks)


def check_shares(problem: Problem, proof: ShareProof) -> int:
    """Check the proof, and return the number of rows that every hyperplane must get wrong."""
    counted: set[int] = set()
    for index, block in enumerate(proof.blocks):
        try:
            if shared := counted.intersection(block.rows.tolist()):
                raise VerificationError(f"row {min(shared)} is counted in two blocks")
            proved = forced_errors(problem, block)
            if not 0 <= block.bound <= proved:
                raise VerificationError(f"its shares give {proved}, not {block.bound}")
        except VerificationError as error:
            raise VerificationError(f"block {index}: {error}") from None
        counted.update(block.rows.tolist())
    return proof.bound


def forced_errors(problem: Problem, block: ShareBlock, spare: float = 0.0) -> int:
    """Count the fewest errors whose shares reach 1, even if all were larger by the fraction ``spare``.

    A row with copies costs an error for each, and they divide its share among them.
    """
    largest = shares(problem, block) * (1 + spare)
    capacity = problem.capacity[block.rows - 1]
    totals = np.cumsum(np.sort(np.repeat(largest / capacity, capacity))[::-1]) * (1 + SLACK)
    return int(np.searchsorted(totals, 1.0)) + 1


def shares(problem: Problem, block: ShareBlock) -> np.ndarray:
    """Bound from above the fraction of any hyperplane's deficit that each row carries, up to `SLACK`."""
    _check_form(problem, block)
    whitened = WhitenedRows.of(problem, block.rows - 1, block.weights, block.balance, block.relations)
    if block.directions.shape != whitened.rows.shape:
        raise VerificationError(f"it needs a direction of {whitened.rows.shape[1]} numbers for each row")
    largest = np.empty(len(block.rows))
    with np.errstate(all="ignore"):
        rows, balance = whitened.rows.astype(np.float32), block.balance.astype(np.float32)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            piece = slice(start, start + ROWS_AT_ONCE)
            guess = _multipliers(rows, balance, rows[piece], block.directions[piece].astype(np.float32))
            multipliers = np.maximum(guess, 0, dtype=np.float64)
            charge = whitened.residual_bounds(piece, multipliers) * whitened.length_per_deficit
            largest[piece] = multipliers.max(axis=1) + charge  # the slack on the totals covers this rounding
    return np.where(largest < 1, largest, 1.0)  # no row carries more than all, which also serves for a NaN


def slopes(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Grade each row under each direction, from 0 at a score of 1/2 to 1 at -1/2: (directions, rows)."""
    scores = directions @ rows.T
    return np.clip(np.subtract(0.5, scores, out=scores), 0, 1, out=scores)


def _multipliers(rows: np.ndarray, balance: np.ndarray, own: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Find P with P @ rows close to ``own``. It need not be accurate, as what it misses is charged afterwards."""
    P = slopes(rows, directions)
    sums = P @ rows
    scale = ((own * own).sum(axis=1) / (own * sums).sum(axis=1))[:, None]
    P *= scale
    # The rows are whitened under the balance, so this supplies what is missing. They also sum to zero under it,
    # so lifting the correction to where none of it is negative changes nothing.
    correction = (own - scale * sums) @ rows.T
    correction -= correction.min(axis=1, keepdims=True)
    correction *= balance
    return np.add(P, correction, out=P)


def _check_form(problem: Problem, block: ShareBlock) -> None:
    rows = block.rows
    if not len(rows) or rows.min() < 1 or rows.max() > len(problem.y) or len(np.unique(rows)) < len(rows):
        raise VerificationError("a row does not exist or is listed twice")
    if len(copies := rows[problem.capacity[rows - 1] == 0]):
        raise VerificationError(f"row {copies[0]} is a copy of an earlier row, which stands for it")
    if block.weights.shape != rows.shape or not (np.isfinite(block.weights) & (block.weights > 0)).all():
        raise VerificationError("it needs a weight above 0 for each row")
    if block.balance.shape != rows.shape or not ((block.balance >= 0) & (block.balance <= 1)).all():
        raise VerificationError("it needs a balance from 0 to 1 for each row")
