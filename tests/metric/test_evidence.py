"""The checker refuses corrupted prices and sets, and needs each of its allowances."""

import gzip
import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from precise import rounded
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from truth import clean_fit, covered_fits, problem_of, random_problem, scaled_problem

import flipbound
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Region
from flipbound.evidence.audit.families import Vote
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.questions import AnyOtherClass, Question
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import Flip
from flipbound.evidence.metric.conditions import Hessian, Verdict, conditions_of
from flipbound.evidence.metric.counts import ANY_CLASS, ModelMetric
from flipbound.evidence.metric.limit import DISCOUNTS, Limit, Prices

rng = np.random.default_rng(0)
X, TARGETS = rng.normal(size=(200, 3)), rng.normal(size=(120, 3)) / 2
Y, TRUTH = ((rows[:, 0] + rng.logistic(size=len(rows)) / 4 > 0).astype(int) for rows in (X, TARGETS))
MODELS = {
    "ridge": RidgeClassifier(),
    "vote": flipbound.CertifiedClassifier("neighbours"),
    "boxes": LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10),
}


@pytest.fixture(scope="module", params=MODELS)
def results(request):
    return flipbound.audit_metric(MODELS[request.param], X, Y, TARGETS, target_labels=TRUTH, budget=4, effort="quick")


def evidence(results, name):
    return json.loads(gzip.decompress(results.run.ledger[f"{name}-0000004"].content))


def checked(results, data):
    return results.run.checked(gzip.compress(json.dumps(data).encode()))


def scaled(factor):
    return lambda own: own.update(prices=(np.array(own["prices"]) * factor).tolist())


PRICES = {
    "a smaller supply": lambda own: own.update(supply=own["supply"] * 0.999),
    "no supply": lambda own: own.update(supply=float("nan")),
    "an infinite supply": lambda own: own.update(supply=float("inf")),
    "all prices at 1": lambda own: own.update(prices=np.ones_like(own["prices"]).tolist()),
    "negative prices": scaled(-1),
    "prices that are no numbers": scaled(np.nan),
    "a missing discount": lambda own: own["prices"].pop(),
    "a target twice": lambda own: own.update(targets=[own["targets"][0]] * len(own["targets"])),
    "a target counted from the end": lambda own: own["targets"].__setitem__(0, -1),
    "a target that does not exist": lambda own: own["targets"].__setitem__(0, len(TARGETS)),
}


@pytest.mark.parametrize("fault", PRICES)
def test_corrupted_prices_are_refused(results, fault):
    data = evidence(results, "limit")
    assert checked(results, data).found.limit.prices
    PRICES[fault](data["at_budget"]["limit"]["prices"][0])
    with pytest.raises(flipbound.VerificationError, match="budget 4, limit"):
        checked(results, data)


def test_an_open_target_cannot_be_called_safe(results):
    data = evidence(results, "limit")
    limit = data["at_budget"]["limit"]
    limit["safe"].append(limit["prices"][0]["targets"][0])
    with pytest.raises(flipbound.VerificationError, match="not shown to be safe"):
        checked(results, data)


def test_a_limit_cannot_be_moved_to_a_greater_budget(results):
    run, data = replace(results.run, method=results.run.method | {"budgets": [4, 5]}), evidence(results, "limit")
    data["at_budget"]["budget"] = 5
    with pytest.raises(flipbound.VerificationError, match="budget 5, limit"):
        run.checked(gzip.compress(json.dumps(data).encode()))


@pytest.mark.parametrize("results", ["boxes"], indirect=True)
@pytest.mark.parametrize("boxes", [None, {"multiplier": -0.1}, {"budget": 3}, {"budget": 10**6}])
def test_boxes_must_cover_the_budget(results, boxes):
    data = evidence(results, "limit")
    limit = data["at_budget"]["limit"]
    limit["boxes"] = boxes and limit["boxes"] | boxes
    with pytest.raises(flipbound.VerificationError, match="boxes"):
        checked(results, data)


@pytest.mark.parametrize("results", ["ridge"], indirect=True)
@pytest.mark.parametrize(
    "change",
    [
        {"rows": list(range(5)), "labels": (1 - Y[:5]).tolist()},
        {"rows": [0], "labels": [int(Y[0])]},
        {"rows": [0, 0], "labels": [1 - int(Y[0])] * 2},
        {"figure": -0.1},
        {"at_random": [float("nan")]},
    ],
)
def test_a_set_must_be_one_that_the_budget_allows(results, change):
    data = evidence(results, "attack")
    data["at_budget"]["attack"] |= change
    with pytest.raises(flipbound.VerificationError, match="budget 4, attack"):
        checked(results, data)


@pytest.mark.parametrize("results", ["ridge"], indirect=True)
def test_a_fit_that_goes_past_the_limit_voids_it(results):
    data = evidence(results, "attack")
    data["at_budget"]["attack"]["figure"] = results[0].proven - 0.01
    run = replace(results.run, ledger=results.run.ledger | {"attack-0000004": checked(results, data)})
    (item,) = flipbound.MetricResults(run)
    assert (item.proven, item.status, "stopping rule" in item.reason) == (0, "not proved", True)


def vote(y):
    """Every row votes, with a weight of 1."""
    y, target = np.array(y), np.ones((1, 1))
    question = Question(target, np.array([1]), np.array([0]))
    return Vote(question, Flip(np.ones(len(y), bool)), np.ones((len(y), 1)), y, np.ones(len(y)), VoteRule())


def condition(problem, k):
    return next(conditions_of(problem, {}, np.array([ANY_CLASS]), k, None).of(np.array([0])))


@pytest.mark.allowance("metric/conditions.py", "(1 + self.rounding) / np.float64(deficit)", "1 / np.float64(deficit)")
def test_shares_that_just_add_up_to_one_are_not_safe():
    # Turning k voters from the later class gains 2k, and a tie goes to the earlier class.
    for k in range(1, 60):
        problem = vote([0] + [1] * (2 * k + 1))
        problem = replace(problem, question=replace(problem.question, desired=np.array([0]), clean=np.array([1])))
        assert condition(problem, k) is not Verdict.SAFE
        assert k == 1 or condition(problem, k - 1) is Verdict.SAFE


@pytest.mark.allowance("metric/limit.py", " * (1 + conditions.rounding)", "")
def test_a_supply_is_no_less_than_its_exact_sum(monkeypatch):
    monkeypatch.setattr("flipbound.evidence.metric.limit.DISCOUNTS", (0.0,))
    for k in range(2, 40):
        conditions = conditions_of(vote([0] * 2 * k + [1]), {}, np.array([ANY_CLASS]), k, None)
        shares = next(conditions.of(np.array([0]))).shares
        (supply,) = Limit(np.arange(0), (Prices(np.array([0]), np.array([[0.7]]), 0.0),)).supplies(conditions)
        assert Fraction(supply) >= Fraction(0.7) * Fraction(shares.max()) * k


@pytest.mark.allowance("metric/limit.py", " + 4 * EPSILON * (len(stakes) + self.supply)", "")
def test_rounding_does_not_take_a_step_from_the_harm():
    labels = np.array([0, 1, 1, 1])
    count = ModelMetric("balanced_accuracy", "down", labels, 1, labels, None).count(labels)
    no_prices = Prices(np.arange(0), np.zeros((len(DISCOUNTS), 0)), 0.0)
    assert no_prices.harm(count, count.each * [0, 1, 0, 0]) == Fraction(1, 6)


@pytest.mark.allowance("metric/conditions.py", "None if self.problem.rule.by_parts else tally", "tally")
def test_one_part_may_turn_to_another_rival_on_each_target():
    """Only the first part can be edited. It changes both decisions, if it votes for 1 on one and for 2 on the other."""
    question = AnyOtherClass(np.array([[2.0, 2, 2, 1], [2, 2, 2, 0]]), np.array([1, 0]), np.array([2, 2]))
    problem = Vote(
        question, Flip(np.arange(4) == 0), np.eye(4), np.array([0, 1, 2, 2]), np.ones(4), VoteRule(by_parts=True)
    )
    prices = Prices(np.arange(2), np.outer(np.array(DISCOUNTS) == 0, [1.0, 1]), 0.0)
    assert Limit(np.arange(0), (prices,)).supplies(conditions_of(problem, {}, np.full(2, ANY_CLASS), 1, None))[0] >= 2


def tipped_are_never_safe(problem):
    """Put the cut-off just within reach of the worst covered fit after two flips."""
    target, misreading = problem.objective.X[0], problem.tolerance(1).threshold_error
    reached = max(rounded(target @ fit) for _, fit in covered_fits(problem, 2)) + misreading
    tolerance, question = problem.tolerance(1), replace(problem.question, desired=np.array([1]), clean=np.array([0]))
    problem = replace(problem, question=question, form=replace(problem.form, threshold=float(reached) - 1e-9))
    vars(problem)["_solver_tolerance"] = tolerance
    return condition(problem, 2) is not Verdict.SAFE


@pytest.mark.allowance("metric/conditions.py", "residuals * np.sqrt(objective.weights.sum())", "0")
def test_an_inexact_direction_is_paid_for(monkeypatch):
    exact = Hessian.directions
    monkeypatch.setattr(Hessian, "directions", lambda self, normals: 0.8 * exact(self, normals))
    assert all(tipped_are_never_safe(random_problem(np.random.default_rng(seed))) for seed in range(5))


@pytest.mark.allowance("metric/conditions.py", "of_solver.append(moved + ", "of_solver.append(")
@pytest.mark.allowance("metric/conditions.py", " + misread)", ")")
@pytest.mark.parametrize("errors", [{"rho": 0.1}, {"misreading": 0.1}])
def test_the_solvers_errors_are_paid_for(errors):
    assert all(tipped_are_never_safe(random_problem(np.random.default_rng(seed), **errors)) for seed in range(5))


@pytest.mark.allowance("metric/conditions.py", " + residuals * tolerance.norm(metric, self.k)", "")
def test_the_solvers_error_along_what_a_direction_misses_is_paid_for(monkeypatch):
    monkeypatch.setattr(Hessian, "directions", lambda self, normals: 0 * normals)
    assert tipped_are_never_safe(random_problem(np.random.default_rng(0), rho=100.0))


@pytest.mark.allowance("metric/conditions.py", ", problem.most_while_kept([c]))", ", np.inf)")
def test_a_class_that_can_be_emptied_keeps_no_target():
    problem = problem_of([1, 1, 1, 1], [0, 1, 1, 1], threshold=5.0, covers_emptying=True)
    vars(problem)["question"] = replace(problem.question, desired=np.array([1]), clean=np.array([0]))
    assert condition(problem, 1) is Verdict.UNPROVEN


@pytest.mark.allowance("metric/conditions.py", "min(problem.most_covered(1), ", "min(np.inf, ")
def test_no_condition_outlasts_the_solvers_rule():
    problem = problem_of([1, 1, 1, 1], [0, 0, 1, 1], threshold=5.0, most_changes=1)
    vars(problem)["question"] = replace(problem.question, desired=np.array([1]), clean=np.array([0]))
    assert (condition(problem, 1), condition(problem, 2)) == (Verdict.SAFE, Verdict.UNPROVEN)


@pytest.mark.allowance(
    "audit/boxes/region.py", "lengths[0] = _residual_norm(reference, metric, budget) + ", "lengths[0] = "
)
@pytest.mark.allowance("audit/boxes/region.py", " + fixed + growing * lengths[-1]", "")
@pytest.mark.parametrize("cause", ["solver", "scaler"])
def test_borrowed_boxes_allow_for_energy_that_no_row_supplies(cause):
    rng = np.random.default_rng(0)
    problem = (
        scaled_problem(rng)
        if cause == "scaler"
        else random_problem(rng, weights=np.arange(6) > 0, editable=[0], rho=0.5)
    )
    objective, reference = problem.objective, ReferenceFit.of(problem, clean_fit(problem), 1)
    steps = np.array([rounded(fit) - reference.hyperplane for _, fit in covered_fits(problem, 1)])
    energy = np.vecdot(steps @ objective.hessian(objective.weights), steps).max()
    region = Region.within(
        reference, 1, np.full((2, len(problem.y)), 10.0), Metric.best(objective, objective.weights), energy
    )
    assert 0 < energy <= region.lengths[0] * region.lengths[1]
