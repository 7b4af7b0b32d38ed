"""One set of flips for a list of models."""

import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import flipbound
from flipbound._audit.audited import jointly
from flipbound.runs.archive import packed, unpacked

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(83, 4))
LABELS = (ROWS.sum(axis=1) + RNG.logistic(size=83) > 0).astype(int)
X, Y, TARGETS = ROWS[3:], LABELS[3:], ROWS[:3]
LOGISTIC = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10)


def first_two(rows):
    return rows[:, :2]


def last_two(rows):
    return rows[:, 2:]


# They see different columns, so that a set for one seldom serves the other.
HALVES = [make_pipeline(FunctionTransformer(half), RidgeClassifier()) for half in (first_two, last_two)]


def changes_all(models, X, y, target, item):
    y = y.copy()
    y[item.flips] = item.new_labels
    return all(clone(model).fit(X, y).predict(target[None])[0] == item.desired for model in models)


def fewest_for_halves(X, y, target, desired):
    """By brute force. Ridge is linear in the labels, so a fit to each unit vector gives every labelling's score."""
    weights = [Ridge().fit(half(X), np.eye(len(y))).predict(half(target[None]))[0] for half in (first_two, last_two)]
    terms = np.array(weights) * (2 * y - 1) * (2 * desired - 1)
    for size in range(len(y)):
        for rows in combinations(range(len(y)), size):
            if (terms.sum(axis=1) > 2 * terms[:, rows].sum(axis=1)).all():
                return size
    return None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("joint")
    flipbound.audit([LOGISTIC, HALVES[0]], X, Y, TARGETS, effort="quick", out=out)
    return out


def test_the_interval_holds_the_true_number():
    results = flipbound.audit(HALVES, X[:16], Y[:16], ROWS[-8:], 1, effort="quick")
    truths = [fewest_for_halves(X[:16], Y[:16], target, 1) for target in ROWS[-8:]]
    for item, truth, target in zip(results, truths, ROWS[-8:], strict=True):
        assert item.lower <= truth <= item.upper <= truth + 1
        assert item.lower == max(member[item.id].lower for member in results.members)
        assert changes_all(HALVES, X[:16], Y[:16], target, item)
    assert max(item.lower for item in results) > 1


def test_a_list_of_one_gives_that_models_interval():
    alone, listed = (flipbound.audit(model, X, Y, TARGETS) for model in (RidgeClassifier(), [RidgeClassifier()]))
    assert [(item.lower, item.upper, item.status) for item in listed] == [(i.lower, i.upper, "exact") for i in alone]


def test_many_classes_and_a_model_without_a_proof():
    X, y = load_iris(return_X_y=True)
    models = [RidgeClassifier(), DecisionTreeClassifier(max_depth=2, random_state=0)]
    (item,) = flipbound.audit(models, X[1::3], y[1::3], X[[51]], 0, effort="quick")
    assert item.upper > 0
    assert changes_all(models, X[1::3], y[1::3], X[51], item)


def test_the_first_model_names_the_desired_class():
    X, y = load_iris(return_X_y=True)
    results = flipbound.audit([RidgeClassifier(), HALVES[0]], X[1::3], y[1::3], X[[0]], effort="quick")
    second_choice = RidgeClassifier().fit(X[1::3], y[1::3]).decision_function(X[[0]])[0].argsort()[-2]
    assert {each[0].desired for each in (results, *results.members)} == {second_choice}
    with pytest.raises(flipbound.InputError, match="transfer needs two classes"):
        flipbound.transfer(results)


def test_without_any_proof_the_bound_is_trivial_and_says_why():
    trees = [DecisionTreeClassifier(max_depth=depth) for depth in (1, 2)]
    (item,) = flipbound.audit(trees, X, Y, [[2, 2, 2, 2]], effort="quick")
    assert (item.lower, item.lower_basis) == (1, "trivial")
    assert "for model 1, " in item.reason
    assert "for model 2, " in item.reason


def test_a_bound_for_the_exact_minimiser_is_not_passed_off_as_the_solvers():
    models = [DecisionTreeClassifier(max_depth=1), RidgeClassifier(solver="lsqr")]
    (item,) = flipbound.audit(models, X, Y, [[2, 2, 2, 2]], effort="quick")
    assert item.lower == 1 < item.lower_converged
    assert item.reason.startswith("for model 2, ")


def test_what_is_impossible_for_one_is_impossible_for_all():
    (item,) = flipbound.audit(HALVES, X, Y, [[3, 3, 3, 3]], 0, flippable=np.arange(len(Y)) < 2)
    assert (item.status, item.lower) == ("impossible", 3)


def test_a_fitted_model_that_a_refit_does_not_reproduce():
    other = RidgeClassifier().fit(X, 1 - Y)
    with pytest.warns(UserWarning, match="Model 2: The fitted model's scores differ"):
        (item,) = flipbound.audit([RidgeClassifier(), other], X, Y, [[2, 2, 2, 2]], effort="quick")
    assert item.status == "not reproduced"


def test_accuracy_is_left_to_each_model():
    results = flipbound.audit([RidgeClassifier()], X, Y, TARGETS, target_labels=LABELS[:3])
    assert results.members[0].certified_accuracy(0) > 0
    assert "ccuracy" not in repr(results)
    with pytest.raises(flipbound.InputError, match="that of one model"):
        results.certified_accuracy(0)


def test_the_words_name_each_model(folder, tmp_path):
    results = flipbound.load(folder)
    page = results.report(tmp_path / "page.html").read_text()
    for text in (repr(results), results.explain(0), page):
        assert "ALL of these models" in text
        assert "Model 2: FunctionTransformer, then RidgeClassifier(" in text
    assert "A fresh fit of each model" in results.explain(0)
    assert results.verification().proofs == sum(item.lower > 1 for item in results) > 0
    assert len(flipbound.transfer(results, limit=1, n_jobs=1).trials) == 3 * 6


def evidence(folder):
    return {path.name: path.read_bytes() for path in (folder / "evidence").iterdir()}


def test_resuming_gives_the_same_evidence(folder, tmp_path):
    question = [LOGISTIC, HALVES[0]], X, Y, TARGETS
    cut = flipbound.audit(*question, effort="quick", time_limit=0, out=tmp_path)
    assert {item.status for item in cut} == {"cut short"}
    flipbound.load(folder).save(tmp_path)
    for name in ("batch-0000000-model-2", "batch-0000001"):
        (tmp_path / f"evidence/{name}.json.gz").unlink()
    flipbound.audit(*question, effort="quick", out=tmp_path)
    assert evidence(tmp_path) == evidence(folder)
    with pytest.raises(flipbound.InputError, match="holds another run"):
        flipbound.audit([LOGISTIC, HALVES[1]], X, Y, TARGETS, effort="quick", out=tmp_path)


def raised_bound(data):
    for finding in data["findings"]:
        for certificate in finding["certificates"]:
            certificate["bound"] += 1


@pytest.mark.parametrize(
    ("name", "corrupt", "words"),
    [
        ("batch-0000000-model-2", raised_bound, "certificate"),
        ("batch-0000000-model-2", lambda data: data.update(model=1), "target"),
        ("batch-0000000-model-2", lambda data: data.update(model=3), "there is no model 3"),
        ("batch-0000000-model-2", lambda data: data.pop("model"), "target"),
        ("batch-0000000", lambda data: data["findings"][0]["attack"].update(rows=[999]), "does not exist"),
        ("batch-0000000", lambda data: data["findings"][0]["refits"].update(miss="unconverged"), "lower is"),
    ],
)
def test_corrupted_evidence_is_refused(folder, tmp_path, name, corrupt, words):
    path = shutil.copytree(folder, tmp_path / "run") / f"evidence/{name}.json.gz"
    data = unpacked(path.read_bytes())
    corrupt(data)
    path.write_bytes(packed(data))
    with pytest.raises(flipbound.VerificationError, match=words):
        flipbound.verify(tmp_path / "run")


def test_a_bound_for_another_question_is_not_inherited(folder):
    first, second = flipbound.load(folder).dataset.members
    others = {"desired": 1 - second.desired, "flippable": ~second.flippable, "y": 1 - second.y}
    for name, value in (others | {"model": second.model | {"threat": "remove"}}).items():
        with pytest.raises(ValueError, match="model"):
            jointly([first, replace(second, **{name: value})])


def test_a_cluster_gives_the_local_answers():
    distributed = pytest.importorskip("distributed")
    local = flipbound.audit("unknown", X, Y, TARGETS[:1], effort="quick")
    with distributed.Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0") as client:
        ridges = [RidgeClassifier(), RidgeClassifier(alpha=100)]
        assert (
            flipbound.audit(ridges, X, Y, TARGETS, client=client).rows()
            == flipbound.audit(ridges, X, Y, TARGETS).rows()
        )
        assert flipbound.audit("unknown", X, Y, TARGETS[:1], effort="quick", client=client).rows() == local.rows()


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        ([], {}, "list of models is empty"),
        ([RidgeClassifier(), "unknown"], {}, "Model 2 of the list: The model is a str"),
        (HALVES, {"threat": "remove"}, "audit one model at a time"),
    ],
)
def test_what_it_cannot_answer_is_refused(models, options, words):
    with pytest.raises(flipbound.InputError, match=words):
        flipbound.audit(models, X, Y, TARGETS, **options)


def test_a_certified_classifier_lends_its_bound_to_the_list(tmp_path):
    models = [flipbound.CertifiedClassifier(), DecisionTreeClassifier(max_depth=1, random_state=0)]
    results = flipbound.audit(models, X, Y, [[2, 2, 2, 2]], effort="quick", out=tmp_path)
    assert flipbound.load(tmp_path)[0].lower == results.members[0][0].lower > 1
    assert changes_all(models, X, Y, np.full(4, 2.0), results[0])
