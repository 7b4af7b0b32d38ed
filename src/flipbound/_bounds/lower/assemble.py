"""Put proofs together from conflicts and from other proofs.

docs/reference/evidence.md, "Lower bounds: proofs", gives the steps that are built here.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from flipbound.evidence.bounds.proof import Blocks, Branch, ConflictProof, Packing, Step


def packing(conflicts: Sequence[tuple[np.ndarray, int | Fraction]]) -> ConflictProof:
    """Conflicts with exact weights."""
    scale = math.lcm(*(weight.denominator for _, weight in conflicts))
    weights = np.array([int(weight * scale) for _, weight in conflicts], np.int64)
    return ConflictProof(tuple(members for members, _ in conflicts), Packing(np.arange(len(conflicts)), weights, scale))


def join(proofs: Sequence[ConflictProof]) -> ConflictProof:
    """Proofs on disjoint rows, as one."""
    conflicts: list[np.ndarray] = []
    parts = []
    for proof in proofs:
        parts.append(_shifted(proof.step, len(conflicts)))
        conflicts += proof.conflicts
    return ConflictProof(tuple(conflicts), parts[0] if len(parts) == 1 else Blocks(tuple(parts)))


def _shifted(step: Step, offset: int) -> Step:
    if isinstance(step, Packing):
        return Packing(step.conflicts + offset, step.weights, step.scale)
    if isinstance(step, Branch):
        return Branch(step.row, _shifted(step.right, offset), _shifted(step.wrong, offset))
    return Blocks(tuple(_shifted(part, offset) for part in step.parts))
