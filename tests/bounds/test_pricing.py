"""The walk chooses its moves in float32, but its vertices must be conflicts that the checker accepts."""

import numpy as np
import pytest

from flipbound._bounds.lower.block import RowBlock
from flipbound._bounds.lower.pool import ConflictPool
from flipbound.evidence.bounds.conflict import are_conflicts
from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.utils.jit import aligned


def table(kind, rng):
    if kind == "categories":  # most vertices are degenerate: rounding noise stands where a 0 should
        return np.hstack([np.eye(4)[rng.integers(4, size=203)] for _ in range(5)])
    X = rng.standard_normal((203, 8))
    return X**5 if kind == "heavy tails" else X


@pytest.mark.parametrize("kind", ["normal", "heavy tails", "categories"])
def test_a_walk_finds_true_conflicts_and_packs_most_of_the_rows(kind):
    rng = np.random.default_rng(0)
    problem = Problem(table(kind, rng), rng.choice([-1, 1], 203))
    block = RowBlock.of(problem, None, np.flatnonzero(problem.capacity))
    n, k = block.rows.shape
    pool = ConflictPool.of([], n, k).grown(np.ascontiguousarray(block.rows.T), block.capacity, np.inf, 3000, rng)
    conflicts = [block.names[members[:size]] for members, size in zip(pool.members, pool.sizes, strict=True)]
    assert are_conflicts(problem, None, conflicts).all()
    assert pool.fitted(block.capacity).sum() > 0.9 * 203 / (k + 1)  # no conflict has more than k + 1 members


def test_a_block_locates_only_the_conflicts_that_lie_in_it():
    rng = np.random.default_rng(0)
    problem = Problem(rng.standard_normal((10, 1)), rng.choice([-1, 1], 10))
    block = RowBlock.of(problem, Target(np.zeros(1), 1), np.array([6, 2, 4, 0]))
    conflicts = [[1, 3, 7], [1, 3, 10], [2, 5], [1, 3, 5, 7], [5, 7]]
    assert [found.tolist() for found in block.locate(list(map(np.array, conflicts)))] == [[4, 2, 1], [3, 1]]
    assert block.locate([]) == []


@pytest.mark.parametrize("shape", [(1,), (16,), (3, 48)])
def test_aligned_arrays_start_on_a_cache_line(shape):
    array = aligned(*shape)
    assert (array.shape, array.ctypes.data % 64, array.any()) == (shape, 0, False)
