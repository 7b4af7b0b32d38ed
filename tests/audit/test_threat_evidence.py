"""The steps of the proofs for removal and for sources against real fits, and their evidence when it is forged."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import flipbound
from benchmarks.acre import acre_bounds
from flipbound._audit.estimator.examples import in_memory
from flipbound._audit.prepare import AuditOptions
from flipbound._audit.run import family_of
from flipbound.evidence.audit.boxes.centred import CentredLemma
from flipbound.evidence.audit.certificate import check_lemmas
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Findings
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline

RNG = np.random.default_rng(0)
X = RNG.standard_t(5, size=(170, 3)) * [1, 5, 0.1] + 2
Y = (X[:, 0] - 2 + RNG.logistic(size=170) > 0).astype(int)
X, Y, TARGETS = X[:160], Y[:160], X[160:]
SOURCES = np.arange(160) // 6
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10))
RIDGE = make_pipeline(StandardScaler(), RidgeClassifier(alpha=30))


def audited(model, threat, **roles):
    family = family_of(model, in_memory(X, Y, TARGETS, None, **roles), AuditOptions(threat=threat), Settings("quick"))
    latest = {(lemma.kind, lemma.tol_multiple): lemma for lemma, _ in family.lemmas(range(10), Deadline())}
    stored = Findings.from_json(Findings(True, lemmas=tuple(latest.values())).to_json()).lemmas
    return family, stored, check_lemmas(family.problem, stored)


def scores_without(model, rows):
    return clone(model).fit(np.delete(X, rows, axis=0), np.delete(Y, rows)).decision_function(X)


@pytest.mark.parametrize("model", [LOGISTIC, RIDGE], ids=["logistic", "ridge"])
def test_a_refitted_scaler_is_a_rescaled_penalty(model):
    study = audited(model, "remove")[0].optimum
    rows = np.argsort(-np.abs(X[:, 0] - 2))[:5]
    labelling = study.threat.applied(study.objective, [rows])
    scores = study.exact.newton.minimise(labelling, study.exact.hyperplane, 1e-10)[1][0]
    assert scores == pytest.approx(scores_without(model, rows), abs=1e-7)
    drifts = np.abs(labelling.penalty[0] - study.objective.penalty)
    pulls = study.problem.rescaling.pulls(np.eye(4), np.ones(4))
    assert drifts[0] > 0.5 * pulls[0, rows].sum()
    assert (drifts <= pulls[:, rows].sum(axis=1)).all()


@pytest.mark.parametrize("model", [LOGISTIC, RIDGE], ids=["logistic", "ridge"])
def test_scores_stay_in_their_boxes_under_the_worst_removals(model):
    family, _, established = audited(model, "remove")
    objective, regions = family.optimum.objective, established["boxes", family.tol_multiples[0]]
    assert max(regions) >= 4
    for region, row, side in product(regions.values(), np.argsort(-np.abs(X[:, 0] - 2))[:3], (0, 1)):
        reference, sign = region.reference, 1 - 2 * side
        influences = reference.threat.slope_drops(objective, reference.scores) * (
            objective.X @ reference.row_directions[row]
        )
        moves = scores_without(model, reference.threat.worst_set(sign * influences, region.budget)) - reference.scores
        assert (moves * [[1], [-1]] < region.sides).all()
        assert sign * moves[row] > 0


@pytest.fixture(scope="module")
def one_source():
    family, lemmas, established = audited(LOGISTIC, "flip", sources=SOURCES, flippable=SOURCES < 2)
    findings = [family.find(target, established) for target in range(10)]
    return family, next(lemma for lemma in lemmas if lemma.kind == "centred"), established, findings


def test_centred_boxes_hold_every_labelling_of_a_source(one_source):
    family, _, established, _ = one_source
    region = CentredLemma.regions(established, family.tol_multiples[0])[0]
    for flips in product((0, 1), repeat=6):
        y = np.append(Y[:6] ^ flips, Y[6:])
        moves = clone(LOGISTIC).fit(X, y).decision_function(X) - region.reference.scores
        assert (moves * [[1], [-1]] < region.sides).all()
        hyperplane = np.linalg.lstsq(region.reference.objective.X, moves)[0]
        assert np.linalg.norm(np.linalg.solve(region.metric.T, hyperplane)) < region.lengths[-1]


def halved(centre):
    return replace(centre, boxes=replace(centre.boxes, sides=centre.boxes.sides / 2))


@pytest.mark.parametrize(
    "forged",
    [
        lambda centres: centres[:1],
        lambda centres: centres[::-1],
        lambda centres: (halved(centres[0]), centres[1]),
        lambda centres: (replace(centres[0], hyperplane=centres[0].hyperplane + 0.3), centres[1]),
        lambda centres: (replace(centres[0], boxes=replace(centres[0].boxes, budget=2)), centres[1]),
    ],
)
def test_a_forged_centred_lemma_is_refused(one_source, forged):
    family, lemma, _, _ = one_source
    with pytest.raises(flipbound.VerificationError, match="centred lemma"):
        check_lemmas(family.problem, [replace(lemma, centres=forged(lemma.centres))])


def test_a_forged_centred_certificate_is_refused(one_source):
    family, _, established, findings = one_source
    problem, prover = family.problem, next(p for p in family.provers if p.certificate.kind == "centred")
    safe, tipped = max(findings, key=lambda f: f.attack is None), next(f for f in findings if f.attack)
    proof = prover.search(problem.goal(safe.target), None, established).prove(family.tol_multiples[0], range(2, 4))
    honest = proof.certificate
    check_finding(problem, replace(safe, certificates=(honest,)), established)
    for finding, certificate in (
        (safe, replace(honest, bound=3)),
        (safe, replace(honest, multipliers=honest.multipliers[:1])),
        (safe, replace(honest, multipliers=-1 - honest.multipliers)),
        (safe, replace(honest, tol_multiple=50.0)),
        (tipped, honest),
    ):
        with pytest.raises(flipbound.VerificationError, match="certificate"):
            check_finding(problem, replace(finding, certificates=(certificate,)), established)


@pytest.fixture(scope="module")
def by_products():
    """The lemma, and the finding with the highest bound by its products alone."""
    family, lemmas, established = audited(RIDGE, "remove")
    prover, findings = next(p for p in family.provers if p.certificate.kind == "products"), []
    for target in range(10):
        found, goal = family.set_only(target), family.problem.goal(target)
        with np.errstate(all="ignore"):  # as in an audit: beyond some changes, the length is infinite
            proof = prover.search(goal, found.direction, established).prove(0, range(2, 160))
        findings += [replace(found, certificates=(proof.certificate,))] if proof.certificate and found.attack else []
    assert all(finding.certificates[0].bound <= len(finding.attack.rows) for finding in findings)
    lemma = next(lemma for lemma in lemmas if lemma.kind == "products")
    return family.problem, lemma, max(findings, key=lambda finding: finding.certificates[0].bound)


@pytest.mark.parametrize(
    ("of_lemma", "of_certificate"),
    [
        *(({}, {"split": split}) for split in (-1.0, 1e-9, 1e9, np.nan, np.inf)),
        ({}, {"bound": 31}),
        ({}, {"tol_multiple": 1e30}),
        *(({"budget": budget}, {}) for budget in (-1, 0, 1, 161)),
        ({"longest": -1}, {"split": 0.0}),
        ({"hyperplane": np.ones(4)}, {}),
        ({"tol_multiple": 1}, {}),
    ],
)
def test_forged_products_are_refused(by_products, of_lemma, of_certificate):
    problem, lemma, finding = by_products
    check_finding(problem, finding, check_lemmas(problem, [lemma]))
    forged = replace(finding, certificates=(replace(finding.certificates[0], **of_certificate),))
    with pytest.raises(flipbound.VerificationError):
        check_finding(problem, forged, check_lemmas(problem, [replace(lemma, **of_lemma)]))


def test_ridge_under_removal_is_never_under_acre():
    rng = np.random.default_rng(0)
    rows = rng.standard_t(6, (606, 3))
    labels = rows[6:, 0] + rng.logistic(size=600) > 0
    results = flipbound.audit(RidgeClassifier(), rows[6:], labels, rows[:6], threat="remove", effort="quick")
    theirs = acre_bounds(rows[6:], 2.0 * labels - 1, rows[:6], alpha=1)
    assert max(theirs) > 20
    assert all(bound <= item.lower <= (item.upper or 600) for bound, item in zip(theirs, results, strict=True))


@pytest.mark.parametrize(("threat", "other"), [("flip", "remove"), ("remove", "flip")])
def test_an_attack_is_refused_under_another_threat(threat, other):
    family, _, established = audited(RIDGE, threat)
    finding = replace(family.find(0, established), certificates=())
    with pytest.raises(flipbound.VerificationError, match="new label"):
        check_finding(audited(RIDGE, other)[0].problem, finding, {})


def test_a_bound_on_rows_is_refused_as_one_on_sources():
    family, lemmas, established = audited(LOGISTIC, "remove")
    finding = max((family.find(i, established) for i in range(10)), key=lambda f: len(f.attack.rows))
    by_source = replace(family.problem, threat=replace(family.problem.threat, sources=SOURCES))
    with pytest.raises(flipbound.VerificationError):
        check_finding(by_source, finding, check_lemmas(by_source, lemmas))
