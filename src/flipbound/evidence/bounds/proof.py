"""Lower bounds: the steps of a proof, and the bound that they add up to.

Every conflict has a wrong member that is not free, that is, not known to score positive. Three kinds of step turn
that into a count of wrong rows. Each has a function here, and a line in the table of docs/reference/evidence.md, "Lower
bounds: proofs". All of it is integer arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.bounds.conflict import TARGET, are_conflicts
from flipbound.evidence.bounds.problem import Problem, Target

LARGEST_SCALE = 1 << 30  # times a row count, still an int64
LARGEST_TOTAL = 1 << 53  # sums of whole weights below this are exact as doubles


@dataclass(frozen=True, eq=False)
class Packing:
    """Conflict ``conflicts[i]`` of the proof has the weight ``weights[i] / scale``."""

    conflicts: np.ndarray
    weights: np.ndarray
    scale: int


@dataclass(frozen=True, eq=False)
class Branch:
    """A hyperplane gets ``row`` (counting from 1) either right or wrong."""

    row: int
    right: Step
    wrong: Step


@dataclass(frozen=True, eq=False)
class Blocks:
    """Steps that count different rows, so their bounds add up."""

    parts: tuple[Step, ...]


Step = Packing | Branch | Blocks


@dataclass(frozen=True, eq=False)
class ConflictProof:
    """Lists of members, and the step that draws a bound from them."""

    conflicts: tuple[np.ndarray, ...] = ()
    step: Step = Blocks(())


def check_proof(problem: Problem, target: Target | None, proof: ConflictProof) -> int:
    """The number of rows that every hyperplane giving the target its class must get wrong."""
    verdicts = are_conflicts(problem, target, proof.conflicts)
    if not verdicts.all():
        index = int(np.argmin(verdicts))
        raise VerificationError(f"conflict {index}: its members cannot be weighted to sum to zero")
    return check_steps(problem, proof)


def check_steps(problem: Problem, proof: ConflictProof) -> int:
    """The second half of `check_proof`, for a proof whose conflicts have all passed already."""
    return _bound(problem, proof, proof.step, frozenset({TARGET}), "step")[0]


def salvage(problem: Problem, target: Target | None, proof: ConflictProof) -> tuple[ConflictProof, int]:
    """Like `check_proof`, but conflicts that fail are left out. Returns what remains and its bound."""
    verdicts = are_conflicts(problem, target, proof.conflicts)
    new_index = np.cumsum(verdicts) - 1

    def without_failures(step: Step) -> Step:
        if isinstance(step, Packing):
            kept = verdicts[step.conflicts]
            return Packing(new_index[step.conflicts[kept]], step.weights[kept], step.scale)
        if isinstance(step, Branch):
            return Branch(step.row, without_failures(step.right), without_failures(step.wrong))
        return Blocks(tuple(map(without_failures, step.parts)))

    if not verdicts.all():
        proof = ConflictProof(tuple(proof.conflicts[i] for i in np.flatnonzero(verdicts)), without_failures(proof.step))
    return proof, check_steps(problem, proof)


def _bound(
    problem: Problem, proof: ConflictProof, step: Step, free: frozenset[int], where: str
) -> tuple[int, set[int]]:
    """The step's bound and the rows that it counts. ``where`` names the step in a message."""
    if isinstance(step, Packing):
        return _packing_bound(problem, proof, step, free, f"{where} (packing)")
    if isinstance(step, Branch):
        return _branch_bound(problem, proof, step, free, where)
    return _blocks_bound(problem, proof, step, free, where)


def _branch_bound(
    problem: Problem, proof: ConflictProof, branch: Branch, free: frozenset[int], where: str
) -> tuple[int, set[int]]:
    """min(right, capacity + wrong). The row is free if it is right, and free with its label flipped if it is wrong."""
    row = branch.row
    if not 1 <= row <= len(problem.y) or row in free or -row in free:
        raise VerificationError(f"{where} (branch): row {row} does not exist or was decided above")
    right, right_rows = _bound(problem, proof, branch.right, free | {row}, f"{where}.right")
    wrong, wrong_rows = _bound(problem, proof, branch.wrong, free | {-row}, f"{where}.wrong")
    return min(right, int(problem.capacity[row - 1]) + wrong), right_rows | wrong_rows | {row}


def _blocks_bound(
    problem: Problem, proof: ConflictProof, blocks: Blocks, free: frozenset[int], where: str
) -> tuple[int, set[int]]:
    """The sum of the parts' bounds, if no row is counted by two of them."""
    total = 0
    counted: set[int] = set()
    for index, part in enumerate(blocks.parts):
        bound, rows = _bound(problem, proof, part, free, f"{where}.blocks[{index}]")
        if shared := counted & rows:
            raise VerificationError(f"{where} (blocks): row {min(shared)} is counted in two blocks")
        total += bound
        counted |= rows
    return total, counted


def _packing_bound(
    problem: Problem, proof: ConflictProof, packing: Packing, free: frozenset[int], where: str
) -> tuple[int, set[int]]:
    """⌈Σ weights / scale⌉, if the weights on each member that is not free add up to at most scale * capacity."""
    if len(packing.conflicts) != len(packing.weights):
        raise VerificationError(f"{where}: it needs one weight for each conflict")
    if len(packing.conflicts) == 0:
        return 0, set()
    if packing.conflicts.min() < 0 or packing.conflicts.max() >= len(proof.conflicts):
        raise VerificationError(f"{where}: it names a conflict that the proof does not list")
    total = sum(packing.weights.tolist())
    if packing.weights.min() < 0 or total >= LARGEST_TOTAL or not 1 <= packing.scale <= LARGEST_SCALE:
        raise VerificationError(f"{where}: a weight is negative, or the weights or scale are out of range")

    conflicts = [proof.conflicts[i] for i in packing.conflicts.tolist()]
    members, place = np.unique(np.concatenate(conflicts), return_inverse=True)
    loads = np.bincount(place, np.repeat(packing.weights, list(map(len, conflicts)))).astype(np.int64)
    not_free = ~np.isin(members, list(free))
    rows, loads = members[not_free], loads[not_free]
    for row in rows.tolist():
        if row < 0:
            raise VerificationError(f"{where}: row {-row} is used flipped, but no branch above made it wrong")
        if -row in free:
            raise VerificationError(f"{where}: row {row} was already counted by a branch above")
    overloaded = rows[loads > packing.scale * problem.capacity[rows - 1]]
    if len(overloaded):
        raise VerificationError(f"{where}: the weights on row {overloaded[0]} add up to more than it can bear")
    return -(-total // packing.scale), set(rows.tolist())
