"""Each target's upper bound: the best of all checked witnesses, whichever target they were found for.

See step 3 of docs/reference/evidence.md, "What `verify` does".
"""

from collections.abc import Sequence

import numpy as np

from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.evidence.bounds.witness import sides

HYPERPLANES_AT_ONCE = 128


def constant_hyperplane(problem: Problem, sign: int) -> np.ndarray:
    """The one that gives every row this class."""
    d = problem.X.shape[1]
    return sign * np.eye(1, d + 1, d)[0]


def constant_witnesses(problem: Problem) -> list[Witness]:
    """The two hyperplanes that give every row one class. They serve any target, so an upper bound always exists."""
    return [Witness(constant_hyperplane(problem, sign), int((problem.y != sign).sum())) for sign in (-1, 1)]


def best_witnesses(problem: Problem, targets: Targets, witnesses: Sequence[Witness]) -> list[Witness]:
    """For each target, the witness with the fewest errors that gives it its class; the earliest on a tie."""
    ranked = sorted([*witnesses, *constant_witnesses(problem)], key=lambda witness: witness.errors)
    chosen = np.full(len(targets), -1)
    for start in range(0, len(ranked), HYPERPLANES_AT_ONCE):
        waiting = np.flatnonzero(chosen < 0)
        hyperplanes = np.array([witness.hyperplane for witness in ranked[start : start + HYPERPLANES_AT_ONCE]])
        serves = sides(problem, targets.X[waiting], hyperplanes) == targets.signs[waiting, None]
        chosen[waiting] = np.where(serves.any(axis=1), start + serves.argmax(axis=1), -1)
    return [ranked[i] for i in chosen]
