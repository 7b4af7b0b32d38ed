"""Budgets of work. They count steps, nodes and tableau cells, never seconds, so runs repeat exactly.

A core gets through roughly 1e9 tableau cells a second.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProofBudget:
    cells: float  # for one block; several blocks get the square root of their number times this, in all
    nodes: int  # of one block's tree. This also caps the size of its evidence
    conflicts: int  # found one by one, in hundreds of dimensions
    attempts: int = 1  # at those, each in another order
    hard_blocks: bool = False  # whether a gap that stays wide gets a second try, in smaller blocks


@dataclass(frozen=True)
class BoundsEffort:
    base_steps: int  # of annealing without a target
    reheats: int
    target_steps: int
    anneal_cells: float  # rows x columns x hyperplanes annealed for one target; it always gets one hyperplane
    walk_cells: float
    shared: ProofBudget
    own: ProofBudget


EFFORTS = {
    "quick": BoundsEffort(300, 1, 100, 1e5, 1e7, ProofBudget(2e8, 60, 2), ProofBudget(3e7, 30, 1)),
    "default": BoundsEffort(800, 2, 240, 1e6, 1.5e8, ProofBudget(3e9, 1000, 12, 2), ProofBudget(5e8, 600, 2)),
    "thorough": BoundsEffort(
        2000, 6, 600, 2e7, 1e9, ProofBudget(3e10, 6000, 50, 6, True), ProofBudget(3e9, 3000, 4, 1, True)
    ),
}
