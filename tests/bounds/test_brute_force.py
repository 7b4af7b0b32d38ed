"""The whole path, from arrays to checked intervals, against independent answers."""

import itertools

import numpy as np
import pytest
from oracle import assert_witness, robustness, tiny_problem
from scipy import sparse

import flipbound


@pytest.mark.parametrize("seed", range(420))
def test_tiny_problems_are_solved_exactly(seed):
    X, y, targets, desired = tiny_problem(seed)
    effort = "default" if seed % 5 == 0 else "quick"
    results = flipbound.bounds(sparse.csr_array(X) if seed % 4 == 0 else X, y, targets, desired, effort=effort)
    fewest = results.fewest_errors
    assert fewest.lower == fewest.upper == robustness(X, y)
    assert_witness(fewest, X, y)
    for item, target, sign in zip(results, targets, desired, strict=True):
        assert item.lower == item.upper == robustness(X, y, target, sign)
        assert_witness(item, X, y, target, sign)


@pytest.mark.parametrize("seed", range(6))
def test_problems_that_need_branching(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 30, (45, 2)), rng.choice([-1, 1], 45)
    targets = rng.integers(0, 30, (2, 2))
    for item, target in zip(flipbound.bounds(X, y, targets, 1), targets, strict=True):
        assert item.lower == item.upper == robustness(X, y, target, 1)


def reduction(n, edges):
    """Theorem 1 of RobustRange: a negative row for each vertex, a positive one for each edge, and the target."""
    unit = np.eye(n + 1)
    X = np.array([*unit[:n], *(unit[u] + unit[v] + unit[n] for u, v in edges)])
    return X, np.array([-1] * n + [1] * len(edges)), unit[n]


def random_graph(seed):
    rng = np.random.default_rng(seed)
    return 7, [edge for edge in itertools.combinations(range(7), 2) if rng.random() < 0.45]


PETERSEN = [e for i in range(5) for e in ((i, (i + 1) % 5), (i, i + 5), (i + 5, (i + 2) % 5 + 5))]
GRAPHS = [
    (3, [(0, 1), (1, 2), (2, 0)]),
    (5, [(i, (i + 1) % 5) for i in range(5)]),
    (5, [(0, i) for i in range(1, 5)]),
    (6, list(itertools.combinations(range(6), 2))),
    (10, PETERSEN),
    *map(random_graph, range(6)),
]


@pytest.mark.parametrize(("n", "edges"), GRAPHS)
def test_the_papers_reduction_gives_the_vertex_cover_number(n, edges):
    cover = min(
        size
        for size in range(n + 1)
        for chosen in itertools.combinations(range(n), size)
        if all(u in chosen or v in chosen for u, v in edges)
    )
    X, y, target = reduction(n, edges)
    # The paper's argument needs an intercept that is not negative. Positive rows at the origin force that.
    item = flipbound.bounds(np.vstack([X, np.zeros((n, n + 1))]), np.append(y, [1] * n), target, -1)[0]
    assert item.lower == item.upper == cover


def test_with_a_free_intercept_the_reduction_as_printed_needs_no_flip():
    X, y, target = reduction(10, PETERSEN)
    assert (np.sign(X.sum(axis=1) - 2) == y).all()  # the plane with all weights 1 and intercept -2
    assert target.sum() - 2 < 0
    assert flipbound.bounds(X, y, target, -1)[0].upper == 0
