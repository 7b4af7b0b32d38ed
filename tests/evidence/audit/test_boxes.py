"""Each step of the box proof, against true minimisers."""

from dataclasses import replace
from functools import partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from precise import at_most, length, precise
from truth import (
    Truth,
    blur_images,
    blur_scores,
    clean_fit,
    covered_fits,
    keep_only,
    problem_of,
    random_problem,
    scaled_problem,
    standardised,
)

from flipbound import VerificationError
from flipbound.evidence.audit import metric
from flipbound.evidence.audit.boxes import gram, region
from flipbound.evidence.audit.boxes.certificate import Sieve
from flipbound.evidence.audit.boxes.gram import gram_bounds
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Boxes, Region
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.threats import Drops

in_reference = partial(pytest.mark.allowance, "audit/boxes/reference.py")
in_gram = partial(pytest.mark.allowance, "audit/boxes/gram.py")
in_region = partial(pytest.mark.allowance, "audit/boxes/region.py")
ONE = np.ones(1)


@in_reference("np.abs(gradient) + gradient_error", "gradient_error")
@in_reference("np.abs(gradient) + gradient_error", "np.abs(gradient)")
@in_reference("objective.X) + errors)", "objective.X))")
@in_reference("objective.rounding * (np.abs(offsets) @ objective.magnitudes)", "0")
@pytest.mark.parametrize(("loss", "score"), [("ridge", 0.3), ("logistic", 30.0)])
def test_the_residual_bounds_the_gradient_at_the_reference_and_at_a_centre(loss, score):
    rng = np.random.default_rng(0)
    for _ in range(10):
        problem = problem_of(1 + rng.random(6), np.ones(6), loss, weights=rng.random(6), penalty=0.0)
        fit, gradient = ReferenceFit.of(problem, score * ONE, 0), Truth(problem).gradient(precise([score]))
        centre = fit.centred(np.ones(6, bool))
        assert at_most(abs(gradient), fit.residual)
        assert at_most(abs(gradient - precise(centre.offsets) @ problem.X), centre.residual)


@in_reference("sides[::-1] + self.score_errors", "sides[::-1]")
def test_drops_allow_for_the_errors_of_the_scores(monkeypatch):
    blur_scores(monkeypatch, np.random.default_rng(0), 1e-8)
    problem = random_problem(np.random.default_rng(0), threat="remove")
    drops = ReferenceFit.of(problem, ONE, 0).drops(np.zeros((2, 6)))
    assert at_most(Truth(problem).slopes(ONE), drops.greatest)


@in_reference("errors.max() < SLACK / 10", "True")
def test_scores_whose_errors_are_beyond_the_slack_are_refused():
    problem, hyperplane = problem_of([[1e13, -1e13]], [1], "logistic"), np.array([0.1, 0.1 + 1e-14])
    assert not at_most(abs(precise(problem.X) @ hyperplane - problem.objective.scores(hyperplane[None])[0]), 1e-6)
    with pytest.raises(VerificationError, match="precisely enough"):
        ReferenceFit.of(problem, hyperplane, 0)


@in_reference("self.hyperplane - error", "self.hyperplane")
@in_reference(" - self.tolerance.prediction_error(halfspace)", "")
@pytest.mark.parametrize("misreading", [0.0, 0.1])
def test_the_distance_to_the_threshold_is_never_overstated(misreading):
    problem = problem_of([[0, 0]], [1], misreading=misreading)
    for normal, hyperplane in np.random.default_rng(0).standard_normal((10, 2, 2)):
        room = ReferenceFit.of(problem, hyperplane, 1).distance(Halfspace(normal, 1.0))
        assert at_most(room, 1 - precise(normal) @ hyperplane - misreading)


def assert_gram_bounded(problem, longest=None, centred=False):
    """For each editable row's δ of 1, or anywhere from -1 to 1 at a centre, and the identity as the metric."""
    (m, d), editable = problem.X.shape, problem.threat.editable
    fit, budget = ReferenceFit.of(problem, np.zeros(d), 0), editable.sum() if centred else 1
    drops = Drops(np.full(m, -1.0 if centred else 1.0), np.ones(m), np.ones(m))
    found = gram_bounds(fit.centred(editable) if centred else fit, drops, Metric(np.eye(d), 0.0), budget, longest or m)
    X = precise(problem.X)
    sums = np.array(list(product((-1, 1), repeat=budget))) @ X[editable] if centred else X[editable]
    assert at_most(length(sums), found.lengths[-1])
    assert at_most(sums @ X.T, found.products[0])
    assert at_most(-sums @ X.T, found.products[1])


@in_gram("(units.shape[1] + 8) * SINGLE_EPSILON", "0")
def test_products_allow_for_single_precision_in_rows_at_right_angles():
    X = np.array([1, 3]) + np.outer(np.arange(10), [-3e3, 1e3]) + np.random.default_rng(0).random((10, 2)) / 100
    assert_gram_bounded(problem_of(X, np.ones(10), editable=[0]))


@in_gram("np.maximum(extremes * move_unit, omitted)", "np.maximum(extremes * move_unit, 0)")
def test_products_that_are_not_computed_are_allowed_for():
    assert_gram_bounded(random_problem(np.random.default_rng(0), d=3), longest=1)


@in_gram("(rounding + image_errors)", "rounding")
@in_gram(" + norms * (np.abs(factors) * image_errors[owners]).max()", "")
@in_gram(" + 2 * (np.abs(middles) + radii) @ image_errors", "")
@pytest.mark.parametrize("centred", [False, True])
def test_products_allow_for_the_errors_of_the_whitened_rows(monkeypatch, centred):
    rng = np.random.default_rng(0)
    blur_images(monkeypatch, rng)
    for _ in range(5):
        assert_gram_bounded(random_problem(rng, editable=[0]), centred=centred)


@in_gram("lengths * (1 + SLACK)", "lengths")
@in_gram("bounds * (1 + SLACK)", "bounds")
def test_slack_covers_the_last_digits_of_the_products(monkeypatch):
    keep_only(monkeypatch, gram, "SLACK")
    rng = np.random.default_rng(0)
    for _ in range(5):
        assert_gram_bounded(random_problem(rng, d=3))


def assert_fits_bounded(problem, hyperplane, share=1.0, side=5.0):
    """Every fit after one change is within the boxes, and moves a target no further than is said."""
    fit, normal = ReferenceFit.of(problem, hyperplane, 1), np.eye(len(hyperplane))[:1]
    boxes, implied = Region.assuming(fit, Boxes(1, np.full((2, len(problem.y)), side), len(problem.y)))
    boxes = boxes.closed(implied)
    steps = np.array([moved for _, moved in covered_fits(problem, 1)]) - hyperplane
    for side, sign in enumerate((1, -1)):
        assert at_most(sign * steps @ problem.objective.X.T, implied[side])
        movement = boxes.movement(sign * normal, sign * share * normal @ fit.inverse, 1)
        assert at_most(sign * steps[:, 0], movement.total(np.zeros(1)))


@in_region("reference.residual @ metric.lengths", "0")
@in_region("reference.tolerance.norm(metric, budget)", "0")
@in_region("gram.lengths[-1] + 2 * residual", "gram.lengths[-1] + residual")
@in_region("gram.lengths + residual", "gram.lengths")
@in_region("self.metric.norms(residuals, residual_errors)", "self.metric.norms(0 * residuals, residual_errors)")
@in_region("np.abs(directions) @ reference.residual", "0")
@in_region("reference.tolerance.along(directions, k)", "0")
@pytest.mark.parametrize(("off", "rho"), [(0.5, 0), (0, 1)])
@pytest.mark.parametrize("share", [0.5, 1])
def test_boxes_allow_for_a_poor_hyperplane_a_poor_direction_and_the_solver(off, rho, share):
    problem = random_problem(np.random.default_rng(0), rho=rho)
    assert_fits_bounded(problem, clean_fit(problem) + off, share)


@in_region("(self.error + remainder)", "self.error")
def test_a_movement_allows_for_the_remainder_of_a_logistic_fit():
    problem = problem_of(np.ones(40), np.arange(40) < 8, "logistic", editable=[0, 39])
    assert_fits_bounded(problem, clean_fit(problem), side=0.5)


@in_region("if not reference.objective.standardised:", "if True:")
@in_region("(fixed + growing * length) / (1 - growing)", "fixed")
@in_region("reference.rescaling.pulls(np.abs(dense(directions)), coefficients)", "0")
@in_region(" + self.lengths[k] * self.metric.lengths", "")
@pytest.mark.parametrize("from_zero", [False, True])
def test_boxes_allow_for_the_pull_of_a_scaler(from_zero):
    problem = scaled_problem(np.random.default_rng(0), penalty=100.0)
    assert_fits_bounded(problem, clean_fit(problem) * (not from_zero))


@in_region("not growing < 0.9", "False")
def test_boxes_are_refused_where_the_pull_of_a_scaler_may_grow_faster_than_the_fit_moves():
    problem = standardised([3] + [1, -1] * 5, copies=3, editable=[0], penalty=100.0)
    with pytest.raises(VerificationError, match="weaken the penalty"):
        assert_fits_bounded(problem, clean_fit(problem))


@in_region(" + np.sqrt(UNDERFLOW)", "")
def test_a_movement_allows_for_influences_that_underflow(monkeypatch):
    """The metric's own allowance for underflow is switched off."""
    problem, normal = problem_of([1], [0], weights=1e-30), np.full((1, 1), 1e-300)
    boxes = Region.assuming(ReferenceFit.of(problem, clean_fit(problem), 0), Boxes(1, np.ones((2, 1)), 1))[0]
    monkeypatch.setattr(metric, "UNDERFLOW", 0.0)
    step = Truth(problem, [0]).fit() - clean_fit(problem)
    assert at_most(normal @ step, boxes.movement(normal, normal, 1).total(np.zeros(1)))


@in_region("self.k] * (1 + SLACK)", "self.k]")
def test_slack_covers_the_last_digits_of_the_energy_in_a_movement(monkeypatch):
    """For a target of 0 and a multiplier of 1, each constant is the bound on the energy alone."""
    keep_only(monkeypatch, region, "SLACK")
    for penalty, off in np.random.default_rng(0).uniform(1, 2, (20, 2)):
        fit = ReferenceFit.of(problem_of([1], [1], weights=0.0, penalty=penalty), off * ONE, 0)
        movement = Region.assuming(fit, Boxes(1, np.ones((2, 1)), 1))[0].movement(*np.zeros((2, 1, 1)), 1)
        assert at_most(penalty * precise(off) ** 2, [constant for constant, _ in movement.variants(ONE)])


@in_region("objective.rounding + 2 * reference.score_errors", "objective.rounding")
@in_region("objective.rounding + 2 * reference.score_errors", "2 * reference.score_errors")
@pytest.mark.parametrize("blur", [0.0, 5e-8])
def test_a_movement_allows_for_the_errors_of_the_rows_in_the_residual_of_its_direction(monkeypatch, blur):
    """All other errors are switched off. For a target of 0 and a step of length 1, the error then bounds |Hv|."""
    keep_only(monkeypatch, region, "rounding")
    rng = np.random.default_rng(0)
    for score, direction in rng.uniform(1, 2, (10, 2, 1)):
        fit = ReferenceFit.of(problem_of([1], [1], "logistic", penalty=0.0), score, 0)
        fit = replace(fit, scores=score + blur, score_errors=blur * ONE, residual=0 * ONE)
        boxes = Region(fit, 1, np.ones((2, 1)), Metric(np.eye(1), 0.0), np.ones(2))
        vars(boxes)["_slope_changes"] = 0 * ONE
        odds = np.exp(precise(score))
        assert at_most(odds / (1 + odds) ** 2 * direction, boxes.movement(0 * ONE[None], direction[None], 1).error)


@in_region("projection_errors @ self._slope_changes", "0")
def test_a_movement_allows_for_the_errors_of_its_projections(monkeypatch):
    blur_scores(monkeypatch, np.random.default_rng(0), 5e-8)
    problem = problem_of([1e-4, -1e-4], [1, 0], editable=[0])
    for _ in range(8):
        assert_fits_bounded(problem, clean_fit(problem))


@in_region("residual)) * (1 + SLACK)", "residual))")
@in_region(" + SLACK * np.abs(influences)", "")
@in_region("remainder) * (1 + SLACK)", "remainder)")
@pytest.mark.parametrize(("off", "weight"), [(0.0, 1.0), (1.0, 0.0)])
def test_slack_covers_the_last_digits_of_boxes(monkeypatch, off, weight):
    """Under so heavy a penalty, and in boxes so narrow, the slack in the rows' energies does not count."""
    keep_only(monkeypatch, region, "SLACK")
    monkeypatch.setattr(region, "NARROWEST", 1e-30)
    rng = np.random.default_rng(0)
    for _ in range(30):
        problem = problem_of([rng.uniform(1, 2)] * 2, [0, 1], weights=weight, penalty=rng.uniform(1e15, 2e15))
        assert_fits_bounded(problem, off * rng.random(1), share=1 - off)


@in_region("objective.rounding * (abs(shrinkage) + abs(normals))", "0")
def test_a_movement_allows_for_the_rounding_of_the_residual_of_its_direction(monkeypatch):
    keep_only(monkeypatch, region, "rounding")
    for penalty, rho in np.random.default_rng(0).uniform(1, 2, (20, 2)):
        assert_fits_bounded(problem_of([0], [1], weights=0.0, penalty=penalty, rho=rho), np.zeros(1), share=1 - 1e-6)


@in_region("secants * (1 - SLACK)", "secants")
@in_region("objective.weights * (1 + SLACK)", "objective.weights")
@in_region("start) + SLACK", "start)")
@in_region("clip(0) * (1 + SLACK)", "clip(0)")
def test_slack_covers_a_row_at_the_end_of_its_box_whose_score_is_a_little_off(monkeypatch):
    keep_only(monkeypatch, region, "SLACK")
    rng = np.random.default_rng(0)
    for score, side, weight in rng.uniform([-2, 0.5, 0.5], 2, (20, 3)):
        problem = problem_of([1], [0], "logistic", weights=weight, penalty=0.0)
        fit = replace(ReferenceFit.of(problem, score * ONE, 0), scores=rng.choice([-9e-8, 9e-8], 1) + score)
        boxes = Region.assuming(fit, Boxes(1, np.full((2, 1), side), 1))[0]
        before, after = (Truth(problem).slopes(precise([score]) + u) for u in (0, -side))
        energy, tangent = (before - after) * side, before * (1 - before / weight) * side
        movement = boxes.movement(ONE[None], -ONE[None], 1)
        assert at_most((side / precise(boxes.metric.T)) ** 2, energy)
        assert at_most(energy, movement.energies[0])
        assert at_most(after - before + tangent, movement.remainders[0])
        assert at_most(precise(weight) * side, boxes.supplies)


@pytest.mark.allowance("audit/boxes/certificate.py", "need -= reference.objective.rounding", "need -= 0")
def test_a_set_survives_whose_terms_fall_short_only_by_the_rounding_of_their_sum():
    """Ten doubles of 0.1 add up to more than 1. The region is a stand-in, since a real one adds slack to them."""
    problem, terms = problem_of(np.ones(10), np.ones(10)), np.full((1, 10), 0.1)
    fit = SimpleNamespace(objective=problem.objective, threat=problem.threat, distance=lambda _: 1.0)
    movement = SimpleNamespace(variants=lambda _: [(np.zeros(1), terms)])
    sieve = Sieve.of(SimpleNamespace(reference=fit, movement=lambda *_: movement), Halfspace(ONE, 1.0), ONE, 0.0, 10)
    assert at_most(1, precise(terms).sum())
    assert [len(rows) for rows in sieve.survivors(5)] == [10]
