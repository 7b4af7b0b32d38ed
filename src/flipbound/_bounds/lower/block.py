"""Some of the training rows, with the target, in coordinates of their own.

A conflict needs about as many members as there are dimensions, and a subset of the rows often spans fewer than the
table. See docs/reference/methods.md, "`bounds`: lower bounds".
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from flipbound._bounds.solvers.precondition import Preconditioner, precondition
from flipbound.evidence.bounds.conflict import TARGET
from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.utils.matrices import dense, used_columns

SPARSE_BLOCK_CELLS = 1 << 24  # the most that a block of sparse rows may fill in: 130 MB


def fits_a_block(problem: Problem, positions: np.ndarray) -> bool:
    X = problem.X
    return isinstance(X, np.ndarray) or len(positions) * len(used_columns(X[positions])) <= SPARSE_BLOCK_CELLS


@dataclass(frozen=True, eq=False)
class RowBlock:
    names: np.ndarray  # each row's number in the evidence: 0 for the target, which comes first
    rows: np.ndarray  # (n, rank) unit rows
    capacity: np.ndarray
    columns: np.ndarray  # of the problem, that the preconditioner covers
    preconditioner: Preconditioner

    @classmethod
    def of(cls, problem: Problem, target: Target | None, positions: np.ndarray) -> "RowBlock":
        X, signs = problem.X[positions], problem.y[positions]
        names, capacity = positions + 1, problem.capacity[positions].astype(float)
        if target is not None:
            if isinstance(X, np.ndarray):
                X = np.vstack([target.x[None], X])
            else:
                X = sparse.vstack([sparse.csr_array(target.x[None]), X], "csr")
            signs = np.append(target.sign, signs)
            names = np.append(TARGET, names)
            capacity = np.append(np.inf, capacity)
        columns = used_columns(X)
        X = dense(X[:, columns])
        preconditioner = precondition(X, signs)
        return cls(names, preconditioner.embed(X, signs), capacity, columns, preconditioner)

    @property
    def positions(self) -> np.ndarray:
        """Of the training rows."""
        return self.names[self.names > 0] - 1

    def hyperplane(self, direction: np.ndarray, d: int) -> np.ndarray:
        hyperplane = np.zeros(d + 1)
        hyperplane[np.append(self.columns, d)] = self.preconditioner.hyperplane(direction)
        return hyperplane

    def locate(self, conflicts: list[np.ndarray]) -> list[np.ndarray]:
        """Those of the conflicts that lie in this block, as positions in it. None may have a flipped row."""
        if not conflicts:
            return []
        members, sizes = np.concatenate(conflicts), np.fromiter(map(len, conflicts), int)
        place = np.full(max(members.max(), self.names.max()) + 1, -1)
        place[self.names] = np.arange(len(self.names))
        located, starts = place[members], np.cumsum(sizes) - sizes
        inside = (np.minimum.reduceat(located, starts) >= 0) & (sizes <= self.rows.shape[1] + 1)
        return [located[start : start + size] for start, size in zip(starts[inside], sizes[inside], strict=True)]
