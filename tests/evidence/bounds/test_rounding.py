"""The floating-point shortcuts of witnesses, conflicts and shares, against exact and high-precision arithmetic."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from precise import at_most, length, lossy, precise
from scipy import sparse

from flipbound.evidence.bounds import conflict, shares, whitening
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.whitening import WhitenedRows
from flipbound.evidence.bounds.witness import sides

in_witness = partial(pytest.mark.allowance, "bounds/witness.py")
in_conflict = partial(pytest.mark.allowance, "bounds/conflict.py")
in_whitening = partial(pytest.mark.allowance, "bounds/whitening.py")


@in_witness("(X.shape[1] + 3) * EPSILON", "3 * EPSILON")
@in_witness(" + UNDERFLOW", "")
@pytest.mark.parametrize(
    ("x", "hyperplane"),
    [
        ([*lossy(100), -1], [1.0] * 101 + [-5e-15]),
        (np.array([0.6, 0.6, -1.4]) * 2.0**-537, [2.0**-537] * 3 + [0]),
    ],
)
def test_a_side_is_right_where_the_rounded_score_has_the_other_sign(x, hyperplane):
    X, hyperplane = sparse.csr_array([x]), np.array(hyperplane)
    score = sum(Fraction(cell) * Fraction(weight) for cell, weight in zip([*x, 1], hyperplane, strict=True))
    assert sides(Problem(X, np.ones(1, int)), X, hyperplane[None]) == np.sign(score)


@in_conflict("(EPSILON + (k + 3) * WIDE_EPSILON)", "(k + 3) * WIDE_EPSILON")
def test_a_decimal_point_just_outside_a_triangle_is_no_conflict_though_its_double_is_inside():
    rng = np.random.default_rng(0)
    # The last point is under the edge between the first two: their cross product is -1.
    shapes = [[[0, 0], [2 * n + 1, 2 * n - 1], [0, 2 * n], [n, n - 1]] for n in rng.integers(10**6, 10**7, 2000)]
    whole = shapes + rng.integers(10**13, 10**14, (2000, 1, 2))
    problem = Problem(whole.reshape(-1, 2) / 1e13, np.tile([1, 1, 1, -1], 2000))
    assert not conflict.are_conflicts(problem, None, np.arange(1, 8001).reshape(-1, 4)).any()


@in_conflict("(contraction < 0.4) & ", "")
@in_conflict("3 * correction", "correction")
def test_an_enclosure_allows_for_a_poor_inverse(monkeypatch):
    """The solution is λ = (-0.001, 1, 1)."""
    rng, invert = np.random.default_rng(0), np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda A: invert(A) + rng.uniform(-1, 1, A.shape))
    assert not conflict._enclose(np.tile([[1, 0, 0.001], [0, 1, -1]], (20000, 1, 1))).any()


def whitened(monkeypatch, x, weights):
    """Each x with both labels, so that they balance; and the true rows, for the T that was used."""
    factors, inverse_factor = [], whitening._inverse_factor
    monkeypatch.setattr(whitening, "_inverse_factor", lambda rows: factors.append(inverse_factor(rows)) or factors[0])
    x, y, weights = np.tile(x, 2), np.repeat([1, -1], len(x)), np.tile(weights, 2)
    found = WhitenedRows.of(Problem(x[:, None], y), np.arange(len(y)), weights, np.ones(len(y)), np.zeros((0, 0)))
    return found, precise(np.column_stack([x, np.ones(len(y))]) * y[:, None]) * weights[:, None] @ factors[0]


@in_whitening("(k + 3) * EPSILON * np.abs(weighted)", "0 * weighted")
@in_whitening("np.abs(weighted) + UNDERFLOW", "np.abs(weighted)")
@in_whitening(" + np.sqrt(UNDERFLOW)", "")
@pytest.mark.parametrize(("offset", "weight", "first_weight"), [(1e9, 1, 1), (0, 1e-200, 1e-320), (0, 1, 1e-170)])
def test_whitened_rows_are_within_their_error_bounds(monkeypatch, offset, weight, first_weight):
    rng = np.random.default_rng(0)
    weights = np.append(first_weight, weight * rng.uniform(1, 2, 9))
    found, rows = whitened(monkeypatch, offset + rng.standard_normal(10), weights)
    assert at_most(length(rows - found.rows), found.error_bounds)


@in_whitening(" + rounding * lengths\n", "\n")
def test_residuals_allow_for_the_rounding_of_a_long_sum(monkeypatch):
    found, rows = whitened(monkeypatch, np.append(np.ones(500), -np.ones(500)), np.ones(1000))
    multipliers = np.pad(lossy(500) ** 1.01, (0, 1500))[None]
    bound = found.residual_bounds(slice(1), sparse.csr_array(multipliers))
    assert at_most(length(rows[0] - multipliers @ rows), bound)


@in_whitening(" + self.error_bounds[piece]", "")
@in_whitening(" + multipliers @ self.error_bounds", "")
def test_residuals_allow_for_the_errors_of_every_row():
    found, rows = WhitenedRows(np.ones((3, 1)), np.full(3, 0.125), 1.0), precise([[1.125], [0.875], [0.875]])
    multipliers = np.array([[0, 0.5, 0.5]])
    assert at_most(length(rows[0] - multipliers @ rows), found.residual_bounds(slice(1), multipliers))


@pytest.mark.allowance("bounds/shares.py", "[::-1]) * (1 + SLACK)", "[::-1])")
def test_shares_that_reach_1_are_counted_as_doing_so_though_their_rounded_sum_does_not(monkeypatch):
    monkeypatch.setattr(shares, "shares", lambda *_: np.full(20, 0.1))
    block = shares.ShareBlock(np.arange(1, 21), *[None] * 5)
    assert 10 * Fraction(0.1) >= 1
    assert shares.forced_errors(Problem(np.arange(20.0)[:, None], np.ones(20, int)), block) <= 10
