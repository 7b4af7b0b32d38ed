"""Ways to get the mathematics wrong, each on the smallest case that shows it."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_witness, robustness
from sklearn.datasets import load_breast_cancer, load_iris

import flipbound


def interval(item):
    return item.lower, item.upper


def test_the_zero_plane_is_no_answer():
    """The paper's MILP answers 0 here, as w = 0 passes its tolerance."""
    item = flipbound.bounds(np.arange(6.0)[:, None], [1, 1, 1, -1, -1, -1], [[0.5]], -1)[0]
    assert interval(item) == (2, 2)


def test_a_row_on_the_plane_is_wrong():
    """The line y = 0 has no row strictly on the wrong side, but alternating labels along it cost 2."""
    X = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [4, 0], [2, 1], [2, -1]])
    y = np.array([1, -1, 1, -1, 1, 1, -1])
    best = flipbound.fewest_errors(X, y)
    assert interval(best) == (2, 2)
    assert_witness(best, X, y)


@pytest.mark.parametrize("kind", ["float64", "float32", "frame", "list"])
def test_short_decimals_are_exact(kind):
    """On one line as decimals; as binary floats the three would be separable."""
    rows = [[0.1, 0.3], [0.2, 0.6], [0.3, 0.9]]
    X = {"frame": pd.DataFrame, "list": list}.get(kind, lambda rows: np.array(rows, kind))(rows)
    assert interval(flipbound.fewest_errors(X, [1, -1, 1])) == (1, 1)


def test_a_target_with_more_digits_leaves_the_rows_decimal():
    results = flipbound.bounds([[0.1, 0.3], [0.2, 0.6], [0.3, 0.9]], [1, 1, -1], [[0.15, 0.45], [1 / 3, 0.0]], -1)
    assert [interval(item) for item in results] == [(1, 1), (0, 0)]


@pytest.mark.parametrize("gap", [1e-9, 1e-15, 1e-100])
def test_a_thin_margin_is_still_a_margin(gap):
    assert interval(flipbound.fewest_errors([[0, 0], [2, 0], [1, gap]], [1, 1, -1])) == (0, 0)


@pytest.mark.parametrize("gap", [1e-6, 1e-9])
def test_a_thin_margin_among_rows_that_fix_the_scale(gap):
    X = np.array([[0, 0], [2, 0], [1, gap], [0, -1], [2, -1], [0, 1], [2, 1], [1, 2]])
    y = np.array([1, 1, -1, 1, 1, -1, -1, -1])
    best = flipbound.fewest_errors(X, y)
    assert interval(best) == (0, 0)
    assert_witness(best, X, y)


def test_dependencies_survive_standardising():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 7, (2, 14))
    X, y = np.column_stack([a, b, 3 * a - 7 * b + 1000]), rng.choice([-1, 1], 14)
    expected = robustness(X[:, :2], y)
    assert expected > 0
    assert interval(flipbound.fewest_errors(X, y)) == (expected, expected)


def test_invertible_maps_and_outliers_change_nothing():
    rng = np.random.default_rng(1)
    X, y = rng.integers(-5, 6, (21, 2)).astype(float), rng.choice([-1, 1], 20)
    X[3] = 10**7, -(10**6)
    expected = robustness(X[:20], y, X[20], 1)
    for matrix in ([[1, 0], [0, 1]], [[1000, 999], [1, 1]], [[2.0**-30, 0], [0, 2.0**20]]):
        mapped = X @ matrix + [4096, 0]
        assert interval(flipbound.bounds(mapped[:20], y, mapped[20], 1)[0]) == (expected, expected)


def test_a_target_outside_the_span_costs_only_the_fewest_errors():
    line = np.arange(8.0)
    X, y = np.column_stack([line, 2 * line]), np.array([1, 1, 1, 1, -1, 1, -1, -1])
    targets = np.array([[1, 2.001], [1, 2]])
    off, on = flipbound.bounds(X, y, targets, -1)
    assert interval(off) == (1, 1)
    assert_witness(off, X, y, targets[0], -1)
    assert interval(on) == (4, 4)


def test_an_unseen_category_is_outside_the_span():
    X = pd.DataFrame({"colour": ["red"] * 4 + ["blue"] * 4})
    unseen, seen = flipbound.bounds(X, [1, 1, 1, 0, 1, 1, 1, 1], pd.DataFrame({"colour": ["green", "blue"]}), 0)
    assert (interval(unseen), interval(seen)) == ((1, 1), (5, 5))


def test_a_target_equal_to_rows_of_the_other_label_costs_them_all():
    item = flipbound.bounds([[0, 0], [0, 0], [0, 0], [1, 0], [0, 1]], [1, 1, 1, -1, -1], [[0, 0]], -1)[0]
    assert (interval(item), item.flips.tolist()) == ((3, 3), [0, 1, 2])


def test_breast_cancer_is_separable_by_a_margin_that_annealing_misses():
    X, y = load_breast_cancer(return_X_y=True)
    best = flipbound.fewest_errors(X, y)
    assert interval(best) == (0, 0)
    assert_witness(best, X, 2 * y - 1)


@pytest.mark.parametrize(("species", "errors"), [(0, 0), (1, 25), (2, 1)])
def test_iris_against_the_rest(species, errors):
    X, y = load_iris(return_X_y=True)
    assert interval(flipbound.fewest_errors(X, y == species)) == (errors, errors)
