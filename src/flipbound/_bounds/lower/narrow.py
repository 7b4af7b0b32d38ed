"""Ways to the small conflicts of a table with many, mostly zero, columns.

A small conflict adds as much to the bound as a large one and uses up fewer rows. They lie among rows with equal
features, and among rows that use only common columns. See docs/reference/methods.md, "`bounds`: lower bounds".
"""

import numpy as np
from scipy import sparse

from flipbound._bounds.solvers.peel import peel
from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.utils.matrices import signed_rows


def twins(problem: Problem, positions: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Pairs of rows with equal features and opposite labels, as conflicts with their greatest weights."""
    seen: dict[bytes, int] = {}
    pairs = [[seen.setdefault(problem.row_bytes(i), i), i] for i in positions.tolist()]
    return [(np.array(pair) + 1, int(problem.capacity[pair].min())) for pair in pairs if pair[0] != pair[1]]


def core(problem: Problem, target: Target | None, positions: np.ndarray) -> np.ndarray:
    """Those of the rows that may be in a conflict."""
    rows = signed_rows(problem.X[positions], problem.y[positions])
    if target is not None:
        rows = sparse.vstack([rows, signed_rows(target.x[None], np.array([target.sign]))], "csr")
    kept = peel(rows).core
    return positions[kept[kept < len(positions)]]


def narrowed(problem: Problem, target: Target | None, positions: np.ndarray, width: int) -> np.ndarray:
    """The core of those rows that use only the ``width`` commonest columns."""
    X = sparse.csr_array(problem.X[positions])
    is_rare = np.ones(X.shape[1])
    is_rare[np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")[:width]] = 0
    return core(problem, target, positions[(X != 0) @ is_rare == 0])
