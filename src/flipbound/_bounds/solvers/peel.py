"""Peel off rows that can be made right at no cost to the others.

If a column has one sign on all the rows z_i that use it, a large enough coefficient makes them right and
moves no other row. Removing them may free more columns. What is left, the core, holds every conflict.
On word counts the core is a small part of the table.

See docs/reference/methods.md, "`bounds`: upper bounds".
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

    def lift(self, hyperplane: np.ndarray) -> np.ndarray:
        """A hyperplane that scores the core as this one does, and gets every peeled row right."""
        hyperplane = hyperplane.copy()
        typical = np.median(np.abs(self.rows[self.core] @ hyperplane)) if len(self.core) else 1.0
        for removed, is_free in reversed(self.rounds):
            rows = self.rows[removed]
            wanted = CLEARANCE * (abs(rows) @ np.abs(hyperplane) + typical) - rows @ hyperplane
            free_cells = rows[wanted > 0]
            free_cells.data *= is_free[free_cells.indices]
            # Each row leans on its largest free cell, which is the last of its run in this order.
            owners = np.repeat(np.arange(free_cells.shape[0]), np.diff(free_cells.indptr))
            cells = np.lexsort((np.abs(free_cells.data), owners))[free_cells.indptr[1:] - 1]
            columns, values = free_cells.indices[cells], free_cells.data[cells]
            change = np.zeros(len(hyperplane))
            np.maximum.at(change, columns, 2 * wanted[wanted > 0] / np.abs(values))
            hyperplane[columns] += np.sign(values) * change[columns]
        return hyperplane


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
