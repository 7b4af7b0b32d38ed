"""Audits against refits on every small set of flips."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from truth import convex_problem

import flipbound
from benchmarks.sweep import MODELS, THREATS, VARIANTS, Tally, sweep_problem
from flipbound._audit.effort import EFFORTS
from flipbound._audit.newton import ExactFit
from flipbound._audit.provers.boxes import ladder
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Region
from flipbound.evidence.audit.objective import Formulation
from flipbound.evidence.audit.threats import Flip, Threat
from flipbound.utils.deadline import Deadline

MOST = 3  # flips in the sets that are all tried


def problem(seed, m=11):
    rng = np.random.default_rng(seed)
    d = rng.integers(1, 4)
    X = rng.standard_normal((m + 4, d)) * rng.choice([0.3, 1, 4], d)
    X = X.round() if seed % 3 == 0 else X
    y = X[:m, 0] + rng.standard_normal(m) > 0
    y[:2] = True, False
    weights = rng.choice([0, 0.5, 1, 3], m) + (np.arange(m) < 2) if seed % 2 else None
    flippable = rng.random(m) < 0.75 if seed % 4 == 1 else np.ones(m, bool)
    return rng, X[:m], y, X[m:], weights, flippable


def compare(model, X, y, targets, weights, flippable, threshold=None):
    results = flipbound.audit(model, X, y, targets, sample_weight=weights, flippable=flippable, threshold=threshold)

    def decisions(rows):
        labels = y ^ np.isin(np.arange(len(y)), rows)
        if labels.all() or not labels.any():
            return None
        fit = clone(model).set_params(random_state=0).fit(X, labels, sample_weight=weights)
        return fit.predict(targets) if threshold is None else fit.predict_proba(targets)[:, 1] >= threshold

    clean, truth = decisions([]), np.full(targets.shape[0], np.inf)
    for size in range(MOST, 0, -1):
        for rows in combinations(np.flatnonzero(flippable), size):
            if (after := decisions(rows)) is not None:
                truth[after != clean] = size
    for i, item in enumerate(results):
        assert item.prediction == clean[i]
        assert 1 <= item.lower <= truth[i]
        assert item.lower <= item.lower_converged
        if item.upper is not None:
            assert len(item.flips) == item.upper >= item.lower
            assert flippable[item.flips].all()
            assert decisions(item.flips)[i] == item.desired != item.prediction
    return sum(item.lower == item.upper == t for item, t in zip(results, truth, strict=True)), np.isfinite(truth).sum()


def test_ridge_is_exact():
    counts = []
    for seed in range(12):
        rng, X, y, *rest = problem(seed)
        model = RidgeClassifier(alpha=rng.choice([0.01, 1, 10]), fit_intercept=seed % 5 != 0)
        counts.append(compare(model, X, y, *rest))
    exact, small = np.sum(counts, axis=0)
    assert exact >= 0.9 * small > 25  # the rest are ties, or would empty a class


@pytest.mark.parametrize("exhaust", [True, False])
def test_logistic_is_never_too_high(exhaust, monkeypatch):
    if not exhaust:
        monkeypatch.setitem(EFFORTS, "default", replace(EFFORTS["default"], set_cells=0))
    counts = []
    for seed in range(10):
        rng, X, y, *rest = problem(seed + 100 * exhaust)
        model = LogisticRegression(
            C=rng.choice([0.05, 1, 20]),
            solver="liblinear" if seed % 2 else "lbfgs",
            intercept_scaling=rng.choice([0.3, 1, 5]),
            fit_intercept=seed % 5 != 0,
        )
        X = sparse.csr_array(X) if seed == 3 else X
        counts.append(compare(model, X, y, *rest, threshold=0.35 if seed % 3 == 1 else None))
    exact, small = np.sum(counts, axis=0)
    assert exact >= (0.85 if exhaust else 0.4) * small > 8


@pytest.mark.parametrize("seed", range(12))
def test_boxes_and_reaches_hold_for_the_hardest_sets(seed, monkeypatch):
    """On more rows than can be exhausted: each row and direction is attacked with its own best flips."""
    if seed % 4 == 3:
        monkeypatch.setattr("flipbound.evidence.audit.metric.FULL_COLUMNS", 0)
    rng, X, y, _, weights, flippable = problem(seed, m=120)
    form = Formulation("logistic", rng.choice([0.3, 3, 30]), [0.0, 1.0, None][seed % 3], 0.0)
    weights, threat = np.ones(120) if weights is None else weights, Flip(flippable)
    audited = convex_problem(form, None, threat, X, y.astype(int), weights, X[:1], np.zeros(1, int))
    objective, exact = audited.objective, ExactFit.of(audited.objective)
    reference, normals = ReferenceFit.of(audited, exact.hyperplane, 0), np.vstack([objective.X, -objective.X])
    directions = normals @ exact.newton.inverse
    influences = threat.slope_drops(objective) * (directions @ objective.X.T)
    levels = list(ladder(reference, range(1, 13), 120 * 15, 120 * (seed % 2), Deadline()))
    assert levels or seed % 4 == 3
    for boxes, _ in levels:
        region, k = Region.checked(reference, boxes), boxes.budget
        labelling = threat.applied(objective, [threat.ranking(values)[:k] for values in influences])
        hyperplanes, _ = exact.newton.minimise(labelling, exact.hyperplane, 1e-9)
        moves = ((hyperplanes - exact.hyperplane) @ normals.T).max(axis=0)
        assert (moves <= region.sides.ravel()).all()
        movement = region.movement(normals, directions * rng.uniform(0.9, 1.1), k)
        for multiplier in (0, 0.003, 0.03, 0.3):
            assert (moves <= movement.total(np.full(len(normals), multiplier))).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_no_refit_of_the_users_solver_beats_a_lower_bound(name):
    """The benchmark's sweep in small: for each model its plainest variant, and one of the others in turn."""
    plain, *others = MODELS[name].variants
    variants = plain, others[list(MODELS).index(name) % len(others)]
    tally = sum((sweep_problem("flip", name, variant, 1, 8, 6) for variant in variants), Tally())
    assert tally.targets >= 6
    assert tally.too_high == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("turn", "threat"), list(enumerate(list(THREATS)[1:])))
def test_no_refit_beats_a_lower_bound_under_the_other_threats(turn, threat):
    """Each takes every fourth model."""
    names = list(MODELS)[turn::4]
    tally = sum((sweep_problem(threat, name, MODELS[name].variants[0], 1, 16, 6) for name in names), Tally())
    assert tally.proved >= 3
    assert tally.too_high == 0


@pytest.mark.filterwarnings("ignore")
def test_the_sweep_notices_a_wrong_proof(monkeypatch):
    monkeypatch.setattr(
        Threat, "worst_sums", lambda threat, values: 0.7 * np.append(0, threat.ranked(values[threat.editable]).cumsum())
    )
    for name in ("ridge, auto", "ridge, class weights", "LinearSVC", *(name for name in MODELS if "many rows" in name)):
        assert sweep_problem("flip", name, VARIANTS[0], 1, 8, 6).too_high > 0


@pytest.mark.parametrize("name", [name for name in MODELS if "many rows" in name])
def test_the_sweep_has_problems_on_which_the_weakest_proofs_are_tight(name):
    tally = sweep_problem("flip", name, VARIANTS[0], 2, 12, 6)
    assert tally.proved_by_energy >= 0.8 * tally.needing_most > 3
