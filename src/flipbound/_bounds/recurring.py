"""Which training rows the most targets' hyperplanes get wrong, without scoring every row against every one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.witness import sides

AT_ONCE = 64  # hyperplanes in one block, and the fewest rows that are counted in full to set the bar


def commonest_errors(problem: Problem, witnesses: Sequence[Witness], count: int) -> np.ndarray:
    """For each row, the witnesses that get it wrong; or 0 for a row that cannot be among the ``count`` commonest."""
    distinct = {id(witness): witness.hyperplane for witness in witnesses}  # many targets share one
    ranked = Counter(map(id, witnesses)).most_common()
    hyperplanes, weights = np.array([distinct[key] for key, _ in ranked]), np.array([n for _, n in ranked])

    def errors(rows: np.ndarray, block: slice) -> np.ndarray:
        return (sides(problem, problem.X[rows], hyperplanes[block]) != problem.y[rows, None]) @ weights[block]

    uses, rows, bar = np.zeros(len(problem.y), np.int64), np.arange(len(problem.y)), 0
    for start in range(0, len(weights), AT_ONCE):
        uses[rows] += errors(rows, slice(start, start + AT_ONCE))
        if start == 0 and 0 < count <= len(rows):
            likely = np.argsort(-uses, kind="stable")[: max(count, AT_ONCE)]
            bar = np.sort(errors(likely, slice(None)))[-count]
        can_reach = uses[rows] + weights[start + AT_ONCE :].sum() >= bar
        uses[rows[~can_reach]], rows = 0, rows[can_reach]
    return uses
