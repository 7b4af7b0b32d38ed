"""The product certificate, against true sums and true minimisers."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from precise import at_most, inverse, length, precise, rounded
from truth import Truth, blur_scores, clean_fit, covered_fits, keep_only, problem_of, random_problem, scaled_problem

from flipbound.evidence.audit.boxes import products
from flipbound.evidence.audit.boxes.products import ProductLemma, Sums
from flipbound.evidence.audit.questions import Halfspace

allowance = partial(pytest.mark.allowance, "audit/boxes/products.py")


def longest_sums(vectors, factors, power):
    """For each k up to 3."""
    terms = precise(vectors)
    terms = factors[:, None] * (terms if power == 1 else np.array([np.outer(term, term).ravel() for term in terms]))
    by_size = [max(length(terms[list(rows)].sum(axis=0)) for rows in combinations(range(7), k)) for k in (1, 2, 3)]
    return [max(by_size[:k]) for k in (1, 2, 3)]


@allowance("np.outer(lengths[order[done : done + budget]], totals)", "0 * totals")
@allowance("ranked.clip(0)", "ranked")
@allowance("np.sqrt(squares) + errors", "np.sqrt(squares)")
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("longest", "blur"), [(0, 0), (2, 0), (7, 0), (7, 0.2)])
def test_no_few_rows_have_a_longer_sum(monkeypatch, power, longest, blur):
    monkeypatch.setattr(products, "CELLS_AT_ONCE", 1)
    rng = np.random.default_rng(0)
    for d in (1, 1, 2, 3):
        vectors = rng.standard_normal((7, d)) + 2 * (d == 1)
        factors = np.array([1, -1, -1, -1, -1, -1, -1]) / np.array([1, *[9] * 6]) if d == 1 else rng.standard_normal(7)
        norms = np.linalg.norm(vectors, axis=1)
        bounds = Sums(vectors * (1 - blur), blur * norms, norms * (1 + 1e-12), 1e-14, longest).greatest(
            factors, 3, power
        )
        assert at_most(longest_sums(vectors, factors, power), bounds[1:])


def test_rows_that_point_one_way_get_their_exact_sum():
    lengths = np.arange(1.0, 8)
    bounds = Sums(lengths[:, None], 0 * lengths, lengths, 1e-14, 7).greatest(np.ones(7), 3)
    assert bounds == pytest.approx([0, 7, 13, 18], rel=1e-5)


def assert_no_fit_is_ruled_out(problem, hyperplane, k=2):
    """Take each true fit, and a threshold that it just reaches."""
    bounds, truth = ProductLemma(0, hyperplane, k, len(problem.y)).check(problem), Truth(problem)
    region = bounds.region(k, 1)
    assert np.isfinite(region.lengths).all()
    for _, fit in covered_fits(problem, k):
        step = fit - hyperplane
        assert at_most(step @ truth.hessian(truth.weights) @ step, precise(region.lengths[-1]) ** 2)
        normal = np.sign(rounded(step)) * np.eye(len(step))[0]
        halfspace, direction = (
            Halfspace(normal, float(fit @ normal)),
            rounded(inverse(truth.hessian(truth.weights)) @ normal),
        )
        for split in (0.0, 0.3, 3.0, 30.0):
            assert bounds.margin(region, halfspace, direction, split, bounds.target_pushes(direction, k)[k]) <= 0


@allowance(" - self.shares[k]", "")
@allowance("reference.residual @ self.metric.lengths", "0")
@allowance(" + reference.tolerance.norm(self.metric, k)", "")
@allowance("split * np.abs(self.losses) * shifts**2 / 2", "0")
@allowance("self.shares[k] * length**2 / (2 * split)", "0")
@allowance("else push * length", "else 0")
@allowance(".error[0] + rest", ".error[0] * 0 + rest")
@pytest.mark.parametrize("options", [{"threat": "remove"}, {"class_weights": (1, 2)}])
@pytest.mark.parametrize(("off", "rho"), [(0, 0), (1, 0), (0, 3)])
def test_no_fit_is_ruled_out(options, off, rho):
    rng = np.random.default_rng(0)
    for d in (1, 1, 2):
        problem = random_problem(rng, 12, d, editable=range(3), rho=rho, **options)
        assert_no_fit_is_ruled_out(problem, clean_fit(problem) + off)


@allowance("fixed += self.pushes[k]", "fixed = self.pushes[k]")
@allowance(" + reference.rescaling.pulls(np.abs(direction), coefficients)", "")
def test_no_fit_is_ruled_out_that_a_scaler_has_pulled():
    problem = scaled_problem(np.random.default_rng(0))
    assert_no_fit_is_ruled_out(problem, clean_fit(problem), k=1)


@allowance("np.sqrt(squares) + errors) * (1 + SLACK)", "np.sqrt(squares) + errors)")
@allowance(" + power * self.rounding * totals**2", "")
@pytest.mark.parametrize("kept", ["SLACK", "rounding"])
def test_the_last_digits_of_a_sum_are_covered(monkeypatch, kept):
    keep_only(monkeypatch, products, kept)
    for lengths in 1 + np.random.default_rng(0).random((10, 7)):
        sums = Sums(lengths[:, None], 0 * lengths, lengths, 1e-14 * (kept == "rounding"), 7)
        assert at_most(longest_sums(lengths[:, None], np.ones(7), 1), sums.greatest(np.ones(7), 3)[1:])


@allowance(" + unsure", "")
def test_the_push_allows_for_the_errors_of_the_scores(monkeypatch):
    blur_scores(monkeypatch, np.random.default_rng(0), 1e-8)
    problem = problem_of([1, 1], [0, 0], threat="remove", editable=[0])
    keep_only(monkeypatch, products, "rounding")
    for _ in range(5):
        bounds = ProductLemma(0, np.ones(1), 1, 2).check(problem)
        assert at_most(2 * precise(bounds.metric.T), bounds.pushes[1])  # the row's slope is 2
