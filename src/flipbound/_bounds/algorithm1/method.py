"""Algorithm 1 of "On Robustness of Linear Classifiers to Targeted Data Poisoning", with its results checked.

Its upper bound is the errors of SGD fitted with many copies of the target. Its lower bound is the sum of a MILP's
values over disjoint blocks of rows. See docs/reference/robustrange.md, "Algorithm 1".
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from flipbound._bounds.algorithm1.options import RobustRange
from flipbound._bounds.context import Context
from flipbound._bounds.effort import ProofBudget
from flipbound._bounds.lower.prover import CheckedProof, ConflictProver
from flipbound._bounds.solvers.highs import maximise, minimise_mixed
from flipbound.evidence.bounds.bundle import Bundle, LowerBound, OwnResult, Witness
from flipbound.evidence.bounds.pooling import constant_hyperplane
from flipbound.evidence.bounds.problem import Target, Targets
from flipbound.evidence.bounds.witness import gives_desired_class
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix, compact, signed_rows, used_columns
from flipbound.utils.sgd import ScaledRows

BLOCK_ROWS = 70
BLOCK_PROOF = ProofBudget(2e7, 200, 4)  # enough to match the solver on most blocks of that size


def solve_block(rows: sparse.csr_array, method: RobustRange, deadline: Deadline) -> tuple[int, np.ndarray | None]:
    """The paper's MILP on signed rows, the target's last: the solver's lower bound, and its best hyperplane.

    It minimises Σδ with t·θ >= ε and ε <= z·θ + Mδ <= M - ε.
    """
    n, k = rows.shape[0] - 1, rows.shape[1]
    both = sparse.hstack([rows, method.big_m * sparse.eye_array(n + 1, n)], format="csr")
    matrix = sparse.vstack([-both, both[:n]], format="csc")
    limit = np.append(np.full(n + 1, -method.epsilon), np.full(n, method.big_m - method.epsilon))
    free = np.full(k, np.inf)
    # With δ = 0 it is an LP, which settles most blocks many times faster.
    if (hyperplane := maximise(np.zeros(k), -free, free, matrix[:, :k], limit, deadline, presolve="off")) is not None:
        return 0, hyperplane
    whole = np.arange(k + n) >= k
    found = minimise_mixed(
        whole.astype(float),
        np.append(-free, np.zeros(n)),
        np.append(free, np.ones(n)),
        matrix,
        limit,
        whole,
        deadline,
        mip_max_nodes=method.nodes,
    )
    value = math.ceil(found.bound - 1e-6) if math.isfinite(found.bound) else 0
    return max(value, 0), None if found.x is None else found.x[:k]


@dataclass(frozen=True, eq=False)
class Algorithm1:
    method: RobustRange
    scaled: ScaledRows

    def upper(self, context: Context, target: Target) -> Witness | None:
        """The best checked hyperplane among the fits that give the target its class."""
        problem, rows = context.problem, self.scaled.rows
        copies = self.method.copies or len(problem.y) + 1
        added = self.scaled.apply(target.x[None])[np.zeros(copies, int)]
        X: Matrix = (
            np.vstack([rows, added]) if isinstance(rows, np.ndarray) else compact(sparse.vstack([rows, added], "csr"))
        )
        y = np.append(problem.y, np.full(copies, target.sign))
        seeds = context.rng().integers(2**31, size=self.method.fits).tolist()
        fits = (self.scaled.fit(X, y, self.method.loss, seed) for seed in seeds if not context.deadline.passed)
        serving = [w for w in context.witnesses(fits) if gives_desired_class(problem, w.hyperplane, target)]
        return min(serving, key=lambda witness: witness.errors, default=None)

    def _random_blocks(self, context: Context) -> list[np.ndarray]:
        """The paper's k blocks, of which the last takes the remainder."""
        m = len(context.problem.y)
        k = math.ceil(m / BLOCK_ROWS) if self.method.blocks is None else min(self.method.blocks, m)
        return np.split(context.rng().permutation(m), m // k * np.arange(1, k)) if k else []

    def lower(self, context: Context, target: Target) -> tuple[int, CheckedProof]:
        """The sum of the solver's values over a random partition, which nothing checks; and what is proved of it."""
        problem, t = context.problem, signed_rows(self.scaled.apply(target.x[None]), np.array([target.sign]))
        m, d = problem.X.shape
        constant = Witness(constant_hyperplane(problem, target.sign), m)
        total, parts, prover = 0, [], ConflictProver(context, target, BLOCK_PROOF)
        for i, rows in enumerate(self._random_blocks(context)):
            if context.deadline.passed:
                break
            block = sparse.vstack([signed_rows(self.scaled.rows[rows], problem.y[rows]), t], "csr")
            columns = used_columns(block)
            value, solution = solve_block(block[:, columns], self.method, context.deadline)
            if value:
                hyperplane = self.scaled.in_original_units(np.bincount(columns, solution, d + 1))
                guide = constant if solution is None else Witness(hyperplane, m)
                # Identical rows are counted together, in the block of the first of them.
                parts.append(
                    replace(prover, context=context.part(i)).one_block(rows[problem.capacity[rows] > 0], guide)
                )
                total += value
        return total, prover.total(parts, constant)

    def batch(self, context: Context, targets: Targets, batch: range) -> Bundle:
        witnesses, proofs, own = list[Witness](), [], []
        for position in batch:
            witness = self.upper(context.part(position, 0), targets[position])
            value, proved = self.lower(context.part(position, 1), targets[position])
            own.append(OwnResult(position, None if witness is None else len(witnesses), value))
            witnesses += [] if witness is None else [witness]
            proofs += [LowerBound(position, proved.bound, proved.proof)] if proved.bound else []
        return Bundle(tuple(witnesses), tuple(proofs), tuple(batch), not context.deadline.passed, own=tuple(own))
