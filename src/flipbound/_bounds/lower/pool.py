"""The weighted conflicts of one node of a branching tree.

They are the columns of the packing LP: maximise the total weight, with no row loaded past its capacity. That total
is a lower bound, as each conflict has a wrong member. See docs/reference/methods.md, "`bounds`: lower bounds".
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from flipbound._bounds.lower.weights import UNBOUNDED, fit_weights, grow
from flipbound._bounds.solvers.highs import maximise
from flipbound._bounds.solvers.separation import find_conflict
from flipbound.utils.deadline import Deadline

SLACK = 1e-4  # a total must pass a whole number by this much, to survive rounding the weights down


def ceiling(total: float) -> int:
    return math.ceil(total - SLACK)


@dataclass(frozen=True, eq=False)
class ConflictPool:
    """Conflict c is ``members[c, :sizes[c]]``. The weights may overload rows a little; `fitted` do not."""

    members: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    prices: np.ndarray  # one for each row: the dual of its capacity

    @classmethod
    def of(cls, conflicts: list[np.ndarray], n: int, k: int) -> ConflictPool:
        members = np.zeros((len(conflicts), k + 1), np.int32)
        for row, conflict in zip(members, conflicts, strict=True):
            row[: len(conflict)] = conflict
        return cls(members, np.array([len(c) for c in conflicts], np.int32), np.zeros(len(conflicts)), np.zeros(n))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def is_member(self) -> np.ndarray:
        return np.arange(self.members.shape[1]) < self.sizes[:, None]

    def select(self, chosen: np.ndarray) -> ConflictPool:
        return ConflictPool(self.members[chosen], self.sizes[chosen], self.weights[chosen], self.prices)

    def without(self, row: int) -> ConflictPool:
        return self.select(~((self.members == row) & self.is_member).any(axis=1))

    def fitted(self, capacity: np.ndarray) -> np.ndarray:
        fitted = np.empty(len(self))
        fit_weights(self.members, self.sizes, self.weights, capacity, fitted, np.empty(len(capacity)))
        return fitted

    def grown(
        self, columns: np.ndarray, capacity: np.ndarray, goal: float, moves: int, rng: np.random.Generator
    ) -> ConflictPool:
        """A heavier pool, after about ``moves`` moves or on passing ``goal``. Empty if the rows are separable."""
        k, n = columns.shape
        if not len(self):
            conflict = find_conflict(columns.T)
            if conflict is None:
                return self
            return ConflictPool.of([conflict], n, k).grown(columns, capacity, goal, moves, rng)
        all_free = ~((capacity[self.members] < np.inf) & self.is_member).any(axis=1)
        if all_free.any():
            return replace(self.select(np.flatnonzero(all_free)[:1]), weights=np.array([UNBOUNDED]))

        room = len(self) + min(moves, 2 * n) + k
        members, sizes, weights = np.zeros((room, k + 1), np.int32), np.zeros(room, np.int32), np.zeros(room)
        members[: len(self), : self.members.shape[1]] = self.members
        sizes[: len(self)], weights[: len(self)] = self.sizes, self.weights
        prices = np.zeros(n)
        prices[: len(self.prices)] = self.prices
        count = grow(columns, capacity, members, sizes, weights, len(self), prices, goal + 2 * SLACK, moves, rng)
        return ConflictPool(members[:count].copy(), sizes[:count].copy(), weights[:count].copy(), prices)

    def solved(self, capacity: np.ndarray, deadline: Deadline) -> ConflictPool:
        """The same conflicts with the packing LP's optimal weights."""
        rows, counted = self.members[self.is_member], capacity < np.inf
        starts = np.append(0, np.cumsum(self.sizes))
        uses = sparse.csc_array((np.ones(len(rows)), rows, starts), shape=(len(capacity), len(self)))
        ones = np.ones(len(self))
        weights = maximise(ones, 0 * ones, np.inf * ones, uses[counted], capacity[counted], deadline)
        return self if weights is None else replace(self, weights=np.maximum(weights, 0))
