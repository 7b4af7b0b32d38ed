"""Peel off rows that can be made right at no cost to the others.

If a column has one sign on all the rows z_i that use it, a large enough coefficient makes them right and
moves no other row. Removing them may free more columns. What is left, the core, holds every conflict.
On word counts the core is a small part of the table.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

MOST_ROUNDS = 40  # coefficients may grow several-fold a round, and must stay far from overflow
CLEARANCE = 1e-3  # a peeled row's score, as a share of the sum of its terms' sizes


@dataclass(frozen=True, eq=False)
class Peeling:
    rows: sparse.csr_array
    core: np.ndarray  # positions of the rows that are left
    rounds: tuple[tuple[np.ndarray, np.ndarray], ...]  # the rows removed, and which columns were free

    def lift(self, plane: np.ndarray) -> np.ndarray:
        """A plane that scores the core as this one does, and gets every peeled row right."""
        plane = plane.copy()
        typical = np.median(np.abs(self.rows[self.core] @ plane)) if len(self.core) else 1.0
        for removed, is_free in reversed(self.rounds):
            rows = self.rows[removed]
            wanted = CLEARANCE * (abs(rows) @ np.abs(plane) + typical) - rows @ plane
            levers = rows[wanted > 0]
            levers.data *= is_free[levers.indices]
            # Each row leans on its largest free cell, which is the last of its run in this order.
            owners = np.repeat(np.arange(levers.shape[0]), np.diff(levers.indptr))
            cells = np.lexsort((np.abs(levers.data), owners))[levers.indptr[1:] - 1]
            columns, values = levers.indices[cells], levers.data[cells]
            change = np.zeros(len(plane))
            np.maximum.at(change, columns, 2 * wanted[wanted > 0] / np.abs(values))
            plane[columns] += np.sign(values) * change[columns]
        return plane


def peel(rows: sparse.csr_array, present: np.ndarray | None = None) -> Peeling:
    """Peel the signed rows, or those of them that ``present`` marks."""
    positive, negative = (rows > 0).astype(np.float32), (rows < 0).astype(np.float32)
    left = np.ones(rows.shape[0], bool) if present is None else present.copy()
    rounds = []
    for _ in range(MOST_ROUNDS):
        is_free = (left @ positive > 0) != (left @ negative > 0)
        removed = np.flatnonzero(left & (positive @ is_free + negative @ is_free > 0))
        if not len(removed):
            break
        left[removed] = False
        rounds.append((removed, is_free))
    return Peeling(rows, np.flatnonzero(left), tuple(rounds))
