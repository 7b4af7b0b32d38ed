"""Budgets of work. They count steps, nodes and tableau cells, never seconds, so runs repeat exactly.

A core gets through roughly 4e9 tableau cells a second in a proof, and 2e9 in a walk.
"""

from dataclasses import dataclass

NARROW_GAP = 20  # between a target's bounds. Up to here each single error is worth its full budget


@dataclass(frozen=True)
class ProofBudget:
    cells: float  # for one block; several blocks get the square root of their number times this, in all
    nodes: int  # of one block's tree. This also caps the size of its evidence
    conflicts: int  # found one by one, in hundreds of dimensions
    attempts: int = 1  # at those, each in another order
    hard_blocks: bool = False  # whether a gap that stays wide gets a second try, in smaller blocks
    unsplit: float = 1.0  # a factor on the cells, for rows that are few enough to stay in one block


@dataclass(frozen=True)
class BoundsEffort:
    base_steps: int  # of annealing without a target
    reheats: int
    target_steps: int
    anneal_cells: float  # rows x columns x hyperplanes annealed for one target; it always gets one hyperplane
    walk_cells: float
    shared: ProofBudget
    own: ProofBudget
    share_cells: float = 0  # rows² x columns, summed over the blocks of a share certificate


EFFORTS = {
    "quick": BoundsEffort(
        base_steps=300,
        reheats=1,
        target_steps=100,
        anneal_cells=1e5,
        walk_cells=1e7,
        shared=ProofBudget(cells=2e8, nodes=60, conflicts=2),
        own=ProofBudget(cells=3e7, nodes=30, conflicts=1),
        share_cells=3e9,
    ),
    "default": BoundsEffort(
        base_steps=800,
        reheats=2,
        target_steps=240,
        anneal_cells=1e6,
        walk_cells=1.5e8,
        shared=ProofBudget(cells=3e9, nodes=1000, conflicts=12, attempts=2, unsplit=3),
        own=ProofBudget(cells=4e8, nodes=1000, conflicts=2),
        share_cells=5e10,
    ),
    "thorough": BoundsEffort(
        base_steps=2000,
        reheats=6,
        target_steps=600,
        anneal_cells=2e7,
        walk_cells=1e9,
        shared=ProofBudget(cells=3e10, nodes=6000, conflicts=50, attempts=6, hard_blocks=True, unsplit=2),
        own=ProofBudget(cells=3e9, nodes=3000, conflicts=4, hard_blocks=True),
        share_cells=5e11,
    ),
}
