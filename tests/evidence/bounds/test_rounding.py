"""The floating-point shortcuts of witnesses, conflicts and shares, against exact and high-precision arithmetic."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from precise import at_most, length, lossy, precise, rounded
from scipy import linalg, sparse

from flipbound import VerificationError
from flipbound.evidence.bounds import conflict, shares, whitening
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.whitening import WhitenedRows
from flipbound.evidence.bounds.witness import sides

in_witness = partial(pytest.mark.allowance, "bounds/witness.py")
in_conflict = partial(pytest.mark.allowance, "bounds/conflict.py")
in_whitening = partial(pytest.mark.allowance, "bounds/whitening.py")
LARGEST = float(np.finfo(float).max)  # its last place is worth 2**971


@in_witness("(X.shape[1] + 3) * EPSILON", "3 * EPSILON")
@in_witness(" + UNDERFLOW", "")
@in_witness("relative_error * NEAR_OVERFLOW", "np.inf")
@pytest.mark.parametrize(
    ("x", "hyperplane"),
    [
        ([*lossy(100), -1], [1.0] * 101 + [-5e-15]),
        (np.array([0.6, 0.6, -1.4]) * 2.0**-537, [2.0**-537] * 3 + [0]),
        ([1.0] * 101, [LARGEST - 90 * 2.0**971] + [0.6 * 2.0**971] * 100 + [-LARGEST]),
    ],
    ids=["a long sum", "underflow", "overflow"],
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


@in_conflict("np.abs(guess)) + UNDERFLOW", "np.abs(guess))")
@in_conflict("max(axis=(1, 2)) + UNDERFLOW", "max(axis=(1, 2))")
@pytest.mark.parametrize(
    ("A", "b"),
    [
        ([[1e-300, 1e-302], [0, 1]], [0, 1e-30]),
        (2.0**1000 * linalg.hadamard(4), 2.0**-74 * linalg.hadamard(4) @ [-0.01, 9, 9, 9]),
    ],
    ids=["in the residual", "in the correction"],
)
def test_an_enclosure_allows_for_underflow(monkeypatch, A, b):
    """The first entry of the solution is negative, and the inverse is poor."""
    rng, invert = np.random.default_rng(0), np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda A: (np.eye(len(b)) + rng.uniform(-0.1, 0.1, A.shape)) @ invert(A))
    assert not conflict._enclose(np.tile(np.column_stack([A, np.negative(b)]), (500, 1, 1))).any()


@in_conflict(" + (k + 3) * WIDE_EPSILON", "")
def test_an_enclosure_allows_for_a_widest_type_of_half_precision(monkeypatch):
    """The solution is λ = (-0.00001, 1, 1), and the inverse is poor."""
    rng, invert = np.random.default_rng(0), np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda A: invert(A) + rng.uniform(-0.01, 0.01, A.shape))
    monkeypatch.setattr(np, "einsum", lambda _, A, guess, dtype: np.float16(A @ guess))
    monkeypatch.setattr(conflict, "WIDE_EPSILON", 2.0**-10)
    assert not conflict._enclose(np.tile([[1, 1.00001, -1], [0, 1, -1]], (100, 1, 1))).any()


@in_conflict("row_sums += relative_error", "row_sums += 0")
def test_an_enclosure_allows_for_a_product_that_is_rounded_to_the_identity(monkeypatch):
    """No λ solves the first four equations. Each entry of RA is off by no more than a sum of 80 terms may be."""
    A, b, R = np.eye(80), np.ones(80), np.eye(80)
    A[:4, :4], b[3], R[:4, :4] = 1, 2, [2.0**46 + 0.25, -(2.0**46), 0, 0]
    assert at_most(abs(R @ A - np.eye(80)), 80 * 2.0**-53 * abs(R) @ A)

    class Inverse(np.ndarray):
        def __matmul__(self, other):
            return np.eye(80)[None] if other.shape == self.shape else np.asarray(self) @ other

    monkeypatch.setattr(np.linalg, "inv", lambda _: R[None].view(Inverse))
    assert not conflict._enclose(np.column_stack([A, -b])[None]).any()


def whitened(monkeypatch, x, weights, imbalance=0.0):
    """Each x with both labels, so that they balance; and the true rows, for the T that was used."""
    factors, inverse_factor = [], whitening._inverse_factor
    monkeypatch.setattr(whitening, "_inverse_factor", lambda rows: factors.append(inverse_factor(rows)) or factors[0])
    x, y, weights = np.tile(x, 2), np.repeat([1, -1], len(x)), np.append(weights, weights * (1 + imbalance))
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


@in_whitening("(lengths + distances).max()", "lengths.max()")
@in_whitening(" + balance @ error_bounds", "")
def test_the_longest_row_and_the_imbalance_are_those_of_the_true_rows(monkeypatch):
    for x in np.random.default_rng(0).standard_normal((10, 5)):
        with monkeypatch.context() as patch:
            found, rows = whitened(patch, 1e9 + x, np.linspace(1, 2, 5), imbalance=1e-3)
            longest = rounded(length(rows)).max()
            assert longest <= found.length_per_deficit / 4
            patch.setattr(whitening, "LARGEST_DEFECT", float(longest * length(rows.sum(axis=0))) * (1 - 1e-12))
            with pytest.raises(VerificationError, match="sum to zero"):
                whitened(patch, 1e9 + x, np.linspace(1, 2, 5), imbalance=1e-3)


@in_whitening(" and displacement <= LARGEST_DEFECT", "")
def test_rows_are_refused_if_only_their_rounding_keeps_them_apart(monkeypatch):
    """In half precision, both cells may stand for 1024.5. The later test of the balance must not be what refuses."""
    monkeypatch.setattr(whitening, "EPSILON", 2.0**-10)
    with pytest.raises(VerificationError, match="one hyperplane"):
        whitened(monkeypatch, np.array([1024.0, 1025.0]), np.ones(2))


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
