"""The energy certificate and those for many classes: each step against the real energy, and against forgery."""

import copy
import tracemalloc
from dataclasses import replace
from functools import cache
from itertools import product
from unittest import mock

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import LinearSVC
from truth import problem_of

import flipbound
from flipbound import VerificationError
from flipbound._audit.families.convex import TwoClassFamily
from flipbound._audit.provers.descent import energy_under, single_precision
from flipbound._audit.provers.energy import EnergyProver
from flipbound._audit.provers.envelopes import row_constants, row_envelopes
from flipbound.evidence.audit.certificate import check_lemmas
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.energy.certificate import Tilt, Withstood
from flipbound.evidence.audit.energy.gains import ChosenLines, Slopes
from flipbound.evidence.audit.energy.minorants import Minorants
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.findings import Finding, Findings
from flipbound.evidence.audit.losses import LOSSES
from flipbound.evidence.audit.objective import Formulation
from flipbound.evidence.audit.softmax import SoftmaxTerms
from flipbound.runs.archive import unpacked

pytestmark = pytest.mark.filterwarnings("ignore")

TIGHT = {"tol": 1e-10, "max_iter": 10_000, "random_state": 0}
MODELS = {
    "energy": LogisticRegression(class_weight={0: 1, 1: 3}, solver="newton-cholesky", **TIGHT),
    "balanced": LogisticRegression(class_weight="balanced", solver="newton-cholesky", **TIGHT),
    "L1": LogisticRegression(l1_ratio=1, C=0.2, solver="liblinear", **TIGHT),
    "hinge": LinearSVC(**TIGHT),
    "ridge": RidgeClassifier(class_weight={0: 1, 1: 3}),
    "lead": RidgeClassifier(),
    "one against the rest": LinearSVC(**TIGHT),
    "softmax": LogisticRegression(solver="newton-cholesky", **TIGHT),
}
BINARY = list(MODELS)[:5]


@cache
def audited(name):
    """The problem, its checked lemmas, and the JSON of the lemmas and of one finding. Many rows are equal."""
    rng, n_classes = np.random.default_rng(0), 2 if name in BINARY else 3
    X = rng.standard_t(5, (200, 3)).round()
    y = np.argmax(2 * np.c_[np.zeros(200), X][:, :n_classes] + rng.gumbel(size=(200, n_classes)), axis=1)
    with mock.patch.object(TwoClassFamily, "prover_types", (EnergyProver,)):
        run = flipbound.audit(MODELS[name], X, y, [[1.5, -0.5, 0.5]], effort="quick", n_jobs=1).run
    files = [unpacked(entry.content) for entry in run.ledger.values()]
    evidence = {key: [item for file in files for item in file[key]] for key in ("lemmas", "findings")}
    return run.dataset.problem, run.lemmas, {"complete": True, **evidence}


def energies(problem, terms, steps, tilt=0):
    """From the definition, and from the training rows as they are."""
    objective, start = problem.objective, terms.hyperplane
    if problem.n_classes > 2:
        before, after = (softmax(h.reshape(-1, 3, 4) @ objective.X.T, axis=1) for h in (start, start + steps))
        rises = ((after - before) @ objective.X).reshape(len(steps), -1) + np.tile(objective.penalty, 3) * steps
        return np.vecdot(steps + tilt, rises)
    before, after = (objective.loss.slope(objective.y, h @ objective.X.T) for h in (start, start + steps))
    rises = (objective.weights * (after - before)) @ objective.X + objective.penalty * steps
    rises += np.where(steps == 0, 0, objective.l1_penalty * np.sign(start + steps) - terms.l1_slopes)
    return np.vecdot(steps + tilt, rises)


def on_shell(problem, terms, steps, energy):
    """The steps, stretched to just under this energy."""
    if problem.n_classes > 2:  # the proof takes the intercepts' changes to add up to 0
        steps[:, 3::4] -= steps[:, 3::4].mean(axis=1, keepdims=True)
    lengths = np.full((len(steps), 1), 1e-9)
    for factor in 2 ** (32 / 2 ** np.arange(16)):
        lengths[energies(problem, terms, factor * lengths * steps) <= energy] *= factor
    return lengths * steps


@pytest.mark.parametrize("name", [*BINARY, "softmax"])
def test_no_score_passes_its_reach_and_some_come_near(name):
    (problem, lemmas, evidence), rng = audited(name), np.random.default_rng(0)
    bounds, nearest = lemmas["softmax" if name == "softmax" else "energy", 0], 0
    for reach, shell in zip(bounds.reaches, evidence["lemmas"][0]["shells"], strict=True):
        terms, normals = reach.terms, reach.normals(np.arange(2 * len(reach.norms)))
        toward = rng.permutation(normals[normals.any(axis=1)])[:30] @ reach.metric.T @ reach.metric.T.T
        steps = on_shell(problem, terms, np.array([*shell["points"][:30], *toward]), reach.energy)
        nearest = max(nearest, (steps @ normals.T / reach.sides(reach.energy).ravel()).max())
    assert 0.9 < nearest <= 1


@pytest.mark.parametrize("name", BINARY)
def test_lines_from_any_point_lie_under_any_tilted_energy(name):
    (problem, lemmas, _), rng = audited(name), np.random.default_rng(0)
    for reach, size in zip(lemmas["energy", 0].reaches * 4, [0, 0.3, 3, 30] * 4, strict=False):
        steps = on_shell(problem, reach.terms, rng.normal(size=(60, 4)), reach.energy) * rng.uniform(0, 1, (60, 1))
        tilt, points = size * rng.normal(size=4), steps * rng.choice([1, 1, 10], (60, 1))
        cuts = reach.minorants(tilt, reach.energy).cuts(points, points)
        lines = steps @ (cuts.scales[:, None] * points - cuts.residuals).T - cuts.offsets
        assert (lines.max(axis=1) <= energies(problem, reach.terms, steps, tilt) + 1e-9).all()


@pytest.mark.parametrize("name", [*BINARY, "softmax"])
def test_real_refits_keep_to_the_supply_the_cap_and_the_cuts(name):
    """Each set is the best attack, to first order, on a random direction."""
    (problem, lemmas, _), rng = audited(name), np.random.default_rng(0)
    bounds, X, y, checked = lemmas["softmax" if name == "softmax" else "energy", 0], problem.objective.X, problem.y, 0
    for k in (1, 2, 3, 5, 8) * 4:
        gains = rng.normal(size=(problem.n_classes, 4)) @ X.T
        flips, labels = np.argsort(gains[y, range(200)] - gains.max(axis=0))[:k], y.copy()
        labels[flips] = gains.argmax(axis=0)[flips]
        fit = clone(MODELS[name]).fit(problem.X, labels)
        step = np.c_[np.atleast_2d(fit.coef_), fit.intercept_].ravel() - bounds.hyperplane
        energy = energies(problem, bounds.reaches[0].terms, step[None])[0]
        assert all(energy < level.energy for level in bounds.levels if level.most_capped(k, 0) == k)
        for level in (level for level in bounds.levels if level.below < energy <= level.energy):
            assert energy <= level.supplies[flips].sum() + level.extra_supply(k, 0)
            for size, multiplier in product((0, 1, 5), (None, 0.5, 1.5)):
                rows = np.flatnonzero(rng.random(level.reach.terms.n_rows) < 0.02 * (name != "softmax"))
                chosen = multiplier and Slopes(multiplier, rows, rng.normal(size=len(rows)) / 20)
                cut = Tilt(level.energy, size * step, step, chosen).cut(bounds, step)
                assert all(cut.most_excluded(level, k, 0, step @ step, each) < k for each in cut.multipliers)
            checked += 1
    assert checked >= 4


def check(problem, evidence):
    found = Findings.from_json(evidence)
    check_finding(problem, found.findings[0], check_lemmas(problem, found.lemmas))


def altered(data, path, change):
    """``path`` has keys and positions, and * for every item of a list."""
    key, _, rest = path.partition(".")
    for key in range(len(data)) if key == "*" else [int(key) if key.isdigit() else key]:  # noqa: B020
        if rest:
            altered(data[key], rest, change)
        else:
            data[key] = change(data[key]) if callable(change) else change


def times(factor):
    return lambda values: (np.array(values) * factor).tolist()


CLAIM, SHELLS, SHORT = "findings.0.certificates.*.", "lemmas.0.shells.*.", "the energies give"
OF_SHELLS = [
    ("lemmas", [], "energy lemma|needs a softmax lemma"),
    ("lemmas.0.tol_multiple", 1, "energy lemma|needs a softmax lemma"),
    ("lemmas.0.hyperplane", times(1.5), "not shown to stay|right direction|the energies give"),
    ("lemmas.0.hyperplane", times(np.nan), "one finite number"),
    ("lemmas.0.shells", [], "no shell"),
    *(("lemmas.0.level_ratio", ratio, "levels' ratio") for ratio in (1, -2, np.nan, np.inf)),
    *(("lemmas.0.widest", widest, "needs a width") for widest in (1e-3, -1, np.nan)),
    ("lemmas.0.shells", lambda shells: shells * 2, "positive and rising"),
    *((SHELLS + "energy", times(factor), "not shown to stay|positive and rising") for factor in (3, np.inf, np.nan, 0)),
    (SHELLS + "energy", 5e-324, "positive and rising"),
    (SHELLS + "widths", lambda widths: np.maximum(np.array(widths) / 3, 0.002).tolist(), "not shown to stay"),
    *((SHELLS + "widths", times(factor), "needs a width") for factor in (-1, 1e12, np.nan)),
    (SHELLS + "points", times(-1), "right direction"),
    (SHELLS + "points", times(np.nan), "right direction"),
    (SHELLS + "points", times(30), SHORT),
    (SHELLS + "points", lambda points: points[1:], "a point for each"),
    (SHELLS + "ends", times(-1), "a point for each"),
    (SHELLS + "partners", lambda partners: [10**6] * len(partners), "a partner or -1"),
]
OF_TILTS = [
    ("point", times(np.nan), SHORT),
    ("point", times(1e300), SHORT),
    ("point", times(0), SHORT),
    ("point", [1.0], "a number for each column"),
    ("energy", np.inf, "an energy that a shell holds"),
    ("vector", times(np.nan), SHORT),
    *(("chosen", {"multiplier": multiplier, "rows": [], "slopes": []}, "0 or more") for multiplier in (-1, np.nan)),
    *(("chosen", {"multiplier": multiplier, "rows": [], "slopes": []}, SHORT) for multiplier in (1e9, np.inf)),
    *(
        ("chosen", {"multiplier": 1, "rows": rows, "slopes": [0, 0]}, "rising rows")
        for rows in ([0], [1, 1], [-1, 0], [0, 9999])
    ),
]
FORGERIES = [
    *((kind, *forgery) for kind in ("energy", "softmax") for forgery in OF_SHELLS),
    *(("energy", CLAIM + "tilts.*." + path, *rest) for path, *rest in OF_TILTS),
    *(("softmax", CLAIM + "tilts.*.*." + path, *rest) for path, *rest in OF_TILTS),
    *((kind, CLAIM + "bound", lambda bound: bound + 1, "give|claims less") for kind in ("energy", *list(MODELS)[5:])),
    *((kind, CLAIM + "tol_multiple", 1e30, "give|claims less") for kind in ("energy", *list(MODELS)[5:])),
    *((kind, CLAIM + "keepers", [0], "as its keeper") for kind in ("lead", "softmax")),
    *((kind, CLAIM + "keepers", [0, 2], "as its keeper") for kind in ("lead", "softmax")),
    *((kind, CLAIM + "keepers", [-1, -1], "as its keeper") for kind in ("lead", "softmax")),
    *((kind, CLAIM + "keepers", [2, 0], "give") for kind in ("lead", "softmax")),
    ("energy", CLAIM + "tilts", [], SHORT),
    *(
        ("energy", CLAIM + "tilts.*.chosen", {"multiplier": 1, "rows": [0], "slopes": [slope]}, SHORT)
        for slope in (1e3, -1e300, np.nan)
    ),
    ("energy", "lemmas.0.widest", np.inf, "right direction"),
    ("energy", CLAIM + "tilts.*.vector", times(-1), SHORT),
    ("energy", CLAIM + "tilts.*.vector", times(np.inf), SHORT),
    ("energy", CLAIM + "tilts.*.energy", 1e-9, SHORT),
    ("energy", CLAIM + "kind", "influence", "proves nothing"),
    ("energy", "lemmas.0.kind", "softmax", "proves nothing"),
    ("softmax", "lemmas.0.kind", "energy", "proves nothing"),
    ("softmax", CLAIM + "tilts", lambda tilts: tilts[1:], "tilts for each challenger"),
    ("softmax", CLAIM + "tilts.*.*.vector.0", 100.0, SHORT),
    ("softmax", CLAIM + "kind", "lead", "proves nothing"),
    ("lead", "findings.0.direction", times(0.5), "influences give"),
    ("lead", "findings.0.attack.reached.label", 1, "not one that was asked for"),
    ("lead", "findings.0.attack.proved", True, "claims a proof"),
    *(("one against the rest", CLAIM + "barrier", barrier, SHORT) for barrier in (-3, 3, np.inf, -np.inf, np.nan)),
    *(("one against the rest", CLAIM + "keeper", keeper, "no challenger") for keeper in (0, -2, 3)),
    ("one against the rest", CLAIM + "parts", lambda parts: parts[:-1], "a part for each"),
    ("one against the rest", CLAIM + "parts.*.certificate.bound", 60, SHORT),
    ("one against the rest", CLAIM + "parts.*.certificate.kind", "vote", "proves nothing"),
    ("one against the rest", "lemmas", [], "no energy lemma"),
    ("one against the rest", "lemmas.0.parts", lambda parts: parts[:-1], "a part for each class"),
    ("one against the rest", "lemmas.0.parts", lambda parts: parts[1:] + parts[:1], "shell|give"),
]


@pytest.mark.parametrize("kind", ["energy", *list(MODELS)[5:]])
def test_honest_evidence_passes(kind):
    problem, _, evidence = audited(kind)
    assert {claim["kind"] for claim in evidence["findings"][0]["certificates"]} == {kind}
    check(problem, evidence)


@pytest.mark.parametrize(("kind", "path", "change", "message"), FORGERIES)
def test_forged_evidence_fails(kind, path, change, message):
    problem, _, evidence = audited(kind)
    altered(evidence := copy.deepcopy(evidence), path, change)
    with pytest.raises(VerificationError, match=message):
        check(problem, evidence)


def test_evidence_for_other_class_weights_fails():
    problem, _, evidence = audited("energy")
    with pytest.raises(VerificationError):
        check(replace(problem, form=replace(problem.form, class_weights=(3, 1))), evidence)


@pytest.mark.parametrize(
    "fields",
    [
        {"l1_penalty": -1},
        {"class_weights": (1, 0)},
        {"class_weights": (1, np.nan)},
        {"balance": "fair"},
        {"softmax": True, "l1_penalty": 1},
        {"softmax": True, "intercept_penalty": 1},
    ],
)
def test_a_form_that_no_proof_holds_for_is_refused(fields):
    with pytest.raises(VerificationError):
        Formulation(**{"loss": "logistic", "penalty": 1, "intercept_penalty": 0, "threshold": 0} | fields)


def test_the_compiled_sum_over_sparse_rows_is_the_envelopes_own(monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(700, 9)) * (rng.random((700, 9)) < 0.2)
    problem = problem_of(rows, rng.integers(2, size=700), "logistic", weights=rng.uniform(0.5, 2, 700))
    terms = Terms.of(problem.objective, problem.threat, 3 * rng.normal(size=9))
    lines = Minorants(terms, np.array([20 * terms.units] * 2), np.zeros(9), np.ones(9))
    points = rng.normal(size=(20, 9)) * np.geomspace(0.3, 20, 20)[:, None]
    expected = energy_under(lines, single_precision(terms))(points)
    monkeypatch.setattr("flipbound._audit.provers.descent.FEWEST_CELLS", 0)
    compiled = energy_under(lines, single_precision(terms))
    assert compiled._compiled_rows is not None
    for ours, theirs in zip(compiled(points), expected, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-2)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("threat", ["flip", "remove"])
def test_the_compiled_envelopes_are_the_convex_hulls_of_the_rows_choices(loss, threat):
    rng, m = np.random.default_rng(0), 60
    problem = problem_of(rng.normal(size=m), rng.integers(2, size=m), loss, threat=threat)
    terms, sides = Terms.of(problem.objective, problem.threat, np.full(1, 3.0)), rng.uniform(1, 9, (2, m + 1))
    moves, shifts, prices = (rng.uniform(*limits, m).astype(np.float32) for limits in ((-1, 1), (-3, 3), (0, 5)))
    rows = row_constants(terms, sides, problem.threat.changed_weights(terms.merged))
    total, _, (slopes, _, changed) = row_envelopes(terms.merged.loss, rows, moves, shifts, prices, 1.3)

    u = np.linspace(-sides[1, :m], sides[0, :m], 4001)
    energies = (u + shifts) * (terms.merged.loss.slope(terms.merged.y, terms.scores + u) - terms.slopes)
    works = (shifts + 1.3 * u) * np.array([problem.threat.slope_drops(terms.merged, terms.scores + at) for at in u])
    under = (energies - (works - prices).clip(0) - slopes * (u - moves)).min(axis=0)  # each line's height at its move
    assert under.sum() == pytest.approx(total, abs=0.01 * m)
    assert ((changed > 0) & (changed < 1)).any()


def test_gains_prove_more_than_influences_and_supplies_taken_apart(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y, model = 3 * X[:, 0] + rng.logistic(size=600) > 0, MODELS["softmax"]
    monkeypatch.setattr(TwoClassFamily, "prover_types", (EnergyProver,))
    results = flipbound.audit(model, X, y, [[1.5, 0, 0, 1, 0, 0]], effort="quick")
    (certificate,) = Findings.from_json(unpacked(results.run.ledger["batch-0000000"].content)).findings[0].certificates
    monkeypatch.setattr(ChosenLines, "gains", lambda *_: np.inf)
    with pytest.raises(VerificationError, match=SHORT):
        check_finding(results.dataset.problem, Finding(0, None, (certificate,)), results.run.lemmas)


def test_shells_go_on_where_a_score_may_move_by_thousands():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(400, 2)), [[0, 3000.0]]])
    y = np.append(3 * X[:-1, 0] + rng.logistic(size=400) > 0, True)
    results = flipbound.audit(MODELS["softmax"], X, y, [[2, 0]], flippable=np.arange(401) < 400, effort="quick")
    assert max(reach.sides(reach.energy).max() for reach in results.run.lemmas["energy", 0].reaches) > 1000
    assert results[0].lower > 10


def test_a_softmax_proof_that_would_give_1_is_skipped():
    rng = np.random.default_rng(0)
    X = 10 * rng.normal(size=(61, 20))
    results = flipbound.audit(LogisticRegression(), X[1:], X[1:, :3].argmax(axis=1), X[:1], effort="quick")
    assert (results[0].lower, results.run.lemmas) == (1, {})


def test_a_softmaxs_terms_take_memory_in_step_with_the_classes():
    rng, m, d, n_classes = np.random.default_rng(0), 3000, 12, 20
    problem = problem_of(rng.normal(size=(m, d)), np.arange(m) % n_classes, "logistic", softmax=True)
    tracemalloc.start()
    terms = SoftmaxTerms.around(problem, np.zeros(n_classes * d))
    terms.norms(terms.metric(np.array([terms.units] * 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * m * n_classes * 20  # all the terms' vectors would have 240 numbers each


def test_the_search_ends_if_the_checker_grants_none_of_its_estimate():
    X = np.random.default_rng(0).normal(size=(200, 2))
    refusals = 500 * [Withstood(-1, frozenset())]  # an endless search would run out of them
    with mock.patch("flipbound._audit.provers.energy.Withstood") as checked:
        checked.of.side_effect = refusals
        (item,) = flipbound.audit(clone(MODELS["energy"]), X, (X[:, 0] > 0) * 1, [[1, 0]], effort="quick")
    assert item.status == "bounded" and 0 < checked.of.call_count < len(refusals)
