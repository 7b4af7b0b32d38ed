import itertools

import numpy as np
import pytest
from oracle import independent_columns, least_cost, signed, tiny_problem
from scipy import sparse

from flipbound.evidence.bounds import conflict
from flipbound.evidence.bounds.problem import Problem, Target


def holds(X, y, target=None):
    members = np.arange(target is None, len(y) + 1)
    return conflict.are_conflicts(Problem(np.array(X, float), np.array(y)), target, [members])[0]


@pytest.mark.parametrize("seed", range(42))
def test_verdicts_agree_with_brute_force(seed):
    X, y, targets, desired = tiny_problem(seed)
    X, y = X[:7], y[:7]
    rows = [signed(targets[1], desired[1]), *map(signed, X, y)]
    lists = [c for size in range(2, X.shape[1] + 3) for c in itertools.combinations(range(len(rows)), size)]
    problem = Problem(sparse.csr_array(X) if seed % 2 else X, y)
    verdicts = conflict.are_conflicts(problem, Target(targets[1], desired[1]), list(map(np.array, lists)))
    for members, verdict in zip(lists, verdicts, strict=True):
        chosen = [rows[i] for i in members]
        unique = len(independent_columns(chosen)) == len(chosen) - 1
        assert verdict == (unique and least_cost(chosen, [1] * len(chosen)) > 0)


def test_every_equation_counts_not_only_a_square_part():
    assert holds([[0, 0], [2, 0], [1, 0]], [1, 1, -1])
    assert not holds([[0, 0], [2, 0], [1, 1e-9]], [1, 1, -1])
    assert not holds([[0, 0], [2, 0], [1, 5e-324]], [1, 1, -1])


def test_a_point_a_hair_outside_a_triangle_is_no_conflict():
    triangle = [[0, 0], [2, 2], [0, 2]]
    assert holds([*triangle, [1, np.nextafter(1, 2)]], [1, 1, 1, -1])
    assert not holds([*triangle, [1, np.nextafter(1, 0)]], [1, 1, 1, -1])


def test_decimals_are_read_as_decimals_and_other_floats_as_binary():
    assert holds([[0.1, 0.3], [0.2, 0.6], [0.3, 0.9]], [1, -1, 1])
    assert holds([[0.1, 0.3], [0.3, 0.9]], [1, 1], Target(np.array([0.125, 0.375]), -1))
    assert not holds([[0.1, 0.3], [0.3, 0.9]], [1, 1], Target(np.array([0.2, np.nextafter(0.6, 1)]), -1))
    x = np.array([1 / 7, 1 / 3, np.pi])
    assert holds(np.column_stack([x, 2 * x]), [1, -1, 1])


def test_one_hot_rows_need_no_square_system():
    assert holds([[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 1], [0, 1, 1, 0]], [1, 1, -1, -1])


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_scales(scale):
    assert holds([[-scale], [scale / 3], [scale]], [1, -1, 1])
    assert not holds([[-scale], [scale / 3], [scale]], [1, 1, -1])


def test_a_wide_conflict_in_general_position_passes_by_enclosure(monkeypatch):
    corners = np.random.default_rng(0).standard_normal((201, 200))
    monkeypatch.setattr(conflict, "_solve_exactly", lambda *_: False)
    assert holds([*corners, corners.mean(axis=0)], [1] * 201 + [-1])
    assert not holds([*corners, 1.01 * corners[1:].mean(axis=0) - 0.01 * corners[0]], [1] * 201 + [-1])
