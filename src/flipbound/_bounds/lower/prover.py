"""Schedule the proofs for one interval. A proof that gets stuck points to a better witness, and goes on.

Many rows are split into blocks. A block with few columns gets a branching tree, and one with hundreds gets disjoint
conflicts, packed greedily. The checker sees every proof before it is returned. See docs/reference/methods.md,
"`bounds`: lower bounds".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.effort import ProofBudget
from flipbound._bounds.lower.assemble import join, packing
from flipbound._bounds.lower.block import RowBlock, fits_a_block
from flipbound._bounds.lower.greedy import GreedyPacker, quick_to_check
from flipbound._bounds.lower.narrow import core, narrowed, twins
from flipbound._bounds.lower.partition import partition
from flipbound._bounds.lower.tree import TREE_COLUMNS, BranchingTree
from flipbound._bounds.solvers.separation import separate
from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.problem import Target
from flipbound.evidence.bounds.proof import ConflictProof, check_steps, salvage
from flipbound.evidence.bounds.witness import wrong_rows
from flipbound.utils.matrices import used_columns

ROWS_PER_ERROR = 14  # right rows further from the witness than this many per wrong row are seldom of use
OWN_ROWS_PER_ERROR = 11  # a target's proof has less work to spend, and gets further with quicker moves
ENLARGEMENTS = 30  # times that rows may be added because one hyperplane fitted those at hand
SEEDED_RANK = 60  # from here on a walk is slow to get away from its first conflict, and starts from disjoint ones
CLOSABLE_GAP = 5  # a tree this near its goal gets more work, since it may well reach it
CLOSING_WORK = 8
HARD_BLOCK_BOUND = 15  # the bound that a block is cut to: about where branching still makes headway


@dataclass(frozen=True, eq=False)
class CheckedProof:
    """A checked proof and its bound, and the best witness known after it."""

    witness: Witness
    proof: ConflictProof = field(default_factory=ConflictProof)
    bound: int = 0


def relevant_rows(context: Context, target: Target | None, witness: Witness) -> np.ndarray:
    """Training positions that a proof should draw on, wrong rows first."""
    space = context.space
    if space.peeling is not None and target is not None:
        rows = core(context.problem, target, np.flatnonzero(context.problem.capacity))
        return rows[np.argsort(space.peeling.rows[rows] @ witness.hyperplane, kind="stable")]
    rows = space.nearest_first(witness.hyperplane)
    wrong = int(np.searchsorted(np.cumsum(context.problem.capacity[rows]), witness.errors)) + 1
    return rows[: (ROWS_PER_ERROR if target is None else OWN_ROWS_PER_ERROR) * max(wrong, space.rank + 1)]


def width(context: Context, rows: np.ndarray) -> int:
    """An upper limit on the rows' dimension."""
    if context.space.rank <= TREE_COLUMNS and context.space.peeling is None:
        return context.space.rank
    return min(len(rows), len(used_columns(context.problem.X[rows])))


@dataclass(frozen=True, eq=False)
class ConflictProver:
    context: Context
    target: Target | None
    budget: ProofBudget
    seeds: Sequence[np.ndarray] = ()  # conflicts known already

    def prove(self, rows: np.ndarray, witness: Witness) -> CheckedProof:
        """A lower bound from these training rows, which aims for the witness's number of errors."""
        if witness.errors == 0 or not len(rows) or self.context.deadline.passed:
            return CheckedProof(witness)
        blocks = partition(self.context.problem, rows)
        if len(blocks) > 1:
            proved = self._in_blocks(blocks, witness, len(blocks) ** -0.5)
            # Blocks that are all separable say nothing; the rows together may still hold conflicts.
            return proved if proved.bound else self._greedy(rows, witness, 1)
        if width(self.context, rows) > TREE_COLUMNS:
            return self._wide(rows, witness, whole=True)
        found = self.context.gather([partial(self._branch, rows, witness, whole=True)])
        proved = found[0] if found else CheckedProof(witness)
        count = round(proved.bound / HARD_BLOCK_BOUND)
        if self.budget.hard_blocks and count > 1 and proved.witness.errors - proved.bound > CLOSABLE_GAP:
            # The rows are in order of distance, so each block gets its share of the wrong and the near ones.
            split = self._in_blocks([rows[i::count] for i in range(count)], proved.witness, 1 / count)
            proved = max(proved, split, key=lambda attempt: attempt.bound)
        return proved

    def _checked(self, proof: ConflictProof, witness: Witness) -> CheckedProof:
        return CheckedProof(witness, *salvage(self.context.problem, self.target, proof))

    def _in_blocks(self, blocks: list[np.ndarray], witness: Witness, share: float) -> CheckedProof:
        budget = replace(self.budget, cells=self.budget.cells * share, nodes=math.ceil(self.budget.nodes * share))
        calls = [
            partial(replace(self, context=self.context.part(i).alone(), budget=budget).one_block, rows, witness)
            for i, rows in enumerate(blocks)
        ]
        return self.total(self.context.gather(calls), witness)

    def one_block(self, rows: np.ndarray, witness: Witness) -> CheckedProof:
        """A proof that counts only these rows, so that it can be added to those of other blocks."""
        if not len(rows) or self.context.deadline.passed:
            return CheckedProof(witness)
        rows = core(self.context.problem, self.target, rows)
        if width(self.context, rows) > TREE_COLUMNS:
            return self._wide(rows, witness, whole=False)
        return self._branch(rows, witness, whole=False)

    def _wrong(self, rows: np.ndarray, witness: Witness) -> np.ndarray:
        problem = self.context.problem
        return problem.y[rows] * (problem.X[rows] @ witness.hyperplane[:-1] + witness.hyperplane[-1]) <= 0

    def _offer(self, block: RowBlock, direction: np.ndarray, witness: Witness) -> tuple[Witness, np.ndarray]:
        """Offer a hyperplane that fits the block as a witness. Also returns its wrong rows outside the block."""
        problem, rows = self.context.problem, block.positions
        hyperplane = self.context.space.lift(block.hyperplane(direction, problem.X.shape[1]), self.target, rows)
        if not np.isfinite(hyperplane).all():
            return witness, rows[:0]
        missed = np.setdiff1d(wrong_rows(problem, hyperplane), rows)
        missed = missed[problem.capacity[missed] > 0]
        most = 4 * block.rows.shape[1]
        return self.context.better(witness, [hyperplane], self.target), missed[:: len(missed) // most + 1]

    def _branch(self, rows: np.ndarray, witness: Witness, whole: bool) -> CheckedProof:
        """A tree on the rows. If they stand for the ``whole`` table, it may take in more and find witnesses."""
        problem, deadline = self.context.problem, self.context.deadline
        if not len(rows):
            return CheckedProof(witness)
        block = RowBlock.of(problem, self.target, rows)
        rng = self.context.rng()
        tree = BranchingTree(block.rows, block.capacity, self._first_conflicts(block, witness, rng), rng)
        goal = witness.errors if whole else int(problem.capacity[rows] @ self._wrong(rows, witness))
        cells = self.budget.cells * (self.budget.unsplit if whole else 1)
        for _ in range(ENLARGEMENTS):
            leaf = tree.advance(goal, cells, self.budget.nodes, deadline)
            if leaf is None and whole and goal - tree.bound <= CLOSABLE_GAP:
                leaf = tree.advance(goal, CLOSING_WORK * self.budget.cells, self.budget.nodes, deadline)
            if leaf is None or not whole:
                break
            direction = separate(block.rows * tree.signs(leaf)[:, None], deadline)
            if direction is None:
                break
            witness, missed = self._offer(block, direction, witness)
            goal = witness.errors
            if not len(missed) or tree.bound >= goal:
                break
            rows = np.append(rows, missed)
            block = RowBlock.of(problem, self.target, rows)
            tree.set_rows(block.rows, block.capacity)
        tree.polish(goal, deadline)
        return self._checked(tree.proof(block.names, goal), witness)

    def _first_conflicts(self, block: RowBlock, witness: Witness, rng: np.random.Generator) -> list[np.ndarray]:
        """For a tree to start from: those known already, twins and, in many dimensions, some disjoint ones."""
        pairs = [pair for pair, _ in twins(self.context.problem, block.positions)]
        conflicts, (n, k) = block.locate([*self.seeds, *pairs]), block.rows.shape
        if k >= SEEDED_RANK and len(conflicts) < n // k:
            greedy = self._greedy_on(block, witness)
            if not greedy.is_separable:
                conflicts += [members for members, _ in greedy.disjoint(n // k, rng)]
        return conflicts

    def _wide(self, rows: np.ndarray, witness: Witness, whole: bool) -> CheckedProof:
        """Small conflicts first, from the rows that use only common columns and from twins; then large ones."""
        problem = self.context.problem
        narrow = narrowed(problem, self.target, rows, TREE_COLUMNS)
        small = self._in_blocks(partition(problem, narrow), witness, 1.0)
        rows = rows[~np.isin(rows, narrow)] if small.bound else rows
        pairs = self._checked(packing(twins(problem, rows)), witness)
        rows = rows[~np.isin(rows + 1, pairs.proof.conflicts)]
        if small.bound and not whole:  # a few more would cost more than all the small ones did
            return self.total([small, pairs], witness)
        large = self._greedy(rows, witness, self.budget.attempts if whole else 1)
        return self.total([small, pairs, large], large.witness)

    def _greedy(self, rows: np.ndarray, witness: Witness, attempts: int) -> CheckedProof:
        context, problem = self.context, self.context.problem
        if not len(rows) or context.deadline.passed or not fits_a_block(problem, rows):
            return CheckedProof(witness)

        def prepare() -> tuple[RowBlock, GreedyPacker]:
            block = RowBlock.of(problem, self.target, rows)
            return block, self._greedy_on(block, witness)

        prepared = context.gather([prepare])
        if not prepared:
            return CheckedProof(witness)
        block, greedy = prepared[0]
        if greedy.is_separable:
            return CheckedProof(self._offer(block, greedy.start, witness)[0])

        def attempt(index: int) -> CheckedProof:
            packed = greedy.pack(self.budget.conflicts, context.part(index).rng())
            conflicts = [(block.names[members], weight) for members, weight in packed]
            return self._checked(packing([c for c in conflicts if quick_to_check(problem, c[0])]), witness)

        attempted = context.gather([partial(attempt, i) for i in range(attempts)])
        return max(attempted, key=lambda proved: proved.bound, default=CheckedProof(witness))

    def _greedy_on(self, block: RowBlock, witness: Witness) -> GreedyPacker:
        wrong = np.isin(block.names, block.positions[self._wrong(block.positions, witness)] + 1)
        return GreedyPacker.of(block.rows, block.capacity, wrong, self.context.deadline)

    def total(self, parts: Sequence[CheckedProof], witness: Witness) -> CheckedProof:
        """The sum of proofs on disjoint rows."""
        proof = join([part.proof for part in parts if part.bound])
        return CheckedProof(witness, proof, check_steps(self.context.problem, proof))
