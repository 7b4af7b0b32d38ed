"""The error bounds of scores, gradients and slopes, against high precision."""

from functools import partial

import numpy as np
import pytest
from precise import at_most, lossy, precise
from scipy import sparse
from truth import Truth, blur_scores, problem_of, random_problem, slope

from flipbound.evidence.audit.losses import LOSSES
from flipbound.evidence.audit.threats import Drops

allowance = partial(pytest.mark.allowance, "audit/objective.py")
in_drops = partial(pytest.mark.allowance, "audit/threats.py")


@allowance("(self.X.shape[1] + 3) * EPSILON", "3 * EPSILON")
def test_the_error_of_a_long_score_is_bounded():
    objective = problem_of(sparse.csr_array(lossy(100)[None]), [1]).objective
    scores, errors = objective.scores(np.ones((1, 100)))
    assert at_most(abs(precise(objective.X).sum() - scores), errors)


def assert_gradient_bounded(problem, hyperplane):
    objective, hyperplanes = problem.objective, np.array([hyperplane], float)
    gradient, errors = objective.gradients(objective.clean, hyperplanes, *objective.scores(hyperplanes))
    assert at_most(abs(Truth(problem).gradient(precise(hyperplane)) - gradient), errors)


@allowance("(sum(self.X.shape) + 100) * EPSILON", "100 * EPSILON")
@allowance("self.rounding * np.abs(slopes)", "0")
def test_the_error_of_a_gradient_over_many_rows_is_bounded():
    assert_gradient_bounded(problem_of(sparse.csr_array(lossy(1000)[:, None]), np.ones(1000)), [0.0])


@allowance("(sum(self.X.shape) + 100) * EPSILON", "sum(self.X.shape) * EPSILON")
def test_a_gradient_of_one_row_allows_for_a_slope_that_is_off_by_a_few_units(monkeypatch):
    monkeypatch.setattr(type(LOSSES["logistic"]), "slope", lambda *_: np.full((1, 1), -0.5 - 4 * np.spacing(0.5)))
    assert_gradient_bounded(problem_of([1], [1], "logistic"), [0.0])


@allowance("(sum(self.X.shape) + 100) * EPSILON", "0.0")
@allowance("np.abs(shrinkage) + ", "")
@allowance(" + self.l1_penalty)", ")")
@pytest.mark.parametrize("penalty", ["penalty", "l1_penalty"])
def test_the_error_of_a_gradient_under_a_heavy_penalty_is_bounded(penalty):
    rng = np.random.default_rng(0)
    assert_gradient_bounded(random_problem(rng, d=3, **{penalty: 1e9 / 7}), rng.standard_normal(3))


@allowance(" + self.loss.slope_error(slopes, score_errors)", "")
@pytest.mark.allowance("audit/losses.py", "self.greatest_curvature * score_errors", "score_errors")
@pytest.mark.allowance("audit/losses.py", "np.expm1(score_errors)", "score_errors")
@pytest.mark.parametrize("loss", LOSSES)
def test_a_gradient_allows_for_the_errors_of_its_scores(monkeypatch, loss):
    blur_scores(monkeypatch, np.random.default_rng(0), 0.5)
    for score in np.linspace(-3, 6, 20):
        assert_gradient_bounded(problem_of([1], [1], loss), [score])


@pytest.mark.allowance("audit/losses.py", "pivots - 1.99", "pivots - 2")
@pytest.mark.allowance("audit/losses.py", "pivots + 1.99", "pivots + 2")
def test_the_logistic_energy_is_convex_at_the_ends_of_its_span():
    pivots = np.random.default_rng(0).uniform(62, 64, 40) * np.resize([1, -1], 40)  # adding 2 has to round
    ends = precise(LOSSES["logistic"].convex_span(np.ones(40), pivots))
    # The second derivative of (s - pivot)·slope(s), divided by the curvature.
    assert at_most(0, 2 - (ends - pivots) * np.tanh(ends / 2))


@in_drops("min(axis=0) - error", "min(axis=0)")
@in_drops("(old - new).max(axis=0) + error", "(old - new).max(axis=0)")
@in_drops("np.abs(new).max(axis=0) + error", "np.abs(new).max(axis=0)")
@in_drops(" * (1 + np.abs(ends).max(axis=0))", "")
@in_drops("objective.loss.kinks", "()")
@pytest.mark.allowance("audit/losses.py", "64 * EPSILON", "0.0")
@pytest.mark.parametrize("loss", LOSSES)
def test_drops_hold_at_every_score_in_their_range(loss):
    rng = np.random.default_rng(0)
    problem = random_problem(rng, 60, loss=loss, weights=rng.random(60), class_weights=(0.9, 1.1))
    ends = np.sort(rng.standard_normal((2, 60)) * np.repeat([3, 1e4], 30), axis=0)
    drops = Drops.between(problem.objective, problem.threat, ends)
    scores = precise([*ends, *(np.clip(score, *ends) for score in (-1, 0, 1))])
    old, new = (truth.weights * slope(loss, truth.y, scores) for truth in (Truth(problem), Truth(problem, range(60))))
    assert at_most(drops.least, old - new)
    assert at_most(old - new, drops.greatest)
    assert at_most(abs(old) + abs(new), drops.sizes)


@pytest.mark.allowance("audit/threats.py", " + objective.rounding", "")
@pytest.mark.allowance("audit/threats.py", "smaller - moved", "smaller")
def test_balanced_weights_drift_no_further_than_is_said():
    problem = problem_of(np.ones(40), np.arange(40) < 17, balance="rows")
    for k in range(1, 9):
        ratios = Truth(problem, range(k)).class_weights / Truth(problem).class_weights
        assert at_most(abs(ratios - 1), problem.weight_drift(k))
