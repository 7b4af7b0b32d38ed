"""Ridge's influences, and the verdicts on single sets of changes, against true minimisers."""

from functools import partial

import numpy as np
import pytest
from precise import at_most, inverse, neighbours, precise, rounded
from truth import Truth, blur_scores, clean_fit, covered_fits, keep_only, problem_of, random_problem, scaled_problem

from flipbound.evidence.audit import influence, minimiser
from flipbound.evidence.audit.influence import Influences, Leads
from flipbound.evidence.audit.losses import LOSSES
from flipbound.evidence.audit.minimiser import STAYS, TIPS, verdicts
from flipbound.evidence.audit.objective import Objective
from flipbound.evidence.audit.questions import Contest, Halfspace

allowance = partial(pytest.mark.allowance, "audit/influence.py")
in_lead = partial(pytest.mark.allowance, "audit/influence.py")
in_minimiser = partial(pytest.mark.allowance, "audit/minimiser.py")
ONE = np.ones(1)


def best_direction(problem, normal):
    truth = Truth(problem)
    return rounded(inverse(truth.hessian(truth.weights)) @ normal)


def assert_leads_bounded(problem, direction, threshold=0.0):
    found = Influences.of(problem, Halfspace(ONE, threshold), direction)
    for rows, (score,) in covered_fits(problem, 1):
        error = abs(score - threshold - found.start - precise(found.each)[rows].sum())
        assert at_most(error, precise(found.error) + found.solver_error(1, 1))


@allowance("residual * np.sqrt(weights.sum())", "0.0")
@allowance("tolerance.along(self.direction[None], k)[0]", "0")
@allowance("self.residual * tolerance.norm(metric, k)", "0")
@pytest.mark.parametrize("rho", [0, 100])
@pytest.mark.parametrize("share", [0.5, 1])
def test_influences_allow_for_a_poor_direction_and_for_the_solver(rho, share):
    problem = random_problem(np.random.default_rng(0), rho=rho)
    assert_leads_bounded(problem, share * best_direction(problem, ONE))


@allowance("np.sqrt(weights @ projection_errors**2)", "0")
def test_influences_allow_for_the_errors_of_their_projections(monkeypatch):
    blur_scores(monkeypatch, np.random.default_rng(0), 1e-3)
    problem = problem_of([1e-3, -1e-3], [1, 0])
    for _ in range(5):
        assert_leads_bounded(problem, best_direction(problem, ONE))


@allowance("4 * rounding * (np.abs(terms).sum() + abs(halfspace.threshold))", "0")
def test_influences_allow_for_the_rounding_of_a_distant_threshold():
    problem = random_problem(np.random.default_rng(0))
    assert_leads_bounded(problem, best_direction(problem, ONE), threshold=1e9)


@allowance("float(error) * (1 + SLACK)", "float(error)")
def test_slack_covers_the_last_digits_of_the_error(monkeypatch):
    keep_only(monkeypatch, influence, "SLACK")
    for x in np.random.default_rng(0).random((10, 1)):
        assert_leads_bounded(problem_of(x, [1], penalty=0.0), np.zeros(1))


@allowance("shrinkage, residual_errors)", "shrinkage)")
def test_the_residual_of_a_direction_allows_for_its_own_rounding():
    problem = problem_of([0, 0], [0, 1], penalty=3.0)
    residual = Influences.of(problem, Halfspace(ONE, 0.0), ONE / 3).residual
    assert at_most((1 - 3 * precise(1 / 3)) ** 2 / 3, residual**2)


@allowance(" + self.error + margin", " + margin")
@allowance(" + self.error + margin", " + self.error")
@allowance(" + tolerance.prediction_error(self.halfspace)", "")
@allowance("> self.error", "> 0")
@pytest.mark.parametrize(("share", "misreading"), [(0.5, 0), (1, 0.1), (1.5, 0)])
def test_no_count_of_flips_is_wrong_about_a_threshold_that_is_just_reached(share, misreading):
    problem = problem_of([1, -1, 2, -2], [1, 0, 1, 0], misreading=misreading)
    direction, best = share * best_direction(problem, ONE), clean_fit(problem)[0]
    reached = Influences.of(problem, Halfspace(ONE, best + misreading - 1e-9), direction)
    assert reached.fewest(reached.solver_error(1, 0)) == 0
    assert not Influences.of(problem, Halfspace(ONE, best + 1e-9), direction).tips(np.arange(0))


@in_lead("ours.error + theirs.error", "ours.error")
@in_lead("for c in (challenger, keeper)", "for c in (challenger,)")
@pytest.mark.parametrize(("share", "rho"), [(0, 0), (1, 1)])
def test_a_lead_allows_for_the_errors_of_both_classes(share, rho):
    x, y = [1, 1, -1, -1, 0], np.array([0, 0, 1, 1, 2])
    problem = problem_of(x, y, rho=rho)
    for label, part in enumerate(problem.parts):
        vars(part).update(vars(problem_of(x, y == label, rho=rho)))
    leads = Leads.of(problem, Contest(ONE, (0,)), share * best_direction(problem, ONE))
    lead = leads.between(0, 1)[0]
    true_lead = Truth(problem.parts[0]).fit(rho) - Truth(problem.parts[1]).fit(-rho)
    assert at_most(true_lead, lead.start + lead.error + leads.solver_error(0, 1, 1, 0))


def assert_verdicts_true(problem, hyperplane, normal=ONE, rows=()):
    """At the nearest thresholds for which each verdict would be false."""
    tolerance, rows = problem.tolerance(1), np.array(rows, int)
    scores = [Truth(problem, rows).fit(sign * tolerance.box) @ normal for sign in (-1, 1)]
    low, high = scores[0] - tolerance.threshold_error, scores[1] + tolerance.threshold_error
    for threshold, wrong in (neighbours(low)[1], TIPS), (np.nextafter(neighbours(high)[1], -np.inf), STAYS):
        assert verdicts(problem, Halfspace(normal, threshold), [rows], hyperplane[None], 1)[0] != wrong


@in_minimiser("metric.norms(gradients, gradient_errors)", "metric.norms(0 * gradients, gradient_errors)")
@in_minimiser(" + tolerance.norm(metric, k)", "")
@in_minimiser("tolerance.prediction_error(halfspace)", "0")
@in_minimiser("distances * longest_row < 1 - SLACK", "distances < np.inf")
@in_minimiser(".max(axis=0) + 1", ".max(axis=0)")
@in_minimiser(".min(axis=0) - 1", ".min(axis=0)")
@pytest.mark.parametrize("options", [{}, {"rho": 0.003}, {"misreading": 0.1}])
@pytest.mark.parametrize("sign", [-1, 1])
def test_verdicts_allow_for_a_hyperplane_that_is_off_the_minimiser(options, sign):
    problem = problem_of([1], [sign > 0], "logistic", penalty=0.01, **options)
    for off in (0, -0.1, -0.5, -3.5, 0.3):
        assert_verdicts_true(problem, clean_fit(problem) + sign * off)


@in_minimiser("metric.norms(gradients, gradient_errors)", "metric.norms(gradients)")
def test_verdicts_allow_for_the_errors_of_the_gradient(monkeypatch):
    blur_scores(monkeypatch, np.random.default_rng(0), 0.01)
    problem = problem_of([1], [1], penalty=0.01)
    for _ in range(5):
        assert_verdicts_true(problem, clean_fit(problem) + 0.01)


@in_minimiser("lead_errors) * (1 + SLACK)", "lead_errors)")
def test_slack_covers_the_last_digits_of_a_verdict(monkeypatch):
    keep_only(monkeypatch, minimiser, "SLACK")
    for penalty, hyperplane in np.random.default_rng(0).random((20, 2, 1)):
        assert_verdicts_true(problem_of([0], [1], penalty=penalty[0]), hyperplane)


@in_minimiser("objective.rounding * (np.abs(hyperplanes)", "0 * (np.abs(hyperplanes)")
def test_verdicts_allow_for_the_rounding_of_the_score_of_the_target(monkeypatch):
    """The hyperplane is the exact minimiser, so the gradient's errors, which would cover this, are switched off."""
    monkeypatch.setattr(Objective, "gradients", lambda *_: np.zeros((2, 1, 6)))
    problem = problem_of(np.eye(6), np.ones(6), penalty=0.0)
    for normal in np.random.default_rng(0).standard_normal((20, 6)):
        assert_verdicts_true(problem, np.ones(6), normal)


@in_minimiser("objective.with_penalty(labelling.penalty.min(axis=0))", "objective")
def test_verdicts_allow_for_a_penalty_that_a_scaler_has_weakened():
    problem = scaled_problem(np.random.default_rng(0), penalty=100.0)
    assert_verdicts_true(problem, clean_fit(problem), np.array([1.0, 0]), rows=[0])


@in_minimiser("objective.standardised and objective.l1_penalty.any()", "False")
def test_verdicts_do_not_take_an_l1_penalty_to_be_the_same_after_a_scaler():
    problem = scaled_problem(np.random.default_rng(0), l1_penalty=3.0)
    mistaken = Truth(problem, [0])
    mistaken.l1_penalty = Truth(problem).l1_penalty
    assert_verdicts_true(problem, rounded(mistaken.fit()), np.array([1.0, 0]), rows=[0])


@in_minimiser("(scores - score_errors)", "scores")
@in_minimiser("(scores + score_errors)", "scores")
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_curvature_allows_for_the_errors_of_the_scores(monkeypatch, sign):
    """The gradient is the true one, since its errors would cover these."""
    problem, hyperplane = problem_of([1], [sign > 0], "logistic", penalty=3e-3), 3.0 * sign * ONE
    gradient = rounded(Truth(problem).gradient(precise(hyperplane)))[None]
    monkeypatch.setattr(Objective, "gradients", lambda *_: (gradient, 0 * gradient))
    blur_scores(monkeypatch, np.random.default_rng(0), 0.6)
    for _ in range(5):
        assert_verdicts_true(problem, hyperplane)


@in_minimiser("longest_row < 1 - SLACK", "longest_row < 1")
def test_slack_covers_a_minimiser_that_is_just_past_the_end_of_the_curvature(monkeypatch):
    """Beyond a score of 1 only the penalty resists, so a fit is at ρ/penalty. The curvature is a few units too high."""
    keep_only(monkeypatch, minimiser, "SLACK")
    hinge = type(LOSSES["squared_hinge"])
    monkeypatch.setattr(hinge, "least_curvature", lambda _, y, low, high: (high < 1) * (2 + 4 * np.spacing(2.0)))
    for weight in np.random.default_rng(0).uniform(1, 2, 5):
        problem = problem_of([1], [1], "squared_hinge", weights=weight, penalty=1e-25, rho=1e-20)
        assert verdicts(problem, Halfspace(ONE, 2.0), [np.arange(0)], -(2.0**-53) * ONE[None], 1)[0] != STAYS
