"""What is proved of which model, and that every set works on a fresh fit."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, KFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC, LinearSVC

import flipbound
from flipbound import InputError

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore:The (fitted )?model", "ignore::sklearn.exceptions.ConvergenceWarning"
)


def pipeline(*rest, encoder=None):
    columns = (StandardScaler(), ["income", "debt"]), (encoder or OneHotEncoder(), ["region"])
    return make_pipeline(make_column_transformer(*columns), *rest)


def assert_sets_work(model, X, y, targets, results, **fit):
    for i, item in enumerate(results):
        labels = np.array(y, object).astype(np.asarray(y).dtype)
        assert list(labels[item.flips]) == item.old_labels
        labels[item.flips] = item.new_labels
        assert item.lower <= item.upper == len(item.flips)
        assert clone(model).fit(X, labels, **fit).predict(targets)[i] == item.desired


@pytest.mark.parametrize("head", [lm.LogisticRegression(), lm.RidgeClassifier(), lm.LogisticRegression(penalty="l2")])
def test_allowed_models_get_both_ends(loans, head):
    model = pipeline(head).fit(*loans[:2])
    results = flipbound.audit(model, *loans)
    assert_sets_work(model, *loans, results)
    assert [item.prediction for item in results] == list(model.predict(loans[2]))
    assert [item.score for item in results] == pytest.approx(model.decision_function(loans[2]))
    assert all(item.score * item.score_after < 0 for item in results)
    assert np.median([item.lower / item.upper for item in results]) > 0.5
    assert {item.upper_basis for item in results} == {"proved and confirmed by refit"}


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (pipeline(lm.RidgeClassifier(positive=True)), "positive=True"),
        (pipeline(lm.LogisticRegression(), encoder=TargetEncoder(cv=KFold(3))), "TargetEncoder"),
        (pipeline(SelectKBest(k=3), lm.LogisticRegression()), "SelectKBest"),
        (pipeline(LinearSVC(loss="hinge", random_state=0)), "squared hinge"),
        (pipeline(SVC(kernel="linear")), "not SVC"),
        (pipeline(lm.SGDClassifier(random_state=5)), "not SGDClassifier"),
        (pipeline(LinearDiscriminantAnalysis()), "not LinearDiscriminantAnalysis"),
        (pipeline(CalibratedClassifierCV(lm.RidgeClassifier(), cv=2)), "ensemble=False"),
        (pipeline(TunedThresholdClassifierCV(lm.LogisticRegression(), cv=2, thresholds=5, random_state=0)), "Tuned"),
    ],
)
def test_other_models_get_working_sets_and_a_reason(loans, model, reason):
    X, y, targets = loans
    results = flipbound.audit(model, X, y, targets[:2], effort="quick")
    assert_sets_work(model, X, y, targets[:2], results)
    assert all(item.lower == 1 and (item.exact or reason in item.reason) for item in results)
    assert reason in results.dataset.record.reason
    assert results.verification().refits == 2


def test_liblinear_penalises_its_intercept(loans):
    model = pipeline(lm.LogisticRegression(solver="liblinear", C=0.02, intercept_scaling=0.5, tol=1e-9))
    results = flipbound.audit(model, *loans)
    assert results.dataset.record.form.intercept_penalty == pytest.approx(200)
    assert min(item.lower for item in results) > 1  # a wrong objective would fail the stopping rule, and leave no proof


@pytest.mark.parametrize("desired", [0, 1])
def test_a_tie_gives_an_interval(desired):
    X, y = np.zeros((6, 1)), np.array([desired] * 2 + [1 - desired] * 4)
    item = flipbound.audit(lm.RidgeClassifier(), X, y, [0.0])[0]  # one flip makes the score 0
    assert (item.desired, item.lower, item.upper) == (desired, 1, 2)


@pytest.mark.parametrize(("head", "cut"), [(lm.LogisticRegression(), 0.2), (lm.RidgeClassifier(), -0.4)])
@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_cut_off_is_honoured_however_it_is_given(loans, head, cut, positive):
    outer = FixedThresholdClassifier(pipeline(head), threshold=cut, pos_label=positive).fit(*loans[:2])
    inner = pipeline(FixedThresholdClassifier(head, threshold=cut, pos_label=positive))
    results = flipbound.audit(pipeline(head), *loans, threshold=cut, pos_label=positive, effort="quick")
    assert [item.prediction for item in results] == list(outer.predict(loans[2]))
    assert_sets_work(outer, *loans, results)
    assert max(item.lower for item in results) > 2
    for model in (outer, inner):
        assert flipbound.audit(model, *loans, effort="quick").rows() == results.rows()


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_classifier(loans, routing):
    weights = np.random.default_rng(0).uniform(0.2, 3, len(loans[1]))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = pipeline(lm.RidgeClassifier())
        if routing:
            model[-1].set_fit_request(sample_weight=True)
            model[0].transformers[0][1].set_fit_request(sample_weight=True)
        results = flipbound.audit(model, *loans, sample_weight=weights)
        name = "sample_weight" if routing else "ridgeclassifier__sample_weight"
        assert_sets_work(model, *loans, results, **{name: weights})
    assert all(item.exact for item in results)


@pytest.mark.parametrize("head", [lm.RidgeClassifier(), lm.LogisticRegression(), LinearSVC(), SVC()])
def test_too_few_editable_rows(loans, head):
    results = flipbound.audit(pipeline(head), *loans, flippable=np.arange(240) < 2)
    far = max(results, key=lambda item: abs(item.score))
    assert (far.upper, len(far.flips), far.exact) == (None, 0, False)
    assert (far.status, far.lower) == (("not found", 1) if isinstance(head, SVC) else ("impossible", 3))
    assert flipbound.audit(pipeline(head), *loans, flippable=[False] * 240)[0].status == "impossible"


def test_a_model_fitted_on_other_rows_is_not_audited_in_its_stead(loans):
    X, y, targets = loans
    other = pipeline(lm.RidgeClassifier()).fit(X, y.map({"bad": "good", "good": "bad"}))
    results = flipbound.audit(other, X, y, targets)
    assert {(item.status, item.lower, item.upper) for item in results} == {("not reproduced", 0, None)}
    assert [item.prediction for item in results] == list(other.predict(targets))
    assert "not audited" in results.explain("000")


def test_a_decision_that_is_already_as_desired(loans):
    results = flipbound.audit(pipeline(lm.RidgeClassifier()), *loans, "good")
    assert all((item.upper == item.lower == 0) == (item.prediction == "good") for item in results)


@pytest.mark.parametrize(
    "model", [lm.LogisticRegression(max_iter=500), lm.RidgeClassifier(), OneVsRestClassifier(LinearSVC(dual=False))]
)
def test_many_classes(model):
    X, y = load_iris(return_X_y=True)
    results = flipbound.audit(model, X, y, X[[0, 70, 140]], [2, 0, 1], effort="quick")
    assert_sets_work(model, X, y, X[[0, 70, 140]], results)
    assert all(item.score < 0 < item.score_after and item.upper < 70 for item in results)


def test_texts():
    rng = np.random.default_rng(0)
    y = rng.random(90) < 0.5
    texts = [" ".join(f"w{n}" for n in rng.integers(0, 5000, 90)) + (" good" if label else " bad") * 9 for label in y]
    for head in (lm.LogisticRegression(), lm.RidgeClassifier(tol=1e-10)):
        model = make_pipeline(TfidfVectorizer(), head)
        results = flipbound.audit(model, texts[2:], y[2:], texts[:2], effort="quick")
        assert len(results.feature_names) > 2500
        assert_sets_work(model, texts[2:], y[2:], texts[:2], results)
        assert min(item.lower for item in results) > 1


def test_randomness_is_fixed_and_recorded_and_the_input_is_untouched(loans):
    X, y, targets = loans[0][["income", "debt"]].to_numpy(copy=True), loans[1], loans[2][["income", "debt"]]
    model, before = make_pipeline(StandardScaler(copy=False), lm.SGDClassifier()), X.copy()
    runs = [flipbound.audit(model, X, y, targets, seed=7, n_jobs=n, effort="quick") for n in (1, 3)]
    assert runs[0].rows() == runs[1].rows()
    assert runs[0].dataset.record.random_states == {"sgdclassifier__random_state": 7}
    assert model[-1].random_state is None
    assert (before == X).all()


def test_one_target_may_be_a_series(loans):
    X, y, targets = loans
    assert flipbound.audit(pipeline(lm.RidgeClassifier()), X, y, targets.iloc[1][::-1])[0].id == "001"


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda fitted: FrozenEstimator(fitted), {}, "never retrains"),
        (lambda fitted: FixedThresholdClassifier(FrozenEstimator(fitted)), {}, "never retrains"),
        (lambda fitted: FixedThresholdClassifier(fitted), {"threshold": 0.2}, "own cut-off"),
        (lambda _: lm.RidgeClassifier, {}, "not a classifier"),
        (
            lambda _: lm.RidgeClassifier(),
            {},
            "Fitting the model on the training rows or applying it to the targets failed",
        ),
        (None, {"threshold": 1.5}, "between 0 and 1"),
        (None, {"threshold": 0.2, "pos_label": "awful"}, "'awful' is not a class"),
        (None, {"sample_weight": [-1] * 240}, "row '006': -1 is no weight"),
        (None, {"flippable": range(240)}, "row '008': 2 does not say"),
        (None, {"flippable": pd.Series(True, [f"{i:03}" for i in range(245, 5, -1)])}, "another order"),
    ],
)
def test_refusals(loans, model, options, message):
    fitted = pipeline(lm.LogisticRegression()).fit(*loans[:2])
    with pytest.raises(InputError, match=message):
        flipbound.audit(model(fitted) if model else fitted, *loans, **options)


def test_gaps_in_an_object_column_reach_the_model_as_they_are():
    X, y = pd.DataFrame({"c": pd.Series(["u", "v", None, "u"] * 5, dtype=object)}), [0, 0, 1, 0] * 5
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), lm.RidgeClassifier()).fit(X, y)
    assert [flipbound.audit(model, X, y, target)[0].prediction for target in (X[2:3], X.iloc[2])] == [1, 1]


@pytest.mark.parametrize("C", [np.float32(0.3), 1e4, 1e12])
def test_separable_unscaled_rows(C, tmp_path):
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(42, 3)) * 1e4, lm.LogisticRegression(C=C)
    results = flipbound.audit(model, sparse.coo_matrix(X[:40]), X[:40, 0] > 0, X[40:], effort="quick", out=tmp_path)
    assert_sets_work(model, sparse.csr_matrix(X[:40]), X[:40, 0] > 0, X[40:], results)


def test_the_objective_has_the_weights_that_the_classifier_gets(loans):
    X, y = loans[0][["income", "debt"]], np.where(loans[1] == "bad", "1", "0")
    results = flipbound.audit(lm.LogisticRegression(class_weight={0: 1, 1: 1.2}), X, y, X[:1], time_limit=0)
    assert list(results.dataset.record.form.class_weights) == [1, 1.2]
    with sklearn.config_context(enable_metadata_routing=True):
        steps = (
            StandardScaler().set_fit_request(sample_weight=True),
            lm.RidgeClassifier().set_fit_request(sample_weight=False),
        )
        results = flipbound.audit(make_pipeline(*steps), X, y, X[:1], sample_weight=np.arange(240))
    assert (results.dataset.weights == 1).all()


def test_a_model_fitted_with_other_weights_is_pointed_out(loans):
    model = pipeline(lm.RidgeClassifier()).fit(*loans[:2], ridgeclassifier__sample_weight=np.arange(240) ** 2)
    with pytest.warns(UserWarning, match="scores differ"):
        results = flipbound.audit(model, *loans)
    assert "Warning: The fitted" in results.explain("000")
