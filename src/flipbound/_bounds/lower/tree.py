"""Branch on rows, always at the leaf with the lowest bound, so that the bound is valid at any moment.

A hyperplane with no row on it gets a row either right or wrong, and in both cases one of z and -z is known to
score positive. So on both sides the row is free to use in conflicts, like the target.

See docs/reference/methods.md, "`bounds`: lower bounds".
"""

from __future__ import annotations

import heapq
import itertools
import math
from dataclasses import dataclass

import numpy as np

from flipbound._bounds.lower.pool import ConflictPool, ceiling
from flipbound._bounds.lower.weights import loads_of
from flipbound.evidence.bounds.proof import Branch, ConflictProof, Packing, Step
from flipbound.utils.deadline import Deadline

TREE_COLUMNS = 160  # wider rows make each move slow and need more moves: they are packed greedily
SCALE = 1 << 24  # weights are rounded down to this denominator; a thousand of them lose less than SLACK
DEEPEST = 200  # keeps a proof within every JSON reader's nesting limit
ROOT_SLICE = 0.4  # times the tableau's cells: moves between looks at the root's progress
ROOT_PROGRESS = 0.6  # a slice that adds less than this to the root would be better spent on branching
NODE_MOVES = 5  # times the rank and the gap: a wide gap is best served by few, well-solved nodes
WIDEST_GAP = 25
LARGE_TREE = 200  # nodes. Each such number adds as many moves again, since the nodes would run out before the cells
SWEEP_CELLS = 8  # what reweighing one conflict costs for each move; it dominates in few dimensions
LONGEST_CALL = 2e8  # cells: a fraction of a second, so that a deadline is seen promptly
SPARE = 0.5  # weight kept beyond what a leaf needs, in case the checker rejects one of its conflicts
PAD = np.iinfo(np.int32).max


@dataclass(eq=False)
class Node:
    decisions: tuple[int, ...]  # position + 1 of a row that is right; its negative for one that is wrong
    pool: ConflictPool
    value: float  # rows wrong by decision, plus the packing's total
    children: tuple[Node, Node] | None = None


class BranchingTree:
    """A proof in the making, over unit rows of shape (n, k). A target is a row of infinite capacity."""

    def __init__(
        self, rows: np.ndarray, capacity: np.ndarray, seeds: list[np.ndarray], rng: np.random.Generator
    ) -> None:
        self.set_rows(rows, capacity)
        self.rng = rng
        self.root = Node((), ConflictPool.of(seeds, *rows.shape), 0.0)
        self.cells = 0  # tableau cells worked on: the measure of effort
        self.nodes = 0
        self._order = itertools.count()
        self._leaves = [(0.0, next(self._order), self.root)]

    def set_rows(self, rows: np.ndarray, capacity: np.ndarray) -> None:
        """Rows may be added at the end, in new coordinates: every conflict found so far still holds."""
        self.columns, self.capacity = np.ascontiguousarray(rows.T), capacity

    @property
    def lowest(self) -> Node:
        return self._leaves[0][2]

    @property
    def bound(self) -> int:
        return ceiling(self.lowest.value)

    def signs(self, node: Node) -> np.ndarray:
        signs = np.ones(len(self.capacity))
        signs[[-d - 1 for d in node.decisions if d < 0]] = -1
        return signs

    def advance(self, goal: int, cells: float, nodes: int, deadline: Deadline) -> Node | None:
        """Raise the bound towards ``goal``, within totals of ``cells`` and ``nodes``.

        Stops early at a leaf with no conflict, and returns it: one hyperplane fits its rows, so the bound can
        rise no further unless rows are added.
        """
        k, n = self.columns.shape
        packing_root = self.root.children is None
        while self.bound < goal and self.cells < cells and not deadline.passed:
            node = self.lowest
            wanted = NODE_MOVES * k * min(max(goal - node.value, 3), WIDEST_GAP) * (1 + self.nodes // LARGE_TREE)
            if packing_root:
                wanted = max(wanted, ROOT_SLICE * k * n)
            moves = math.ceil(min(wanted, min(cells / 4, LONGEST_CALL) / (k * n)))
            if packing_root or not len(node.pool):
                before = node.value
                self._solve(node, goal, moves)
                heapq.heapreplace(self._leaves, (node.value, next(self._order), node))
                if not len(node.pool):
                    return node
                packing_root &= node.value - before > ROOT_PROGRESS * moves / wanted
            elif self.nodes >= nodes or len(node.decisions) >= DEEPEST:
                break
            else:
                self._branch(node, goal, moves)
        return None

    def polish(self, goal: int, deadline: Deadline) -> None:
        """Hand leaves to the LP solver as long as its optimal weights could reach the next whole number."""
        while self.bound < goal and not deadline.passed:
            node, bound = self.lowest, self.bound
            capacity, spent = self._state(node)
            if ceiling(spent + node.pool.weights.sum()) <= bound:
                return
            pool = node.pool.solved(capacity, deadline)
            value = spent + pool.fitted(capacity).sum()
            if ceiling(value) <= bound:
                return
            node.pool, node.value = pool, value
            heapq.heapreplace(self._leaves, (value, next(self._order), node))

    def _state(self, node: Node) -> tuple[np.ndarray, float]:
        """Each row's capacity at the node, and the rows that its decisions have counted wrong."""
        capacity = self.capacity.copy()
        capacity[[abs(d) - 1 for d in node.decisions]] = np.inf
        return capacity, sum(self.capacity[-d - 1] for d in node.decisions if d < 0)

    def _solve(self, node: Node, goal: int, moves: int) -> None:
        capacity, spent = self._state(node)
        node.value = spent + node.pool.fitted(capacity).sum()
        if ceiling(node.value) < goal:
            pool = node.pool.grown(self.columns * self.signs(node), capacity, goal - 1 - spent, moves, self.rng)
            node.pool, node.value = pool, spent + pool.fitted(capacity).sum()
            self.cells += moves * (self.columns.size + SWEEP_CELLS * len(pool))

    def _branch(self, node: Node, goal: int, moves: int) -> None:
        """On the row with the greatest load times price. It holds the packing back the most, and both sides free it."""
        pool, (capacity, _) = node.pool, self._state(node)
        loads = np.empty(len(capacity))
        loads_of(pool.members, pool.sizes, pool.weights + 1e-9, loads)
        prices = np.append(pool.prices, np.zeros(len(capacity) - len(pool.prices)))
        row = int(np.argmax(np.where(capacity < np.inf, loads * (prices + 1e-6), -1)))
        node.children = (
            Node((*node.decisions, row + 1), pool, 0.0),
            Node((*node.decisions, -row - 1), pool.without(row), 0.0),
        )
        heapq.heappop(self._leaves)
        for child in node.children:
            self._solve(child, goal, moves)
            heapq.heappush(self._leaves, (child.value, next(self._order), child))
        self.nodes += 2

    def proof(self, names: np.ndarray, goal: int) -> ConflictProof:
        """The smallest part of the tree that shows its best bound. Row i is called ``names[i]``."""

        def best(node: Node) -> int:
            return max(ceiling(node.value), min(map(best, node.children)) if node.children else 0)

        bound = min(best(self.root), goal)
        conflicts: dict[bytes, int] = {}

        def step(node: Node) -> Step:
            if ceiling(node.value) < bound:
                assert node.children
                right, wrong = node.children
                return Branch(int(names[right.decisions[-1] - 1]), step(right), step(wrong))
            return self._packing(node, bound, names, conflicts)

        root = step(self.root)
        return ConflictProof(tuple(np.frombuffer(key, np.int32) for key in conflicts), root)

    def _packing(self, node: Node, bound: int, names: np.ndarray, conflicts: dict[bytes, int]) -> Packing:
        """A leaf's heaviest conflicts, as many as ``bound`` takes. ``conflicts`` numbers them across all leaves."""
        capacity, spent = self._state(node)
        needed = bound - spent
        weights = np.minimum(node.pool.fitted(capacity), needed)
        heaviest = np.argsort(-weights, kind="stable")
        enough = heaviest[: np.searchsorted(np.cumsum(weights[heaviest]), needed - 1 + SPARE) + 1]
        chosen = enough[weights[enough] * SCALE >= 2] if needed > 0 else enough[:0]  # lighter ones round down to 0

        pool, signed_names = node.pool.select(chosen), (names * self.signs(node)).astype(np.int32)
        members = np.sort(np.where(pool.is_member, signed_names[pool.members], PAD), axis=1)
        keys = [row[:size].tobytes() for row, size in zip(members, pool.sizes.tolist(), strict=True)]
        indices = [conflicts.setdefault(key, len(conflicts)) for key in keys]
        return Packing(np.array(indices, int), (weights[chosen] * (SCALE - 0.01)).astype(np.int64), SCALE)
